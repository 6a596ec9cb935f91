"""Cross-entropy with online hard example mining."""

import math
from typing import Any

import torch
from mmseg.registry import MODELS
from torch import Tensor

from ...errors import InputError
from .cross_entropy import WeightedCrossEntropyLoss, expand_binary_logits
from .pixel_losses import compute_pixel_cross_entropy


@MODELS.register_module()
class HardPixelCrossEntropyLoss(WeightedCrossEntropyLoss):
    """Online hard example mining: the weighted mean over the hard pixels only.

    Args:
        thresh: A pixel is hard if the probability of its true class is lower.
        min_kept: The minimum number of pixels to keep, per image in the batch, in
            descending order of loss.
    """

    def __init__(
        self, thresh: float = 0.7, min_kept: int = 100_000, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        if not 0 < thresh <= 1:
            raise InputError(f'thresh must be in (0, 1], got {thresh}.')
        if min_kept < 1:
            raise InputError(f'min_kept must be positive, got {min_kept}.')
        self.thresh = thresh
        self.min_kept = min_kept

    def forward(
        self,
        logits: Tensor,
        labels: Tensor,
        weight: Tensor | None = None,
        ignore_index: int = 255,
        reduction_override: str | None = None,
    ) -> Tensor:
        with torch.no_grad():
            is_labeled = labels != ignore_index
            losses = compute_pixel_cross_entropy(
                expand_binary_logits(logits), labels * is_labeled
            )
            losses *= is_labeled
            kept_count = min(self.min_kept * len(labels), losses.numel())
            cutoff = losses.flatten().topk(kept_count, sorted=False).values.min()
            is_hard = (losses > -math.log(self.thresh)) | (losses >= cutoff)
        labels = labels.masked_fill(~is_hard, ignore_index)
        return super().forward(logits, labels, weight, ignore_index, reduction_override)
