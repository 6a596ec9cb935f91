"""Translate regions of a preprocessed image into calls to a backend."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from ..rows import RowSpan
from ..structures.scale import Size
from .backends.base import Backend
from .forward_spec import ForwardSpec
from .tiling import average_windows, get_region_size


class ImageView(NamedTuple):
    """One transformed copy of an image. Test-time augmentation produces several."""

    #: RGB, as (1, H, W, 3), on any device.
    pixels: Tensor
    #: The size without the test pipeline's padding.
    content_size: Size
    #: 0 for a vertical flip, 1 for a horizontal one.
    flipped_axis: int | None = None

    @property
    def is_padded(self) -> bool:
        return self.pixels.shape[1:3] != self.content_size


@dataclass(frozen=True)
class ViewRunner:
    """Predicts regions of `view`. Each `predict_` method is a `RegionPredictor`.

    Args:
        prepare: Call `Backend.prepare_shape` before each forward pass.
    """

    backend: Backend
    view: ImageView
    prepare: bool = False

    def predict_mask(
        self, rows: slice, columns: slice, mask_size: Size | None = None
    ) -> Tensor:
        """Return uint8 class ids as (1, *mask_size), by default the region's size."""
        spec = self._create_spec(rows, columns)
        spec = spec._replace(mask_size=mask_size or spec.input_size)
        return self._run_spec(spec, rows, columns)

    def predict_probabilities(self, rows: slice, columns: slice) -> Tensor:
        """Return (1, C, H, W) probabilities from a backend that has no logits."""
        spec = self._create_spec(rows, columns)._replace(probabilities=True)
        return self._run_spec(spec, rows, columns)

    def predict_logits(self, rows: slice, columns: slice) -> Tensor:
        """Return (1, C, H, W) logits, which may include padding beyond the region."""
        metadata, size = self.backend.metadata, self.view.pixels.shape[1:3]
        if not self.backend.capabilities.returns_logits:
            class_ids = torch.arange(len(metadata.class_metadata.classes))
            mask = self.predict_mask(rows, columns)[:, None]
            return (mask == class_ids.to(mask.device)[:, None, None]).float()
        if metadata.slide_settings:
            padded_size = metadata.padding.compute_padded_size(size)
            return average_windows(
                self._predict_window,
                padded_size,
                *metadata.slide_settings,
                rows,
                columns,
            )
        # A tile at the image's edge includes the test pipeline's padding.
        rows, columns = (
            slice(span.start, length if span.stop == content_length else span.stop)
            for span, length, content_length in zip(
                (rows, columns), size, self.view.content_size, strict=True
            )
        )
        return self._run_spec(self._create_spec(rows, columns), rows, columns)

    def _predict_window(self, rows: slice, columns: slice) -> Tensor:
        # Slide inference pads the image, and not each window.
        spec = self._create_spec(rows, columns, get_region_size(rows, columns))
        return self._run_spec(spec, rows, columns)

    def _create_spec(
        self, rows: slice, columns: slice, padded_size: Size | None = None
    ) -> ForwardSpec:
        metadata = self.backend.metadata
        height, width = self.view.pixels[:, rows, columns].shape[1:3]
        padded_size = padded_size or metadata.padding.compute_padded_size(
            (height, width)
        )
        row_span = RowSpan(
            rows.start, rows.start + padded_size[0], self.view.content_size[0]
        )
        has_row_span = (
            metadata.is_row_aware
            and self.backend.capabilities.accepts_row_spans
            and not row_span.is_full_image
        )
        return ForwardSpec(
            (height, width), padded_size, row_span=row_span if has_row_span else None
        )

    def _run_spec(self, spec: ForwardSpec, rows: slice, columns: slice) -> Tensor:
        images = self.view.pixels[:, rows, columns]
        if self.prepare:
            self.backend.prepare_shape(spec, images)
        return self.backend.run_batch(spec, images)
