import copy

import pytest
import torch
from torch import nn

from mmseg_ext.engine.optim import MuonAdamW

SETTINGS = dict(lr=0.01, weight_decay=0.1)


def take_steps(weights, optimizers, seeds):
    for seed in seeds:
        torch.manual_seed(seed)
        for weight in weights:
            weight.grad = torch.randn(weight.numel()).view_as(weight)
        for optimizer in optimizers:
            optimizer.step()


@pytest.mark.parametrize('fused', [False, True])
def test_muon_adamw_matches_pytorch_muon_and_adamw(fused):
    shapes = [(16, 8, 3, 3), (16, 8, 3, 3), (48, 12), (16,), (16, 1, 3, 3)]
    start = [torch.randn(shape) for shape in shapes]
    actual_weights = [nn.Parameter(x.clone()) for x in start]
    take_steps(
        actual_weights, [MuonAdamW(actual_weights, fused=fused, **SETTINGS)], range(3)
    )
    expected_weights = [nn.Parameter(x.reshape(len(x), -1).clone()) for x in start]
    muon = torch.optim.Muon(
        expected_weights[:3], adjust_lr_fn='match_rms_adamw', **SETTINGS
    )
    take_steps(
        expected_weights,
        [muon, torch.optim.AdamW(expected_weights[3:], **SETTINGS)],
        range(3),
    )
    for before, actual, expected in zip(
        start, actual_weights, expected_weights, strict=True
    ):
        expected = expected.view_as(actual)
        # PyTorch orthogonalizes in bfloat16.
        assert (actual - expected).norm() < 0.04 * (expected - before).norm()
        assert actual.grad is not None


def test_muon_adamw_resumes_from_state_dict():
    model = nn.Conv2d(8, 8, 3)
    optimizer = MuonAdamW(model.parameters(), fused=True, **SETTINGS)
    take_steps(list(model.parameters()), [optimizer], [0, 1])
    model_copy = copy.deepcopy(model)
    resumed = MuonAdamW(model_copy.parameters(), fused=True, **SETTINGS)
    resumed.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    take_steps(list(model.parameters()), [optimizer], [2])
    take_steps(list(model_copy.parameters()), [resumed], [2])
    torch.testing.assert_close(
        model.state_dict(), model_copy.state_dict(), rtol=0, atol=0
    )
