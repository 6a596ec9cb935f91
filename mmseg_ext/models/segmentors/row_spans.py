"""Derive the `RowSpan` of a model input from the sample's metainfo."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, Protocol, runtime_checkable

from torch import Tensor

from ...errors import InputError
from ...rows import RowSpan

PIPELINE_ADVICE = (
    'Height gates require the position of each row in the full image. Scale, crop and '
    "flip with 'RandomScaleCrop', and end the pipeline with 'PackSegInputsWithRows'."
)


@runtime_checkable
class RowAwareSegmentor(Protocol):
    """A segmentor whose output depends on where its input lies in the full image."""

    def use_row_spans(
        self, spans: list[RowSpan] | Tensor
    ) -> AbstractContextManager[None]:
        """Apply one span per sample, or an int64 (N, 3) tensor, within the context."""
        ...


def _get_vertical_padding(meta: Mapping[str, Any]) -> tuple[int, int]:
    """Return the row counts that the data preprocessor added at the top and bottom."""
    _, _, top, bottom = (
        meta.get('img_padding_size') or meta.get('padding_size') or [0] * 4
    )
    return int(top), int(bottom)


def compute_input_span(meta: Mapping[str, Any], row_count: int) -> RowSpan:
    """Return the span of a padded input with `row_count` rows.

    A `meta` without `row_span` describes a full image.
    """
    top, bottom = _get_vertical_padding(meta)
    span = RowSpan(*meta.get('row_span', ()))
    return span.window(-top, row_count - top, row_count - top - bottom)


def reject_vertical_flip(meta: Mapping[str, Any]) -> None:
    """Raise `InputError` if `meta` records a flip that reverses the rows."""
    if meta.get('flip') and meta.get('flip_direction') != 'horizontal':
        raise InputError(
            f"flip_direction must be 'horizontal', got {meta.get('flip_direction')!r}. "
            + PIPELINE_ADVICE
        )


def require_known_rows(meta: Mapping[str, Any], row_count: int) -> None:
    """Raise `InputError` unless `meta` has a `row_span` or describes a full image."""
    reject_vertical_flip(meta)
    if 'row_span' in meta or 'ori_shape' not in meta:
        return
    _, vertical_scale = meta.get('scale_factor', (1, 1))
    unpadded_row_count = row_count - sum(_get_vertical_padding(meta))
    if abs(meta['ori_shape'][0] * vertical_scale - unpadded_row_count) > 1:
        raise InputError(
            f'{meta.get("img_path") or "A sample"} was cropped or padded, and has no '
            f'row_span. {PIPELINE_ADVICE}'
        )
