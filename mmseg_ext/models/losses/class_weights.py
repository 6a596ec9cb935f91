"""Derive loss weights from class frequencies."""

import torch
from torch import Tensor


def compute_class_weights(pixel_counts: Tensor, offset: float) -> Tensor:
    """Return ENet's weights 1 / ln(`offset` + p) for `pixel_counts` of shape (C,)."""
    return 1 / torch.log(offset + pixel_counts / pixel_counts.sum())
