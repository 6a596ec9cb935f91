"""Gradient reduction, clipping and the optimizer step, without synchronization."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
import torch.distributed as dist
from mmengine.optim import OptimWrapper
from torch import Tensor

from ....compat.training_state import copy_tensors, get_accumulation_count
from ...optim import MuonAdamW

#: Optimizers whose fused step takes the learning rate as a tensor.
FUSED_OPTIMIZERS = (torch.optim.Adam, torch.optim.AdamW, torch.optim.SGD, MuonAdamW)


class ParameterUpdate:
    """`OptimWrapper.step` and `zero_grad`, in a form that a CUDA graph can replay."""

    def __init__(self, wrapper: OptimWrapper) -> None:
        self._wrapper = wrapper
        self._optimizer = wrapper.optimizer
        self.is_capturable = type(self._optimizer) in FUSED_OPTIMIZERS and all(
            group['fused'] for group in self._optimizer.param_groups
        )
        # Gradients that outlive a replay need fixed addresses.
        self._keeps_gradients = (
            get_accumulation_count(wrapper) > 1 or not self.is_capturable
        )

    def get_learning_rates(self) -> tuple[Tensor, tuple[int, ...]]:
        """Return the distinct learning rates, and the index of each group's."""
        indices: dict[tuple[float, object], int] = {}
        # `initial_lr` keeps groups apart while a schedule passes through zero.
        group_indices = tuple(
            indices.setdefault((group['lr'], group.get('initial_lr')), len(indices))
            for group in self._optimizer.param_groups
        )
        return torch.tensor([float(lr) for lr, _ in indices]), group_indices

    def update_parameters(
        self, rates: Tensor, group_indices: tuple[int, ...]
    ) -> dict[str, Tensor]:
        """Update the parameters. Return the gradient norm, if clipping computes it.

        Args:
            rates, group_indices: From `get_learning_rates`, `rates` on the device.
        """
        parameters = [
            parameter
            for group in self._optimizer.param_groups
            for parameter in group['params']
            if parameter.grad is not None
        ]
        if dist.is_initialized():
            _average_across_ranks([parameter.grad for parameter in parameters])
        norm = None
        if self._wrapper.clip_grad_kwargs:
            norm = self._wrapper.clip_func(parameters, **self._wrapper.clip_grad_kwargs)
        with (
            self._use_tensor_rates(rates, group_indices)
            if self.is_capturable
            else contextlib.nullcontext()
        ):
            self._optimizer.step()
        self._optimizer.zero_grad(set_to_none=not self._keeps_gradients)
        return {} if norm is None else {self._wrapper.grad_name: norm}

    @contextlib.contextmanager
    def _use_tensor_rates(
        self, rates: Tensor, group_indices: tuple[int, ...]
    ) -> Iterator[None]:
        """Swap in groups that read `rates`. Schedulers and checkpoints keep floats."""
        original_groups = self._optimizer.param_groups
        merged_groups: dict[str, dict[str, Any]] = {}
        is_capturing = rates.is_cuda and torch.cuda.is_current_stream_capturing()
        # `paramwise_cfg` makes one group, and so one kernel, per parameter.
        for group, index in zip(original_groups, group_indices, strict=True):
            options = {**group, 'params': [], 'lr': index, 'capturable': is_capturing}
            merged = merged_groups.setdefault(repr(options), options)
            merged['params'] += group['params']
            merged['lr'] = rates[index]
        self._optimizer.param_groups = list(merged_groups.values())
        try:
            yield
        finally:
            self._optimizer.param_groups = original_groups


def _average_across_ranks(gradients: list[Tensor]) -> None:
    flat = torch.cat([gradient.reshape(-1) for gradient in gradients])
    dist.all_reduce(flat.div_(dist.get_world_size()))
    chunks = flat.split([gradient.numel() for gradient in gradients])
    averages = [c.view(g.shape) for c, g in zip(chunks, gradients, strict=True)]
    copy_tensors(gradients, averages)
