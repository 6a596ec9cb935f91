"""The config that `init` writes can be checked and trained."""

import shutil

import numpy as np
import pytest
import torch
from mmengine.config import Config
from support import read_image, read_logged_values, save_image

from mmseg_ext import Predictor
from mmseg_ext.autoconfig.hyperparameters import MODEL_CONFIGS

CLASSIFIER_KEY = 'decode_head.conv_seg.weight'


def read_weights(path):
    return torch.load(path)['state_dict']


def assert_training_updates_weights(project, *overrides):
    intervals = 'default_hooks.logger.interval=1', 'default_hooks.checkpoint.interval=1'
    project.train(*intervals, *overrides)
    losses = read_logged_values(project.work_directory, 'loss')
    assert len(losses) == 2
    assert np.isfinite(losses).all()
    first, second = (
        read_weights(project.work_directory / f'iter_{iteration}.pth')[CLASSIFIER_KEY]
        for iteration in (1, 2)
    )
    assert second.isfinite().all()
    assert not torch.equal(first, second)


@pytest.mark.parametrize('model', list(MODEL_CONFIGS)[1:])
def test_init_config_trains(dataset_copy, model):
    dataset_copy.init('--model', model)
    assert_training_updates_weights(dataset_copy, 'model.backbone.init_cfg=None')


def test_init_writes_label_options_to_config(dataset_copy):
    mask = read_image(dataset_copy.masks / '2.png')
    mask[0, :2] = 7
    save_image(dataset_copy.masks / '2.png', mask)
    dataset_copy.init(code=1)
    assert not dataset_copy.config.exists()
    dataset_copy.init('--values', '1', '0', '--ignore', 'others')
    dataset = Config.fromfile(dataset_copy.config).train_dataloader.dataset
    assert dataset.class_ids == {1: 0, 0: 1, 'others': 255}
    dataset_copy.run('check')


def test_init_escapes_class_names_and_paths(dataset_copy):
    directory = dataset_copy.root / 'it\'s "{{ fileDirname }}"  路'
    directory.mkdir()
    dataset_copy.images = dataset_copy.images.rename(directory / 'images')
    dataset_copy.masks = dataset_copy.masks.rename(directory / 'masks')
    names = [
        "'); raise SystemExit #\n\\",
        '{{{$HOME:x}} {{_base_.model}} 裂缝 $\\frac$',
    ]
    dataset_copy.init('--classes', *names)
    dataset_copy.train()
    assert list(Predictor(dataset_copy.work_directory / 'iter_2.pth').classes) == names


@pytest.mark.parametrize(
    ('names', 'is_kept'), [(['ground', 'box'], True), (['box', 'ground'], False)]
)
def test_init_from_checkpoint_keeps_classifier_when_classes_match(
    dataset_copy, baseline_run, names, is_kept
):
    dataset_copy.init('--from', baseline_run.checkpoint, '--classes', *names)
    output = dataset_copy.train('optim_wrapper.optimizer.lr=0').out
    assert (CLASSIFIER_KEY in output) != is_kept
    initial = read_weights(baseline_run.checkpoint)
    final = read_weights(dataset_copy.work_directory / 'iter_2.pth')
    stem_key = 'backbone.initial.conv.weight'
    assert torch.equal(initial[stem_key], final[stem_key])
    assert torch.equal(initial[CLASSIFIER_KEY], final[CLASSIFIER_KEY]) == is_kept


def test_train_keeps_config_when_it_is_in_work_directory(project):
    expected = project.config.read_text()
    project.work_directory = project.root
    project.train()
    assert project.config.read_text() == expected


def test_commands_detect_sample_added_after_init(project):
    project.train()
    for directory in (project.images, project.masks):
        shutil.copy(directory / '0.png', directory / 'new.png')
    assert f'{project.images}/new.png' in project.run('check').out
    with (project.root / 'custom_train.txt').open('a') as file:
        file.write('new')
    error = project.run('train', '--resume', code=1).err
    assert 'from 4 samples to 5' in error


@pytest.mark.real_data
def test_init_config_trains_on_crackforest(dataset_copy, test_data):
    root = test_data / 'data/crackforest'
    dataset_copy.images, dataset_copy.masks = root / 'Images', root / 'Masks'
    output = dataset_copy.init().out
    assert '040_label.PNG' in output
    assert '054_label.PNG' in output
    dataset = Config.fromfile(dataset_copy.config).train_dataloader.dataset
    assert dataset.class_ids == {0: 0, 255: 1, 3: 255}
    # The photos are similar but distinct, so they are split at random.
    train, val = map(dataset_copy.read_split_list, ('train', 'val'))
    assert len(train) + len(val) == 56
    assert 9 <= len(val) <= 13
    assert min(val) < '020'
    assert max(val) > '036'
    assert_training_updates_weights(dataset_copy)


@pytest.mark.real_data
def test_init_keeps_each_camvid_sequence_in_one_split(dataset_copy, test_data):
    for name in ('train', 'trainannot'):
        (dataset_copy.root / name).mkdir()
        for path in sorted((test_data / 'data/camvid' / name).iterdir())[40:190:2]:
            (dataset_copy.root / name / path.name).symlink_to(path)
    dataset_copy.images = dataset_copy.root / 'train'
    dataset_copy.masks = dataset_copy.root / 'trainannot'
    dataset_copy.init()
    train, val = (
        {name[:6] for name in dataset_copy.read_split_list(split)}
        for split in ('train', 'val')
    )
    assert not train & val
