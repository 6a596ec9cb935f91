"""Equivalent forms of the functions that ONNX lacks or runs slowly.

Adaptive pooling is exportable only for sizes that are fixed at export time.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

type _OutputSize = int | Sequence[int | None] | None


def _compute_bin_mask(length: int, bin_count: int) -> Tensor:
    """Return bool (length, bin_count): whether a position is in each pooling bin."""
    position, index = torch.arange(length)[:, None], torch.arange(bin_count)
    return ((position + 1) * bin_count > index * length) & (
        position * bin_count < (index + 1) * length
    )


def _pool_average_1d(x: Tensor, output_size: _OutputSize) -> Tensor:
    (bin_count,) = output_size if isinstance(output_size, Sequence) else [output_size]
    if bin_count is None:
        return x
    bins = _compute_bin_mask(x.shape[-1], bin_count).to(x.dtype)
    return x @ (bins / bins.sum(dim=0))


def _pool_average_2d(x: Tensor, output_size: _OutputSize) -> Tensor:
    height, width = (
        output_size if isinstance(output_size, Sequence) else [output_size] * 2
    )
    # Comparing a symbolic size would add a guard to the trace.
    if isinstance(height, int) and isinstance(width, int) and height == width == 1:
        return x.mean(dim=(-2, -1), keepdim=True)
    return _pool_average_1d(_pool_average_1d(x, width).mT, height).mT


def _pool_maximum_1d(
    x: Tensor, output_size: int, return_indices: bool = False
) -> Tensor:
    bins = _compute_bin_mask(x.shape[-1], output_size)
    return torch.where(bins, x[..., None], torch.finfo(x.dtype).min).amax(dim=-2)


def _apply_prelu(x: Tensor, weight: Tensor) -> Tensor:
    """Avoid ONNX Runtime's scalar PRelu, which takes a third of C-ENet's time."""
    slopes = weight.view(-1, *[1] * (x.ndim - 2))
    return x * slopes + x.relu() * (1 - slopes)


_REPLACEMENTS: dict[str, Callable[..., object]] = dict(
    adaptive_avg_pool1d=_pool_average_1d,
    adaptive_avg_pool2d=_pool_average_2d,
    adaptive_max_pool1d=_pool_maximum_1d,
    prelu=_apply_prelu,
)


class OnnxReplacementMode(TorchFunctionMode):
    """Substitutes the exportable form of each function, within a `with` block."""

    def __torch_function__(
        self,
        function: Callable[..., object],
        types: object,
        args: Sequence[object] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> object:
        function = _REPLACEMENTS.get(getattr(function, '__name__', ''), function)
        return function(*args, **kwargs or {})
