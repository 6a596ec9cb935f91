"""Accessors for the private state that a training step shares with upstream."""

import inspect
from collections.abc import Iterator
from typing import Any

import torch
from mmengine.dataset import InfiniteSampler
from mmengine.optim import OptimWrapper
from torch import Tensor, nn


def get_accumulation_count(wrapper: OptimWrapper) -> int:
    """Return the number of backward passes per optimizer update."""
    return int(wrapper._accumulative_counts)


def count_backward_pass(wrapper: OptimWrapper) -> None:
    """Advance `wrapper` past a backward pass that it did not run itself."""
    wrapper._inner_count += 1
    # Schedulers warn if they step before this counter does.
    set_update_count(wrapper, getattr(wrapper, '_global_step', -1) + 1)


def set_update_count(optimizer: object, count: int) -> None:
    """Set the counter by which MMEngine's schedulers check their call order."""
    vars(optimizer)['_global_step'] = count


def copy_tensors(targets: list[Tensor], sources: list[Tensor]) -> None:
    """Copy each of `sources` into its target, in as few kernels as possible."""
    torch._foreach_copy_(targets, sources)


def has_default_label_stacking(head: nn.Module, base_class: type) -> bool:
    """Return whether `head` stacks its labels as `base_class` does."""
    name = '_stack_batch_gt'
    return getattr(type(head), name) is getattr(base_class, name)


def iter_global_indices(sampler: InfiniteSampler) -> Iterator[int]:
    """Return the index sequence that `sampler` divides between the ranks."""
    indices: Iterator[int] = sampler._infinite_indices()
    return indices


def iter_rank_indices(sampler: InfiniteSampler) -> Iterator[int]:
    """Return this rank's indices from their start."""
    indices: Iterator[int] = sampler._indices_of_rank()
    return indices


def get_unsynchronized_buffer_options() -> dict[str, Any]:
    """Return the DDP argument that keeps each rank's buffers, whose name changed."""
    parameters = inspect.signature(nn.parallel.DistributedDataParallel).parameters
    is_renamed = 'forward_sync_buffers' in parameters
    return {'forward_sync_buffers' if is_renamed else 'broadcast_buffers': False}


def is_normalization_enabled(preprocessor: nn.Module) -> bool:
    return bool(preprocessor._enable_normalize)


def get_forward_hooks(module: nn.Module) -> list[object]:
    """Return the forward hooks and forward pre-hooks of `module`."""
    return [*module._forward_pre_hooks.values(), *module._forward_hooks.values()]


def get_module_tables(module: nn.Module) -> list[dict[str, object]]:
    """Return the dicts that hold the attributes, children and hooks of `module`."""
    attributes = vars(module)
    names = (
        '_parameters',
        '_buffers',
        '_modules',
        '_forward_hooks',
        '_forward_pre_hooks',
    )
    return [attributes, *(attributes[name] for name in names)]
