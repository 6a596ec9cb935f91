"""Compare an exported file with the PyTorch model."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..errors import InputError
from ..inference.backends.base import BackendOptions
from ..inference.backends.onnx_runtime import OnnxRuntimeBackend
from ..inference.forward_spec import ForwardSpec, compute_logits
from ..inference.model import InferenceModel
from ..inference.preprocessing import Preprocessing
from ..inference.tiling import TILE_ALIGNMENT
from ..inference.verification import compare_mask, create_probe_image
from ..runtime.exceptions import summarize_exception
from ..structures.scale import ResizeRule, Size

#: Rounding may change the class only where logits are tied within this margin.
TIE_MARGIN = 1e-3
_MAX_MISMATCH_FRACTION = 1e-3
# An area average may round one level away from OpenCV's, which unpooling amplifies.
_MAX_AVERAGED_MISMATCH_FRACTION = 0.02
# Batch size and image size. Tracing uses the first size that the model accepts, and
# an odd size makes it take the general branches.
_PROBE_SHAPES = ((2, (197, 261)), (1, (192, 320)), (3, (130, 71)), (1, (67, 150)))


class ReferenceBatch(NamedTuple):
    #: uint8 RGB, as (N, H, W, 3).
    images: NDArray[np.uint8]
    #: The logits that `tools/test.py` computes, as (N, C, H, W).
    logits: Tensor

    @property
    def size(self) -> Size:
        return self.images.shape[1], self.images.shape[2]


@dataclass(frozen=True)
class ExportValidator:
    """Validates a graph that applies `resize_rule` against `network`."""

    network: InferenceModel
    preprocessing: Preprocessing
    resize_rule: ResizeRule | None

    @torch.no_grad()
    def create_batch(self, images: NDArray[np.uint8]) -> ReferenceBatch:
        """Compute the reference logits of the (N, H, W, 3) `images`."""
        inputs = torch.from_numpy(np.stack([self.preprocessing(x) for x in images]))
        input_size = inputs.shape[1], inputs.shape[2]
        padded_size = self.network.compute_padded_size(input_size)
        spec = ForwardSpec(input_size, padded_size, (images.shape[1], images.shape[2]))
        return ReferenceBatch(images, compute_logits(self.network, spec, inputs))

    def create_probe_batches(self) -> list[ReferenceBatch]:
        """Return synthetic batches, except unaligned sizes that the model rejects."""
        batches = []
        for batch_size, size in _PROBE_SHAPES:
            images = [create_probe_image(size, seed) for seed in range(batch_size)]
            is_aligned = size[0] % TILE_ALIGNMENT == 0
            ignored_errors = () if is_aligned else (AssertionError, RuntimeError)
            with contextlib.suppress(*ignored_errors):
                batches.append(self.create_batch(np.stack(images)))
        if self.resize_rule:
            # At the working resolution, the strict tolerance applies.
            image = self.preprocessing(create_probe_image(_PROBE_SHAPES[0][1]))
            batches.append(self.create_batch(image[None]))
        return batches

    def validate_file(
        self, path: Path, batches: Iterable[ReferenceBatch], tie_margin: float
    ) -> float:
        """Return the fraction of pixels in `batches` that get the reference class.

        Raises:
            InputError: The graph fails, or differs by more than `tie_margin`.
        """
        backend = OnnxRuntimeBackend(path, BackendOptions())
        equal_count = pixel_count = 0
        for batch in batches:
            try:
                mask = torch.from_numpy(backend.compute_output('mask', batch.images))
                comparison = compare_mask(
                    mask, batch.logits, self.network.threshold, tie_margin
                )
            # ONNX Runtime's exceptions have no common base class.
            except Exception as error:
                cause = f'fails ({summarize_exception(error)})'
                raise _create_error(batch.size, cause) from error
            fraction = comparison.mismatch_fraction
            if fraction > self._get_max_mismatch_fraction(batch.size):
                cause = f'differs from PyTorch on {fraction:.1%} of pixels'
                raise _create_error(batch.size, cause)
            equal_count += comparison.equal_count
            pixel_count += mask.numel()
        return equal_count / pixel_count

    def _get_max_mismatch_fraction(self, size: Size) -> float:
        if self.resize_rule and self.resize_rule.plan_resize(size).area_size != size:
            return _MAX_AVERAGED_MISMATCH_FRACTION
        return _MAX_MISMATCH_FRACTION


def _create_error(size: Size, cause: str) -> InputError:
    return InputError(
        f'At {size[0]}x{size[1]} the exported model {cause}, so no file was written. '
        'Predict from the checkpoint instead.'
    )
