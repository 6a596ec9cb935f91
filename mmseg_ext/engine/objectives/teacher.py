"""Models whose predictions a student learns from."""

import contextlib
from collections.abc import Sequence
from typing import Protocol

import torch
from mmseg.models import BaseSegmentor
from torch import Tensor

from ...inference.model import InferenceModel
from ...models.segmentors.row_spans import RowAwareSegmentor
from ...rows import RowSpan


class Teacher(Protocol):
    """A frozen model. It is no part of the student, and is never saved or trained."""

    #: The class names in channel order. Empty if only `class_count` is known.
    classes: Sequence[str]
    class_count: int

    def predict_logits(self, images: Tensor, row_spans: Tensor) -> Tensor:
        """Return (N, classes, H, W) logits, without gradients or synchronization.

        Args:
            images: Float RGB as (N, 3, H, W), in [0, 255].
            row_spans: As in `SegBatch`.
        """
        ...


class SegmentorTeacher:
    """A `Teacher` from any MMSeg segmentor, with its own normalization and padding."""

    def __init__(self, segmentor: BaseSegmentor, device: torch.device) -> None:
        self.classes: Sequence[str] = list(
            (segmentor.dataset_meta or {}).get('classes') or ()
        )
        self.class_count: int = max(segmentor.out_channels, 2)
        self.is_row_aware = isinstance(segmentor, RowAwareSegmentor)
        self.network = InferenceModel(segmentor).to(device)

    @torch.no_grad()
    def predict_logits(self, images: Tensor, row_spans: Tensor) -> Tensor:
        height, width = images.shape[2:]
        padded_size = self.network.compute_padded_size((height, width))
        context = contextlib.nullcontext()
        if self.is_row_aware:
            spans = RowSpan(*row_spans.unbind(1)).window(0, padded_size[0], height)  # type: ignore[arg-type]
            context = self.network.model.use_row_spans(torch.stack(list(spans), dim=1))  # type: ignore[arg-type]
        with context:
            logits = self.network.compute_coarse_logits(
                images.permute(0, 2, 3, 1), padded_size
            )
        return self.network.upsample_logits(logits, padded_size)[..., :height, :width]
