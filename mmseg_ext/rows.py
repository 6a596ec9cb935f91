"""Locate the rows of a crop, a padded image or a window in the full image."""

from typing import NamedTuple

import torch
from torch import SymInt, Tensor, sym_min
from torch.fx.experimental.symbolic_shapes import statically_known_true


class RowSpan(NamedTuple):
    """Rows [`top`, `bottom`) of an image with `height` rows, in any common unit.

    Padding makes `top` negative, or `bottom` greater than `height`. The fields are
    integers, so that rounding never moves a row into another bin.
    """

    top: int = 0
    bottom: int = 1
    height: int = 1

    @property
    def is_full_image(self) -> bool:
        return self.top == 0 and statically_known_true(self.bottom == self.height)

    def window(self, start: int, stop: int, rows: int) -> 'RowSpan':
        """Return the span of rows [`start`, `stop`) of this span, resized to `rows`."""
        origin, length = self.top * rows, self.bottom - self.top
        return RowSpan(
            origin + length * start, origin + length * stop, self.height * rows
        )

    def compute_positions(self, bin_count: int) -> list[int | SymInt]:
        """Return the full-image bin in which each of `bin_count` equal bands starts.

        A band that starts in padding gets the extra index `bin_count`.
        """
        length = self.bottom - self.top
        starts = (
            (bin_count * self.top + index * length) // self.height
            for index in range(bin_count)
        )
        return [bin_count if s < 0 else sym_min(s, bin_count) for s in starts]


def compute_row_positions(spans: Tensor, bin_count: int) -> Tensor:
    """Return `RowSpan.compute_positions` of int64 (N, 3) `spans`, as (N, bin_count)."""
    top, bottom, height = spans.split(1, dim=1)
    indices = torch.arange(bin_count, device=spans.device)
    starts = (bin_count * top + indices * (bottom - top)) // height
    return torch.where(starts < 0, bin_count, starts.clamp(max=bin_count))
