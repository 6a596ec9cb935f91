import pytest
import torch
from engine_support import TINY_CONFIG

from mmseg_ext import evaluate_model, train_model


@pytest.fixture(scope='session')
def tiny_config(tmp_path_factory):
    path = tmp_path_factory.mktemp('config') / 'tiny.py'
    path.write_text(TINY_CONFIG)
    return path


@pytest.fixture(scope='session')
def tiny_run(tiny_config, scenes, tmp_path_factory):
    """The result of four iterations of `tiny_config`. Tests must not modify it."""
    work_dir = tmp_path_factory.mktemp('tiny_run')
    return train_model(tiny_config, data_root=scenes, work_dir=work_dir)


@pytest.fixture
def work_dir(tmp_path):
    return tmp_path / 'work'


@pytest.fixture
def write_config(tiny_config, tmp_path):
    """Write a config that consists of `lines` and inherits from `base`."""

    def write(*lines, base=tiny_config):
        path = tmp_path / 'derived.py'
        path.write_text('\n'.join([f'_base_ = [{str(base)!r}]', *lines, '']))
        return path

    return write


@pytest.fixture
def run_training(tiny_config, scenes, work_dir):
    def run(overrides=None, *, config=tiny_config, data_root=scenes, **options):
        return train_model(
            config,
            data_root=data_root,
            work_dir=work_dir,
            overrides=overrides,
            **options,
        )

    return run


@pytest.fixture
def run_evaluation(tiny_config, tiny_run, scenes, tmp_path):
    def run(checkpoint=tiny_run.checkpoint, *, config=tiny_config, **options):
        defaults = dict(data_root=scenes, work_dir=tmp_path / 'evaluation')
        return evaluate_model(config, checkpoint, **defaults | options)

    return run


@pytest.fixture
def save_modified_checkpoint(tiny_run, tmp_path):
    """Save a copy of the checkpoint of `tiny_run`, after calling `modify` on it."""

    def save(modify):
        checkpoint = torch.load(tiny_run.checkpoint)
        modify(checkpoint)
        torch.save(checkpoint, tmp_path / 'modified.pth')
        return tmp_path / 'modified.pth'

    return save
