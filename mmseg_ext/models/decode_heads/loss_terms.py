"""Compute the loss terms of `BaseDecodeHead.loss_by_feat` at a lower cost.

MMSeg resizes logits that already have the labels' size, and sorts them to compute the
accuracy. At full resolution that costs as much as a lightweight model's forward pass.
"""

import torch
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from torch import Tensor, nn

from ..losses.upstream_cross_entropy import compute_optimized_loss, has_optimized_form


def compute_loss_terms(
    head: BaseDecodeHead, logits: Tensor, labels: Tensor
) -> dict[str, Tensor]:
    """Return the losses of `head` by name, and the pixel accuracy as 'acc_seg'.

    Args:
        logits: (N, C, H, W).
        labels: int64 (N, 1, H, W).
    """
    # On a CPU, reductions over a few channels-last classes are not vectorized.
    logits = logits.contiguous() if logits.is_cpu else logits
    weight = head.sampler.sample(logits, labels) if head.sampler else None
    labels = labels[:, 0]
    has_several_losses = isinstance(head.loss_decode, nn.ModuleList)
    terms: dict[str, Tensor] = {}
    for loss in head.loss_decode if has_several_losses else [head.loss_decode]:
        if weight is None and has_optimized_form(loss, logits):
            term = compute_optimized_loss(loss, logits, labels, head.ignore_index)
        else:
            term = loss(logits, labels, weight=weight, ignore_index=head.ignore_index)
        terms[loss.loss_name] = terms.get(loss.loss_name, 0) + term
    return {**terms, 'acc_seg': _compute_accuracy(head, logits.detach(), labels)}


def _compute_accuracy(head: BaseDecodeHead, logits: Tensor, labels: Tensor) -> Tensor:
    is_labeled: Tensor = labels != head.ignore_index
    if head.out_channels == 1:
        is_correct = (logits[:, 0].sigmoid() > head.threshold) == labels
    else:
        # Many times faster than an argmax. A tie for the maximum counts as correct.
        true_logits = logits.gather(1, (labels * is_labeled)[:, None])[:, 0]
        is_correct = true_logits == logits.amax(dim=1)
    correct_count = torch.count_nonzero(is_correct & is_labeled)
    return 100 * correct_count / is_labeled.sum().clamp(min=1)
