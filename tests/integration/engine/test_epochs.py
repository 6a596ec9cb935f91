"""Configs that were written for iterations, switched to epochs."""

import signal

import pytest
import torch
from mmengine.hooks import Hook
from mmseg.registry import HOOKS

BY_EPOCH = 'train_cfg = dict(_delete_=True, by_epoch=True, max_epochs=2)'


@pytest.fixture
def image_paths():
    """The paths of the images that runs with `BatchRecorderHook` have trained on."""
    paths = []

    @HOOKS.register_module(force=True)
    class BatchRecorderHook(Hook):
        def __init__(self, sigterm_iteration):
            self.sigterm_iteration = sigterm_iteration

        def before_train_iter(self, runner, batch_idx, data_batch):
            assert runner.iter < 8, 'training continues after max_epochs'
            paths.extend(sample.img_path for sample in data_batch['data_samples'])
            if runner.iter == self.sigterm_iteration:
                signal.raise_signal(signal.SIGTERM)

    return paths


@pytest.fixture
def train_epochs(run_training, write_config):
    def run(*lines, sigterm_iteration=None, resume=False):
        hooks = f"custom_hooks = [dict(type='BatchRecorderHook', {sigterm_iteration=})]"
        return run_training(config=write_config(*lines, hooks), resume=resume)

    return run


@pytest.mark.parametrize(
    'train_cfg',
    [
        BY_EPOCH,
        'train_cfg = dict(by_epoch=True, max_epochs=2)',
        "train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=2)",
    ],
)
def test_training_ends_after_max_epochs(train_epochs, image_paths, train_cfg):
    result = train_epochs(train_cfg)
    assert len(image_paths) == 16
    assert len(set(image_paths[:8])) == len(set(image_paths[8:])) == 8
    assert image_paths[:8] != image_paths[8:]
    assert torch.load(result.checkpoint)['meta']['iter'] == 8


def test_class_uniform_sampler_ends_after_max_epochs(train_epochs, image_paths):
    sampler = "dict(type='ClassUniformSampler', tile=(32, 32))"
    train_epochs(BY_EPOCH, f'train_dataloader = dict(sampler={sampler})')
    assert len(image_paths) == 16


def test_resume_within_epoch_starts_at_next_batch(train_epochs, image_paths, work_dir):
    hooks = 'default_hooks = dict(checkpoint=dict(by_epoch=True, interval=1))'
    with pytest.raises(SystemExit, match='143'):
        train_epochs(BY_EPOCH, hooks, sigterm_iteration=5)
    assert len(image_paths) == 12
    train_epochs(BY_EPOCH, hooks, resume=True)
    assert len(image_paths) == 16
    assert len(set(image_paths[8:])) == 8
    assert torch.load(work_dir / 'epoch_2.pth')['meta']['iter'] == 8
