"""Resuming is rejected when the training data has changed."""

import shutil
from pathlib import Path

import pytest
import torch
from engine_support import list_checkpoint_names
from support import ROOT, read_image, save_image

from mmseg_ext import InputError, train_model


def train_project(max_iters, *, resume=False, **overrides):
    overrides |= {'train_cfg.max_iters': max_iters, 'train_cfg.val_begin': 1000}
    return train_model('shapes.py', work_dir='work', overrides=overrides, resume=resume)


@pytest.fixture(scope='module')
def trained_project(tmp_path_factory):
    directory = tmp_path_factory.mktemp('run') / 'project'
    shutil.copytree(ROOT / 'tests/released/format1', directory)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        train_project(2)
    return directory


@pytest.fixture(autouse=True)
def _enter_project_copy(trained_project, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(trained_project, tmp_path / 'moved'))


def swap_class_ids():
    config = Path('shapes.py')
    config.write_text(config.read_text().replace('1: 1, 2: 2}', '1: 2, 2: 1}'))


def flip_first_sample(directory):
    path = Path(directory, Path('shapes_train.txt').read_text().split()[0] + '.png')
    save_image(path, read_image(path)[::-1])


@pytest.mark.parametrize(
    ('change_data', 'message'),
    [
        (swap_class_ids, 'class_ids'),
        (lambda: flip_first_sample('masks'), 'training masks'),
        (lambda: flip_first_sample('images'), 'training images'),
    ],
)
def test_resume_rejects_changed_data(change_data, message):
    change_data()
    with pytest.raises(InputError, match=message):
        train_project(3, resume=True)
    assert list_checkpoint_names(Path('work')) == ['iter_2.pth']


def test_resume_accepts_moved_data():
    train_project(3, resume=True)
    assert torch.load('work/iter_3.pth')['optimizer']['state'][0]['step'] == 3
    assert Path('work/iter_2.pth').is_file()


def test_load_from_accepts_changed_data():
    swap_class_ids()
    assert train_project(1, load_from='work/iter_2.pth').checkpoint.name == 'iter_1.pth'


def test_resume_of_format_1_rejects_swapped_class_ids():
    shutil.rmtree('work')
    Path('work').mkdir()
    shutil.copy('iter_100.pth', 'work')
    swap_class_ids()
    with pytest.raises(InputError, match='class_ids'):
        train_project(101, resume=True)
