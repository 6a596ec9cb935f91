"""Convert logits to class ids and probabilities."""

import torch
from torch import Tensor

from ..models.losses.cross_entropy import expand_binary_logits


def compute_class_ids(logits: Tensor, threshold: float | None) -> Tensor:
    """Convert (N, C, H, W) `logits` to uint8 (N, H, W). C is 1 with `threshold`."""
    if threshold is not None:
        return (logits[:, 0].sigmoid() > threshold).byte()
    if torch.compiler.is_exporting():
        return logits.permute(0, 2, 3, 1).argmax(dim=3).byte()
    # On a CPU, max is faster than argmax.
    return logits.max(dim=1).indices.byte()


def compute_probabilities(logits: Tensor) -> Tensor:
    """Convert (N, C, H, W) `logits` to (N, max(C, 2), H, W) probabilities."""
    return expand_binary_logits(logits).softmax(dim=1)
