"""Count pixels by true and predicted class."""

import torch
from torch import Tensor

from ..errors import InputError

# Counting makes several int64 copies of its input.
_MAX_CHUNK_PIXELS = 1 << 22


def compute_confusion_matrix(
    predictions: Tensor, labels: Tensor, num_classes: int, ignore_index: int
) -> Tensor:
    """Count the pixels of each pair of true and predicted class.

    Args:
        predictions: Integer class IDs of shape (..., H, W).
        labels: Integer class IDs or `ignore_index`, of shape (..., H, W).

    Returns:
        int64 counts of shape (C, C) on the device of `predictions`. Rows are true
        classes, and columns are predicted classes.
    """
    if predictions.shape[-2:] != labels.shape[-2:]:
        raise InputError(
            f'the prediction has size {list(predictions.shape[-2:])}, but the mask has '
            f'size {list(labels.shape[-2:])}. A test pipeline must not crop, and must '
            'load the mask after any resize.'
        )
    chunks = zip(
        predictions.flatten().split(_MAX_CHUNK_PIXELS),
        labels.flatten().split(_MAX_CHUNK_PIXELS),
        strict=True,
    )
    first, *others = (
        _count_chunk(prediction_chunk, label_chunk, num_classes, ignore_index)
        for prediction_chunk, label_chunk in chunks
    )
    return sum(others, first)


def _count_chunk(
    predictions: Tensor, labels: Tensor, num_classes: int, ignore_index: int
) -> Tensor:
    labels = labels.to(predictions.device).long()
    # Two additional rows count the ignored pixels and the invalid labels.
    rows = labels.masked_fill(labels >= num_classes, num_classes + 1)
    rows.masked_fill_(labels == ignore_index, num_classes)
    cells = rows.mul_(num_classes).add_(predictions.long())
    counts = torch.bincount(cells, minlength=(num_classes + 2) * num_classes)
    counts = counts.view(-1, num_classes)
    if counts[-1].any():
        raise InputError(
            f'the mask contains the label {int(labels[labels != ignore_index].max())}, '
            f'but there are {num_classes} classes. Fix the mask or the class list.'
        )
    return counts[:num_classes]
