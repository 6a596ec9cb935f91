import pytest
import torch
import torch.nn.functional as F
from mmseg.models.losses.focal_loss import py_sigmoid_focal_loss

from mmseg_ext import InputError
from mmseg_ext.models import (
    HardPixelCrossEntropyLoss,
    MaskedDiceLoss,
    MaskedFocalLoss,
    WeightedCrossEntropyLoss,
)


@pytest.fixture
def labels():
    labels = torch.randint(2, (2, 5, 7))
    labels[:, 0] = 255
    return labels


@pytest.mark.parametrize('weights', [None, [0.5, 3.0, 1.0]])
def test_cross_entropy_matches_pytorch(labels, weights):
    logits = (30 * torch.randn(2, 3, 5, 7)).requires_grad_()
    expected = F.cross_entropy(
        logits, labels, weights and torch.tensor(weights), ignore_index=255
    )
    loss = WeightedCrossEntropyLoss(weights, loss_weight=0.4)
    torch.testing.assert_close(loss(logits, labels), 0.4 * expected)
    values = loss(logits, labels), 0.4 * expected
    torch.testing.assert_close(*(torch.autograd.grad(v, logits) for v in values))


def test_cross_entropy_is_binary_when_logits_have_one_channel(labels):
    logits = torch.randn(2, 1, 5, 7)
    expected = F.binary_cross_entropy_with_logits(
        logits[:, 0, 1:], labels[:, 1:].float()
    )
    torch.testing.assert_close(WeightedCrossEntropyLoss()(logits, labels), expected)


@pytest.mark.parametrize('weights', [None, [1.0, 2.0]])
def test_cross_entropy_is_zero_when_all_pixels_are_ignored(weights):
    logits = torch.randn(1, 2, 3, 3, requires_grad=True)
    loss = WeightedCrossEntropyLoss(weights)(logits, torch.full((1, 3, 3), 255))
    loss.backward()
    assert loss == 0
    assert not logits.grad.any()


def test_cross_entropy_rejects_wrong_class_weight_count(labels):
    with pytest.raises(InputError, match='3 classes, got 2 values'):
        WeightedCrossEntropyLoss([1, 2])(torch.randn(2, 3, 5, 7), labels)


def test_dice_loss_matches_worked_example():
    logits = torch.tensor([[0.75, 0.25, 0.5], [0.25, 0.75, 0.5], [0, 0, 0]]).log()
    loss = MaskedDiceLoss(smooth=0)(
        logits.view(1, 3, 1, 3), torch.tensor([[[0, 1, 1]]])
    )
    assert loss.item() == pytest.approx(1 - (2 * 0.75 / 2.5 + 2 * 1.25 / 3.5) / 2)


@pytest.mark.parametrize(
    'loss', [MaskedDiceLoss(), HardPixelCrossEntropyLoss(min_kept=5)]
)
def test_loss_excludes_ignored_pixels(labels, loss):
    logits = torch.randn(2, 3, 5, 7, requires_grad=True)
    value = loss(logits, labels)
    value.backward()
    assert not logits.grad[:, :, 0].any()
    assert logits.grad[:, :, 1:].any()
    torch.testing.assert_close(value, loss(logits[:, :, 1:], labels[:, 1:]))
    assert loss(logits, torch.full_like(labels, 255)) == 0


@pytest.mark.parametrize(
    ('thresh', 'min_kept', 'kept_count'), [(0.5, 1, 2), (0.5, 3, 3), (0.5, 99, 4)]
)
def test_hard_pixel_loss_keeps_hardest_pixels(thresh, min_kept, kept_count):
    true_probs = torch.tensor([0.1, 0.4, 0.6, 0.9, 0.01])
    logits = torch.stack([true_probs, 1 - true_probs]).log().view(1, 2, 1, 5)
    loss = HardPixelCrossEntropyLoss(thresh, min_kept, class_weight=[2, 1])
    value = loss(logits, torch.tensor([[[0, 0, 0, 0, 255]]]))
    torch.testing.assert_close(value, -true_probs[:kept_count].log().mean())


def test_focal_loss_matches_upstream_on_labeled_pixels():
    logits = torch.randn(2, 3, 4, 5, requires_grad=True)
    labels = torch.randint(3, (2, 4, 5))
    labels[:, 0] = 255
    loss = MaskedFocalLoss()(logits, labels)
    is_labeled = labels != 255
    one_hot = F.one_hot(labels[is_labeled], 3)
    expected = py_sigmoid_focal_loss(logits.permute(0, 2, 3, 1)[is_labeled], one_hot)
    torch.testing.assert_close(loss, expected)
    loss.backward()
    assert not logits.grad[:, :, 0].any()


@pytest.mark.parametrize('weighted', [False, True])
def test_dice_gradient_matches_formula(labels, weighted):
    logits = torch.randn(2, 3, 5, 7, requires_grad=True)
    weight = torch.rand(labels.shape) if weighted else None
    weights = ((labels != 255) * (1 if weight is None else weight))[:, None]
    one_hot = (labels[:, None] == torch.arange(3)[:, None, None]) * weights
    probs = logits.softmax(dim=1)
    overlap, total = (
        x.sum((0, 2, 3)) for x in (probs * one_hot, probs * weights + one_hot)
    )
    # Class 2 is absent from the labels.
    expected = (1 - (2 * overlap + 1) / (total + 1))[:2].mean()
    actual = MaskedDiceLoss()(logits, labels, weight)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(x, logits) for x in (actual, expected))
    )
