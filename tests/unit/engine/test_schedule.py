import pytest
import torch
from mmseg.registry import PARAM_SCHEDULERS

from mmseg_ext.config.schedule import rescale_schedulers


def record_learning_rates(schedulers, steps):
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1)
    built = [PARAM_SCHEDULERS.build(dict(s, optimizer=optimizer)) for s in schedulers]
    values = []
    for _ in range(steps):
        values.append(optimizer.param_groups[0]['lr'])
        optimizer.step()
        for scheduler in built:
            scheduler.step()
    return values


def test_warmup_poly_lr_rises_then_decays():
    scheduler = dict(type='WarmupPolyLR', warmup=0.34, power=1, end=6, by_epoch=False)
    assert record_learning_rates([scheduler], 6) == pytest.approx(
        [0.5, 1, 1, 0.75, 0.5, 0.25]
    )


@pytest.mark.parametrize('length', [2, 7, 30, 60, 500, 3000])
def test_rescaled_upstream_schedule_peaks_and_ends_at_zero(length):
    schedulers = [
        dict(type='LinearLR', start_factor=1e-6, begin=0, end=30, by_epoch=False),
        dict(type='PolyLR', begin=30, end=1000, by_epoch=False),
    ]
    values = record_learning_rates(rescale_schedulers(schedulers, 1000, length), length)
    assert max(values) == pytest.approx(1)
    assert values[-1] == 0 < values[-2]


def test_rescale_schedulers_scales_milestones():
    steps = dict(type='MultiStepLR', milestones=[60, 80], by_epoch=False)
    assert rescale_schedulers([steps], 100, 10)[0]['milestones'] == [6, 8]
