"""`RandomScaleCrop.apply_parameters` for a whole batch, on any device.

A crop, resize, padding, rotation and flip are separable: each output row and column
reads fixed source offsets with fixed weights. The host writes those into a table,
and the device gathers pixels from one flat buffer of images.
"""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .geometry import CropParameters

type Table = NDArray[np.int32]

# A table row is: region, nearest offset, then each tap's offset, then its weight.
_IMAGE, _CROP_PADDING, _BATCH_PADDING = range(3)
_WEIGHT_ONE = 1 << 14
# In levels of 255. OpenCV rounds its weights to 11 bits.
_MAX_ROUNDING_ERROR = 2
# The coefficient of OpenCV's cubic kernel.
_CUBIC_A = -0.75


def pack_pixels(image: NDArray[np.uint8], labels: NDArray[np.uint8]) -> Tensor:
    """Return one int32 per pixel: its three channels, then its label."""
    return torch.from_numpy(cv2.merge([image, labels]).view(np.int32).ravel())


def _compute_taps(
    source_length: int, length: int, interpolation: str
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Return the (length, taps) source indices and weights of `cv2.resize`."""
    positions = (np.arange(length)[:, None] + 0.5) * (source_length / length) - 0.5
    radius = 2 if interpolation == 'bicubic' else 1
    indices = np.floor(positions).astype(np.int64) + np.arange(1 - radius, 1 + radius)
    d = np.abs(positions - indices)
    weights = 1 - d
    if interpolation == 'bicubic':
        inner = ((_CUBIC_A + 2) * d - (_CUBIC_A + 3)) * d * d + 1
        weights = np.where(d <= 1, inner, _CUBIC_A * (((d - 5) * d + 8) * d - 4))
    return indices.clip(0, source_length - 1), weights


def _create_axis_table(
    window: slice,
    length: int,
    padding: Sequence[int],
    stride: int,
    interpolation: str,
) -> Table:
    source_length = window.stop - window.start
    indices, weights = _compute_taps(source_length, length, interpolation)
    # OpenCV's own rounding, which is in fixed point, keeps the masks identical.
    ramp = np.arange(source_length, dtype=np.int32)[None]
    nearest = cv2.resize(ramp, (length, 1), interpolation=cv2.INTER_NEAREST_EXACT)[0]
    tap_count = indices.shape[1]
    table = np.zeros((length + sum(padding), 2 + 2 * tap_count), np.int32)
    table[:, 0] = _CROP_PADDING
    rows = table[padding[0] : padding[0] + length]
    rows[:, 0] = _IMAGE
    rows[:, 1] = (window.start + nearest) * stride
    rows[:, 2:-tap_count] = (window.start + indices) * stride
    rows[:, -tap_count:] = np.rint(weights * _WEIGHT_ONE)
    return table


def create_crop_tables(
    crop: CropParameters, source_width: int, interpolation: str
) -> tuple[Table, Table]:
    """Return the tables of the output's rows and of its columns."""
    rows = _create_axis_table(
        crop.rows, crop.size[0], crop.padding[:2], source_width, interpolation
    )
    columns = _create_axis_table(
        crop.columns, crop.size[1], crop.padding[2:], 1, interpolation
    )
    for _ in range(crop.quarter_turns):
        rows, columns = columns[::-1], rows
    return rows, columns[::-1] if crop.flip else columns


def stack_tables(tables: Sequence[Table], length: int) -> Table:
    """Stack one axis's tables as (N, `length`, fields), padding each at its end."""
    stacked = np.zeros((len(tables), length, tables[0].shape[1]), np.int32)
    stacked[..., 0] = _BATCH_PADDING
    for target, table in zip(stacked, tables, strict=True):
        target[: len(table)] = table
    return stacked


def gather_crops(
    pixels: Tensor,
    starts: Tensor,
    rows: Tensor,
    columns: Tensor,
    ignore_index: int,
    seg_pad_val: int,
) -> tuple[Tensor, Tensor]:
    """Return uint8 images as (N, 3, H, W) and labels as (N, 1, H, W).

    Args:
        pixels: The concatenated results of `pack_pixels`.
        starts: The int64 offset of each sample's image in `pixels`.
        rows, columns: The results of `stack_tables`.
    """
    rows, columns = rows[:, None, :, None], columns[:, None, None]
    starts = starts[:, None, None, None]
    shifts = torch.arange(0, 24, 8, dtype=torch.int32, device=pixels.device)
    tap_count = rows.shape[-1] // 2 - 1

    def read_pixels(row_field: int, column_field: int) -> Tensor:
        return pixels[starts + rows[..., row_field] + columns[..., column_field]]

    images = torch.zeros((), device=pixels.device)
    for row_field in range(2, 2 + tap_count):
        for column_field in range(2, 2 + tap_count):
            channels = read_pixels(row_field, column_field) >> shifts[:, None, None]
            weights = (
                rows[..., row_field + tap_count]
                * columns[..., column_field + tap_count]
            )
            images = images.addcmul(channels & 255, weights / _WEIGHT_ONE**2)
    regions = torch.maximum(rows[..., 0], columns[..., 0])
    labels = read_pixels(1, 1) >> 24 & 255
    labels = labels.masked_fill(regions == _CROP_PADDING, ignore_index)
    labels = labels.masked_fill(regions == _BATCH_PADDING, seg_pad_val)
    return images.round().clamp(0, 255).byte(), labels.byte()


def are_crops_equal(
    first: tuple[Tensor, Tensor], second: tuple[Tensor, Tensor]
) -> bool:
    """Compare two (images, labels) pairs, allowing for interpolation rounding."""
    (images, labels), (other_images, other_labels) = (
        [tensor.cpu() for tensor in pair] for pair in (first, second)
    )
    return torch.equal(labels, other_labels) and torch.allclose(
        images.float(), other_images.float(), atol=_MAX_ROUNDING_ERROR, rtol=0
    )
