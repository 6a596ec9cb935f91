"""Convert logits to a mask at the image's size, in bounded memory."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..models.layers.resize import resize_to
from ..structures.scale import Size
from .postprocessing import compute_class_ids, compute_probabilities
from .tiling import (
    TILE_ALIGNMENT,
    RegionPredictor,
    TileBudget,
    get_region_size,
    plan_tiles,
)

_MAX_BAND_LOGITS = 1 << 21
# The views of test-time augmentation may hold this many times one image's logits.
_MAX_FULL_VIEWS = 4


class Segmentation(NamedTuple):
    #: uint8 class ids as (1, H, W), on the backend's device.
    mask: Tensor
    #: float32 as (1, classes, H, W) on the CPU, if requested.
    probabilities: Tensor | None = None


class LogitSource(NamedTuple):
    """The (1, C, *size) logits of one view of an image, computed on demand."""

    predict_region: RegionPredictor
    size: Size
    flipped_axis: int | None = None


class _Interpolation(NamedTuple):
    """For each output pixel of an axis, two source indices and the second's weight."""

    before: Tensor
    after: Tensor
    weight: Tensor


class _ResizedTile:
    """The logits of one tile of `source`, resized one band of rows at a time.

    Args:
        tile: The rows and columns to predict, in an image of `tiled_size`.
        region: The rows and columns to output, in an image of `output_size`.
    """

    def __init__(
        self,
        source: LogitSource,
        tile: Sequence[slice],
        tiled_size: Size,
        region: Sequence[slice],
        output_size: Size,
        *,
        align_corners: bool,
    ) -> None:
        spans, positions = [], []
        for axis, length in enumerate(source.size):
            start = tile[axis].start * length // tiled_size[axis]
            stop = math.ceil(tile[axis].stop * length / tiled_size[axis])
            # Resizing the indices gives exactly PyTorch's source positions.
            indices = torch.arange(length).float()[None, None, :, None]
            position = resize_to(indices, (output_size[axis], 1), align_corners)
            if axis == source.flipped_axis:
                start, stop = length - stop, length - start
                position = length - 1 - position
            spans.append(slice(start // TILE_ALIGNMENT * TILE_ALIGNMENT, stop))
            positions.append(position.flatten()[region[axis]])
        self._logits = source.predict_region(*spans)
        self._rows, self._columns = (
            _plan_interpolation(position.to(self._logits.device), span)
            for position, span in zip(positions, spans, strict=True)
        )

    @property
    def channel_count(self) -> int:
        return self._logits.shape[1]

    def resize_band(self, band: slice) -> Tensor:
        """Return (1, C, H, W) logits for the rows `band` of the region."""
        before, after, weight = (values[band] for values in self._rows)
        # Columns are resized first, on the few source rows that the band reads.
        source_rows, indices = torch.stack([before, after]).unique(return_inverse=True)
        rows = self._logits.index_select(2, source_rows)
        left, right, column_weight = self._columns
        rows = rows[..., left].lerp_(rows[..., right], column_weight).contiguous()
        above, below = (rows.index_select(2, index) for index in indices)
        return above.lerp_(below, weight[:, None])


def _plan_interpolation(positions: Tensor, span: slice) -> _Interpolation:
    last_index = span.stop - span.start - 1
    positions = (positions - span.start).clamp(0, last_index)
    before = positions.long()
    return _Interpolation(before, (before + 1).clamp(max=last_index), positions.frac())


def _merge_views(
    logits: Sequence[Tensor], threshold: float | None, *, probabilities: bool
) -> Segmentation:
    if len(logits) == 1:
        return Segmentation(
            compute_class_ids(logits[0], threshold),
            compute_probabilities(logits[0]) if probabilities else None,
        )
    mean = torch.stack([compute_probabilities(view) for view in logits]).mean(dim=0)
    if threshold is None:
        mask = compute_class_ids(mean, None)
    else:
        mask = (mean[:, 1] > threshold).byte()
    return Segmentation(mask, mean if probabilities else None)


def restore_prediction(
    sources: Sequence[LogitSource],
    size: Size,
    budget: TileBudget | None,
    *,
    align_corners: bool,
    threshold: float | None,
    probabilities: bool = False,
    full_height: bool = False,
) -> Segmentation:
    """Resize the logits of `sources` to `size`, and average their probabilities.

    Args:
        budget, full_height: As for `plan_tiles`.
    """
    tiled_size = max((source.size for source in sources), key=math.prod)
    if budget:
        pixel_count = sum(math.prod(source.size) for source in sources)
        factor = math.ceil(pixel_count / (_MAX_FULL_VIEWS * math.prod(tiled_size)))
        budget = budget._replace(channel_count=budget.channel_count * factor)
    mask = probability_maps = None
    for tile in plan_tiles(tiled_size, budget, full_height=full_height):
        rows, columns = region = [
            slice(span.core.start * new // old, span.core.stop * new // old)
            for span, old, new in zip(tile, tiled_size, size, strict=True)
        ]
        height, width = get_region_size(rows, columns)
        if not (height and width):
            continue
        pixels = [span.pixels for span in tile]
        views = [
            _ResizedTile(
                source, pixels, tiled_size, region, size, align_corners=align_corners
            )
            for source in sources
        ]
        band_height = max(_MAX_BAND_LOGITS // (views[0].channel_count * width), 1)
        for start in range(0, height, band_height):
            stop = min(start + band_height, height)
            logits = [view.resize_band(slice(start, stop)) for view in views]
            band = _merge_views(logits, threshold, probabilities=probabilities)
            band_rows = slice(rows.start + start, rows.start + stop)
            if mask is None:
                mask = band.mask.new_empty(1, *size)
            mask[:, band_rows, columns] = band.mask
            if band.probabilities is not None:
                if probability_maps is None:
                    probability_maps = torch.empty(*band.probabilities.shape[:2], *size)
                probability_maps[:, :, band_rows, columns] = band.probabilities
        # Free these logits before those of the next tile are computed.
        del views
    assert mask is not None
    return Segmentation(mask, probability_maps)
