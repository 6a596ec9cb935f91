"""Soft Dice loss with ignored pixels."""

from typing import Any

import torch
from mmseg.registry import MODELS
from torch import Tensor, nn

from .cross_entropy import expand_binary_logits

_EPSILON = 1e-12


def _sum_by_class(values: Tensor, labels: Tensor, class_count: int) -> Tensor:
    """Sum (N, H, W) `values` by their `labels`, into (`class_count`,)."""
    # One accumulator per column limits rounding error and atomic contention.
    sums = values.new_zeros(len(labels), class_count, labels.shape[2])
    return sums.scatter_add_(1, labels, values).sum(dim=(0, 2))


class _SoftAreas(torch.autograd.Function):
    """Each class's weighted probability, summed over its true pixels and all pixels.

    It allocates no one-hot labels, and one (N, C, H, W) tensor in backward.
    """

    @staticmethod
    def forward(
        ctx: Any, logits: Tensor, labels: Tensor, weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        probs = logits.float().contiguous().softmax(dim=1).mul_(weights[:, None])
        true_probs = probs.gather(1, labels[:, None])[:, 0]
        ctx.save_for_backward(probs, true_probs, labels, weights)
        overlap = _sum_by_class(true_probs, labels, probs.shape[1])
        return overlap, probs.sum(dim=(0, 2, 3))

    @staticmethod
    def backward(
        ctx: Any, overlap_grad: Tensor, area_grad: Tensor
    ) -> tuple[Tensor, None, None]:
        probs, true_probs, labels, weights = ctx.saved_tensors
        true_class_grad = (overlap_grad[labels] * true_probs)[:, None]
        grad = probs * area_grad[:, None, None]
        grad_sum = grad.sum(dim=1, keepdim=True) + true_class_grad
        grad.addcmul_(probs, grad_sum / weights.clamp(min=_EPSILON)[:, None], value=-1)
        return grad.scatter_add_(1, labels[:, None], true_class_grad), None, None


def _compute_class_sums(
    logits: Tensor, labels: Tensor, weights: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Return each class's soft overlap, predicted area and true area."""
    class_count = logits.shape[1]
    if not torch.compiler.is_compiling():
        overlap, predicted_area = _SoftAreas.apply(logits, labels, weights)
        return overlap, predicted_area, _sum_by_class(weights, labels, class_count)
    # Inductor never stores the one-hot labels, and a scatter would use atomic adds.
    class_ids = torch.arange(class_count, device=labels.device)[:, None, None]
    one_hot = (labels[:, None] == class_ids) * weights[:, None]
    probs, dims = logits.float().softmax(dim=1), (0, 2, 3)
    return (
        (probs * one_hot).sum(dims),
        (probs * weights[:, None]).sum(dims),
        one_hot.sum(dims),
    )


@MODELS.register_module()
class MaskedDiceLoss(nn.Module):
    """One minus the soft Dice score, averaged over the classes in the batch's labels.

    Pixels labeled `ignore_index` are excluded. MMSeg's `DiceLoss` trains on them.
    """

    def __init__(
        self,
        smooth: float = 1.0,
        loss_weight: float = 1.0,
        loss_name: str = 'loss_dice',
    ) -> None:
        super().__init__()
        self.smooth = smooth
        self.loss_weight = loss_weight
        self.loss_name = loss_name

    def forward(
        self,
        logits: Tensor,
        labels: Tensor,
        weight: Tensor | None = None,
        ignore_index: int = 255,
    ) -> Tensor:
        logits, is_labeled = expand_binary_logits(logits), labels != ignore_index
        weights = is_labeled.float() if weight is None else is_labeled * weight.float()
        overlap, predicted_area, true_area = _compute_class_sums(
            logits, labels * is_labeled, weights
        )
        numerator = 2 * overlap + self.smooth
        denominator = (predicted_area + true_area + self.smooth).clamp(min=_EPSILON)
        is_present = true_area > 0
        loss_sum = ((1 - numerator / denominator) * is_present).sum()
        return self.loss_weight * loss_sum / is_present.sum().clamp(min=1)
