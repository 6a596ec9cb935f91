from collections.abc import Iterator
from contextlib import contextmanager

import torch
from mmengine.optim import OptimWrapper
from mmseg.registry import OPTIM_WRAPPERS
from torch import nn

from ...compat.bfloat16 import keep_grouped_convs_in_float32
from ...runtime.precision import has_fast_bfloat16


@OPTIM_WRAPPERS.register_module()
class CpuAmpOptimWrapper(OptimWrapper):
    """Mixed precision in bfloat16 on a CPU, where `AmpOptimWrapper` does not run."""

    _is_prepared = False

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        if not self._is_prepared:
            keep_grouped_convs_in_float32(model)
            self._is_prepared = True
        enabled = has_fast_bfloat16('cpu')
        autocast = torch.autocast('cpu', torch.bfloat16, enabled=enabled)
        with super().optim_context(model), autocast:
            yield
