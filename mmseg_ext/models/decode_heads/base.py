"""The base class of the decode heads."""

from collections.abc import Sequence
from typing import Any

import torch
from mmseg.models import BaseSegmentor
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.utils import SampleList
from torch import Tensor, nn

from ..features import select_maps
from ..layers.resize import resize_to
from .loss_terms import compute_loss_terms


def get_last_head(model: BaseSegmentor) -> BaseDecodeHead:
    """Return the head that produces the prediction: the last one of a cascade."""
    head = model.decode_head
    return head[-1] if isinstance(head, nn.ModuleList) else head


def fit_logits(head: BaseDecodeHead, logits: Tensor, size: Sequence[int]) -> Tensor:
    """Crop or resize the (N, C, h, w) `logits` of `head` to the input `size`."""
    height, width = size
    margins = (logits.shape[2] - height, logits.shape[3] - width)
    max_margin = getattr(head, 'max_crop_margin', 0)
    # Strides round an odd size up at the bottom and right. Resizing that
    # margin away would shift every pixel.
    if any(margins) and all(0 <= margin <= max_margin for margin in margins):
        return logits[..., :height, :width]
    return resize_to(logits, size, head.align_corners)


class MultiMapHead(BaseDecodeHead):
    """A head that reads one or more feature maps, and may output at full resolution.

    Args:
        in_channels: The channel count of each map at `in_index`.
        in_index: Defaults to the last map if `in_channels` has one entry, and to the
            first `len(in_channels)` maps otherwise.
    """

    #: Logits up to this many rows or columns too large are cropped, not resized.
    max_crop_margin = 0

    def __init__(
        self,
        in_channels: int | Sequence[int],
        channels: int,
        in_index: int | Sequence[int] | None = None,
        **kwargs: Any,
    ) -> None:
        if isinstance(in_channels, int):
            in_channels = [in_channels]
        if in_index is None:
            in_index = [-1] if len(in_channels) == 1 else range(len(in_channels))
        super().__init__(
            list(in_channels),
            channels,
            in_index=[in_index] if isinstance(in_index, int) else list(in_index),
            input_transform='multiple_select',
            **kwargs,
        )

    def _transform_inputs(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        return select_maps(inputs, self.in_index, self.in_channels)

    def compute_loss_from_labels(
        self, logits: Tensor, labels: Tensor
    ) -> dict[str, Tensor]:
        """Return the loss terms of `logits` for int64 (N, 1, H, W) `labels`."""
        return compute_loss_terms(
            self, fit_logits(self, logits, labels.shape[2:]), labels
        )

    def loss_by_feat(
        self, seg_logits: Tensor, batch_data_samples: SampleList
    ) -> dict[str, Tensor]:
        return self.compute_loss_from_labels(
            seg_logits, self._stack_batch_gt(batch_data_samples)
        )

    def predict_by_feat(
        self, seg_logits: Tensor, batch_img_metas: list[dict[str, Any]]
    ) -> Tensor:
        meta = batch_img_metas[0]
        # Slide inference marks a window by storing its shape as a torch.Size.
        is_window = isinstance(meta['img_shape'], torch.Size)
        size = (
            meta['img_shape'] if is_window else meta.get('pad_shape', meta['img_shape'])
        )
        return fit_logits(self, seg_logits, size[:2])
