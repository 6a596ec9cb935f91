"""Class-weighted cross-entropy."""

from collections.abc import Sequence

import torch
from mmseg.registry import MODELS
from torch import Tensor, nn

from ...errors import InputError
from .pixel_losses import compute_pixel_cross_entropy


def expand_binary_logits(logits: Tensor) -> Tensor:
    """Expand (N, 1, H, W) log-odds of class 1 to two classes. Pass others through."""
    if logits.shape[1] == 1:
        return torch.cat([torch.zeros_like(logits), logits], dim=1)
    return logits


@MODELS.register_module()
class WeightedCrossEntropyLoss(nn.Module):
    """The class-weighted mean cross-entropy of the labeled pixels, or 0 without any.

    MMSeg's `CrossEntropyLoss` fails if class weights and ignored pixels are combined.
    """

    class_weight: Tensor | None

    def __init__(
        self,
        class_weight: Sequence[float] | None = None,
        loss_weight: float = 1.0,
        loss_name: str = 'loss_ce',
    ) -> None:
        super().__init__()
        self.loss_weight = loss_weight
        self.loss_name = loss_name
        if class_weight is None:
            # ClassWeightHook may set it later. It is not a buffer, because a buffer
            # added then would be missing from EMAHook's copy of the model.
            self.class_weight = None
        else:
            weights = torch.tensor(class_weight).float()
            self.register_buffer('class_weight', weights, persistent=False)

    def forward(
        self,
        logits: Tensor,
        labels: Tensor,
        weight: Tensor | None = None,
        ignore_index: int = 255,
        reduction_override: str | None = None,
    ) -> Tensor:
        logits = expand_binary_logits(logits)
        is_labeled = labels != ignore_index
        labels = labels * is_labeled
        if self.class_weight is None:
            pixel_weights = is_labeled.float()
        elif len(self.class_weight) == logits.shape[1]:
            pixel_weights = self.class_weight[labels] * is_labeled
        else:
            raise InputError(
                f'class_weight must have one value for each of the {logits.shape[1]} '
                f'classes, got {len(self.class_weight)} values.'
            )
        losses = compute_pixel_cross_entropy(logits, labels) * pixel_weights
        if weight is not None:
            losses = losses * weight
        # OHEMPixelSampler requests the unreduced losses.
        if reduction_override == 'none':
            return self.loss_weight * losses
        return self.loss_weight * losses.sum() / pixel_weights.sum().clamp(min=1e-12)
