"""Split an image into tiles or sliding windows, and merge their outputs."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from torch import Tensor

from ..structures.scale import Size
from ..structures.windows import compute_window_starts

#: Returns a (..., H, W) output that starts at the given rows and columns.
type RegionPredictor = Callable[[slice, slice], Tensor]

#: The default number of pixels above which an image runs in tiles.
MAX_UNTILED_PIXELS = 1 << 23
#: The most logits (classes times pixels) of an untiled image: 640 MB in float32.
MAX_LOGITS = 19 * MAX_UNTILED_PIXELS
#: Tiles start on a multiple of any model's stride, so that their features align.
TILE_ALIGNMENT = 32
_MAX_TILE_PIXELS = 1 << 20
_MAX_TILE_LOGITS = 1 << 26


class TileBudget(NamedTuple):
    """The limits on one forward pass of a model with `channel_count` logit channels."""

    max_pixels: int
    channel_count: int

    def allows_size(self, size: Sequence[int]) -> bool:
        """Return whether an image of `size` can run without tiling."""
        return math.prod(size) <= min(self.max_pixels, MAX_LOGITS // self.channel_count)

    @property
    def max_tile_pixels(self) -> int:
        return min(
            self.max_pixels, _MAX_TILE_PIXELS, _MAX_TILE_LOGITS // self.channel_count
        )


class TileSpan(NamedTuple):
    """A tile along one axis: its input `pixels`, and the `core` that it outputs."""

    pixels: slice
    core: slice


#: The rows and the columns.
type Tile = tuple[TileSpan, TileSpan]


def get_region_size(rows: slice, columns: slice) -> Size:
    return rows.stop - rows.start, columns.stop - columns.start


def plan_tiles(
    size: Size, budget: TileBudget | None, *, full_height: bool = False
) -> list[Tile]:
    """Cover an image of `size` with overlapping tiles. No `budget` gives one tile.

    Args:
        full_height: Split the columns only.
    """
    height, width = size
    if budget and not budget.allows_size(size):
        if not full_height:
            height = min(height, math.isqrt(budget.max_tile_pixels))
        width = max(budget.max_tile_pixels // height, 4 * TILE_ALIGNMENT)
    return list(
        itertools.product(_split_axis(size[0], height), _split_axis(size[1], width))
    )


def join_tiles(predict_region: RegionPredictor, tiles: Sequence[Tile]) -> Tensor:
    """Predict each of `tiles`, and join their cores on the outputs' device."""
    joined = None
    for rows, columns in tiles:
        output = predict_region(rows.pixels, columns.pixels)
        if len(tiles) == 1:
            return output
        if joined is None:
            size = (span.core.stop for span in tiles[-1])
            joined = output.new_empty(*output.shape[:-2], *size)
        joined[..., rows.core, columns.core] = output[
            ...,
            _shift_slice(rows.core, rows.pixels.start),
            _shift_slice(columns.core, columns.pixels.start),
        ]
    assert joined is not None
    return joined


def average_windows(
    predict_region: RegionPredictor,
    size: Size,
    crop_size: Size,
    stride: Size,
    rows: slice,
    columns: slice,
) -> Tensor:
    """Return the logits of MMSeg's slide inference, for `rows` and `columns` only."""
    height, width = map(min, size, crop_size)
    tops = _list_window_starts(size[0], height, stride[0], rows)
    lefts = _list_window_starts(size[1], width, stride[1], columns)
    total = counts = None
    for top, left in itertools.product(tops, lefts):
        logits = predict_region(slice(top, top + height), slice(left, left + width))
        if total is None or counts is None:
            covered_size = tops[-1] - tops[0] + height, lefts[-1] - lefts[0] + width
            total = logits.new_zeros(*logits.shape[:2], *covered_size)
            counts = logits.new_zeros(covered_size)
        y, x = top - tops[0], left - lefts[0]
        total[..., y : y + height, x : x + width] += logits
        counts[y : y + height, x : x + width] += 1
    assert total is not None and counts is not None
    mean = total.div_(counts)
    return mean[..., _shift_slice(rows, tops[0]), _shift_slice(columns, lefts[0])]


def _list_window_starts(
    length: int, window_length: int, stride: int, region: slice
) -> list[int]:
    """Return the start of each window that overlaps `region`, along one axis."""
    return [
        start
        for start in compute_window_starts(length, window_length, stride)
        if region.start - window_length < start < region.stop
    ]


def _shift_slice(pixels: slice, origin: int) -> slice:
    return slice(pixels.start - origin, pixels.stop - origin)


def _split_axis(length: int, tile_length: int) -> Iterator[TileSpan]:
    if length <= tile_length:
        yield TileSpan(slice(0, length), slice(0, length))
        return
    margin = tile_length // 8
    stride = max((tile_length - 2 * margin) // TILE_ALIGNMENT, 1) * TILE_ALIGNMENT
    last_start = math.ceil((length - tile_length) / TILE_ALIGNMENT) * TILE_ALIGNMENT
    starts = [*range(0, last_start, stride), last_start]
    boundaries = [(a + tile_length + b) // 2 for a, b in itertools.pairwise(starts)]
    cores = itertools.pairwise([0, *boundaries, length])
    for start, core in zip(starts, cores, strict=True):
        yield TileSpan(slice(start, min(start + tile_length, length)), slice(*core))
