"""OpenCV's resizes, expressed in exportable operators."""

from collections.abc import Sequence

import torch
from torch import Tensor

# OpenCV resizes 8-bit images with fixed-point weights of 11 bits.
_WEIGHT_SCALE = 1 << 11


def _average_axis(images: Tensor, axis: int, new_length: int) -> Tensor:
    """Average `axis` over `new_length` equal intervals, using its cumulative sum."""
    old_length = images.shape[axis]
    edges = torch.arange(new_length + 1) * old_length
    divisor = torch.full_like(edges, new_length)
    index = (edges // divisor).clamp(max=old_length - 1)
    broadcast_shape = (-1, *[1] * (images.ndim - 1 - axis))
    fraction = (edges - index * new_length).float() / divisor.float()
    excess = images.index_select(axis, index) * (1 - fraction).view(broadcast_shape)
    integral = images.cumsum(axis).index_select(axis, index) - excess
    sums = integral.narrow(axis, 1, new_length) - integral.narrow(axis, 0, new_length)
    return sums * (new_length / torch.full((1,), old_length).float())


def resize_by_area(images: Tensor, size: Sequence[int]) -> Tensor:
    """Apply INTER_AREA to uint8 (N, H, W, 3), and return integer-valued floats."""
    # Centered values keep the cumulative sums precise in float32.
    rows = _average_axis(images.float() - 128, 1, size[0])
    return (_average_axis(rows, 2, size[1]) + 128.5).floor()


def resize_by_nearest(maps: Tensor, size: Sequence[int]) -> Tensor:
    """Resize (N, H, W) `maps` by the pixel nearest to each new pixel's center."""
    for axis, length in enumerate(size, start=1):
        centers = (2 * torch.arange(length) + 1) * maps.shape[axis]
        maps = maps.index_select(axis, centers // torch.full_like(centers, 2 * length))
    return maps


def _compute_bilinear_weights(
    old_length: int, new_length: int, *, clamp_position: bool
) -> list[tuple[Tensor, Tensor]]:
    """Return the index and the fixed-point weight of each new pixel's two sources."""
    centers = (2 * torch.arange(new_length) + 1) * old_length - new_length
    position = centers.float() / torch.full_like(centers, 2 * new_length).float()
    if clamp_position:
        position = position.clamp(0, old_length - 1)
    first = position.floor()
    weights = 1 - (position - first), position - first
    return [
        (
            (first.long() + offset).clamp(0, old_length - 1),
            (weight * _WEIGHT_SCALE).round(),
        )
        for offset, weight in enumerate(weights)
    ]


def resize_like_opencv(images: Tensor, size: Sequence[int]) -> Tensor:
    """Apply INTER_LINEAR to uint8 (N, H, W, 3), and return integer-valued floats.

    Each step has OpenCV's rounding. At the edges, OpenCV clamps the position of a
    column, but keeps both weights of a row.
    """
    left, right = (
        images.index_select(2, index).float() * weight[:, None]
        for index, weight in _compute_bilinear_weights(
            images.shape[2], size[1], clamp_position=True
        )
    )
    rows = ((left + right) / 16).floor().int()
    above, below = (
        (rows.index_select(1, index) * weight.int()[:, None, None]).div(
            1 << 16, rounding_mode='trunc'
        )
        for index, weight in _compute_bilinear_weights(
            images.shape[1], size[0], clamp_position=False
        )
    )
    return ((above + below + 2).float() / 4).floor()
