"""Compute per-pixel cross-entropy, with less memory than `F.cross_entropy`."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


class _CrossEntropy(torch.autograd.Function):
    """Allocates one copy of the logits in forward, and one in backward."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, labels: Tensor) -> Tensor:
        x = logits.to(torch.float32, copy=True, memory_format=torch.contiguous_format)
        x -= x.amax(dim=1, keepdim=True)
        true_logits = x.gather(1, labels)
        normalizer = x.exp_().sum(dim=1, keepdim=True)
        ctx.save_for_backward(x, normalizer, labels)
        return normalizer.log() - true_logits

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        exponentials, normalizer, labels = ctx.saved_tensors
        return (exponentials * (grad / normalizer)).scatter_add_(1, labels, -grad), None


def compute_pixel_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """Return float32 (N, H, W) losses for int64 (N, H, W) `labels` in [0, C)."""
    if torch.compiler.is_compiling():
        return F.cross_entropy(logits.float(), labels, reduction='none')
    losses: Tensor = _CrossEntropy.apply(logits, labels[:, None])
    return losses[:, 0]
