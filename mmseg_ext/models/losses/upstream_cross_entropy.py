"""Compute MMSeg's `CrossEntropyLoss` with less memory and no host synchronization."""

import torch
import torch.nn.functional as F
from mmseg.models.losses import CrossEntropyLoss
from torch import Tensor, nn

from .pixel_losses import compute_pixel_cross_entropy


def has_optimized_form(loss: nn.Module, logits: Tensor) -> bool:
    """Return whether `compute_optimized_loss` supports `loss` and `logits`."""
    if type(loss) is not CrossEntropyLoss or logits.shape[1] == 1:
        return False
    return loss.class_weight is None and loss.reduction == 'mean' and not loss.use_mask


def compute_optimized_loss(
    loss: CrossEntropyLoss, logits: Tensor, labels: Tensor, ignore_index: int
) -> Tensor:
    """Return the value of `loss` for (N, C, H, W) `logits` and (N, H, W) `labels`."""
    is_labeled = labels != ignore_index
    if loss.use_sigmoid:
        class_ids = torch.arange(logits.shape[1], device=labels.device)[:, None, None]
        one_hot = (labels[:, None] == class_ids).float()
        losses = F.binary_cross_entropy_with_logits(
            logits.float(), one_hot, reduction='none'
        )
        losses = losses.mean(dim=1)
    else:
        losses = compute_pixel_cross_entropy(logits, labels * is_labeled)
    pixel_count = (
        is_labeled.sum().clamp(min=1) if loss.avg_non_ignore else labels.numel()
    )
    loss_weight: float = loss.loss_weight
    return loss_weight * (losses * is_labeled).sum() / pixel_count
