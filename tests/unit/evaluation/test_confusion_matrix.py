import pytest
import torch

from mmseg_ext import InputError
from mmseg_ext.evaluation.confusion_matrix import compute_confusion_matrix


def test_confusion_matrix_has_one_row_per_true_class():
    predictions, labels = torch.tensor([[1, 1, 1, 0]]), torch.tensor([[0, 0, 1, 255]])
    matrix = compute_confusion_matrix(predictions, labels, 2, 255)
    assert matrix.tolist() == [[0, 2], [0, 1]]


def test_confusion_matrix_counts_beyond_float32_precision():
    pixels = torch.zeros(2**24 + 1, dtype=torch.uint8)
    matrix = compute_confusion_matrix(pixels, pixels, 2, 255)
    assert matrix.tolist() == [[2**24 + 1, 0], [0, 0]]


def test_confusion_matrix_rejects_out_of_range_label():
    with pytest.raises(InputError, match='label 2'):
        compute_confusion_matrix(torch.tensor([0, 0]), torch.tensor([2, 255]), 2, 255)


def test_confusion_matrix_rejects_size_mismatch():
    with pytest.raises(InputError, match='must not crop'):
        compute_confusion_matrix(torch.zeros(1, 2, 3), torch.zeros(1, 3, 2), 2, 255)
