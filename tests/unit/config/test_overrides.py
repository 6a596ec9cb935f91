import argparse
import copy

import pytest
from support import QUICK_CONFIG

from mmseg_ext import InputError
from mmseg_ext.cli.arguments import add_model_arguments
from mmseg_ext.config.inference import read_slide_settings
from mmseg_ext.config.loading import load_run_config, read_config_file
from mmseg_ext.config.overrides import apply_overrides


def parse_overrides(*options):
    parser = argparse.ArgumentParser()
    add_model_arguments(parser)
    return parser.parse_args(['config.py', '--cfg-options', *options]).cfg_options


def load_with_options(*options, config=QUICK_CONFIG):
    return load_run_config(config, parse_overrides(*options))


@pytest.fixture(scope='module')
def quick_config():
    return read_config_file(QUICK_CONFIG)


@pytest.mark.parametrize(
    ('option', 'expected'),
    [
        ('trian_cfg.max_iters=5', "'train_cfg'"),
        ('train_cfg.max_iter=5', "'max_iters'"),
        ('train_cfg.epochs=5', "no key 'epochs'"),
        ('train_dataloader.batchsize=2', "'batch_size'"),
        ('train_dataloader.dataset.dataroot=x', "'data_root'"),
        ('train_dataloader.dataset.data_prefix.images=x', "no key 'images'"),
        ('model.decode_head.num_class=2', "'num_classes'"),
        ('model.test_cfg.mod=slide', "'mode'"),
        ('optim_wrapper.optimizer.learning_rate=1', "no key 'learning_rate'"),
        ('default_hooks.checkpiont.interval=1', "'checkpoint'"),
        ('default_hooks.checkpoint.intervall=1', "'interval'"),
        ('val_evaluator.iou_metric=mDice', "'iou_metrics'"),
        ('default_hooks.checkpoint.save_bset=mIoU', "'save_best'"),
        ('randomness.sed=1', "'seed'"),
        ('param_scheduler.power=1', 'index below 1'),
        ('train_cfg.max_iters.x=1', 'has no keys'),
        ('train_cfg.max_iters=1k', 'must be a number'),
        ('train_cfg.max_iters=0', 'positive integer'),
        ('optimizer.lr=0.1', 'Set optim_wrapper.optimizer.lr'),
        ('crop_size=(64,64)', 'Set train_dataloader.dataset.pipeline.2.crop_size'),
    ],
)
def test_override_rejects_key_without_effect(quick_config, option, expected):
    with pytest.raises(InputError) as error:
        apply_overrides(copy.deepcopy(quick_config), parse_overrides(option))
    assert option.partition('=')[0] in str(error.value)
    assert expected in str(error.value)


def test_override_accepts_valid_key_absent_from_config():
    cfg = load_with_options(
        'compile=True',
        'model.backbone.channels_last=False',
        'model.decode_head.ignore_index=254',
        'model.decode_head.norm_cfg.type=SyncBN',
        'model.decode_head.norm_cfg.momentum=0.2',
        'model.data_preprocessor.mean.0=1',
        'optim_wrapper.clip_grad.max_norm=1',
        'optim_wrapper.paramwise_cfg.norm_decay_mult=0',
        'optim_wrapper.optimizer.momentum=0.9',
        'optim_wrapper.optimizer.type=SGD',
        'default_hooks.checkpoint.max_keep_ckpts=2',
        'default_hooks.sync.type=SyncBuffersHook',
        'val_dataloader.dataset.indices=2',
        'randomness.deterministic=True',
    )
    assert cfg.optim_wrapper.clip_grad == dict(max_norm=1)
    assert cfg.model.data_preprocessor.mean[0] == 1
    assert cfg.val_dataloader.dataset.indices == 2
    assert 'indices' not in cfg.test_dataloader.dataset


def test_data_root_override_applies_to_every_dataset(tmp_path):
    cfg = load_with_options(f'data_root={tmp_path}')
    loaders = cfg.train_dataloader, cfg.val_dataloader, cfg.test_dataloader
    assert {loader.dataset.data_root for loader in loaders} == {str(tmp_path)}


def test_override_accepts_forwarded_key():
    cfg = load_with_options(
        'model.decode_head.decoder.project=deep',
        'model.backbone.drop_path_rate=0.1',
        'model.gate_cfg.pooling=max',
        config='hanet_dcf-deeplab_1xb10-4k_camvid-360x480',
    )
    assert cfg.model.decode_head.decoder.project == 'deep'


@pytest.mark.parametrize(
    ('key', 'expected'),
    [
        ('model.decode_head.decoder.projet', "'project'"),
        ('model.gate_cfg.unrelated', "no key 'unrelated'"),
    ],
)
def test_override_rejects_unknown_forwarded_key(key, expected):
    with pytest.raises(InputError, match=expected):
        load_run_config('hanet_dcf-deeplab_1xb10-4k_camvid-360x480', {key: 1})


def test_override_keeps_path_as_string():
    assert parse_overrides('load_from=a, [1]/2.pth')['load_from'] == 'a, [1]/2.pth'


@pytest.mark.parametrize('encoding', ['utf-8', 'utf-8-sig'])
def test_data_root_applies_when_config_only_assigns_it(tmp_path, encoding):
    text = f'_base_ = [{QUICK_CONFIG!r}]\r\ndata_root = {str(tmp_path)!r}  # é\r\n'
    (tmp_path / 'custom.py').write_bytes(text.encode(encoding))
    cfg = load_with_options('compile=False', config=tmp_path / 'custom.py')
    assert cfg.train_dataloader.dataset.data_root == str(tmp_path)


@pytest.mark.parametrize(
    'window',
    [
        [],
        ['model.test_cfg.crop_size=64', 'model.test_cfg.stride=32'],
        ['model.test_cfg.crop_size=(64,64)', 'model.test_cfg.stride=(0,32)'],
        ['model.test_cfg.crop_size=(64,64)', 'model.test_cfg.stride=(32,65)'],
    ],
)
def test_override_rejects_invalid_slide_window(window):
    with pytest.raises(InputError, match='0 < stride <= crop_size'):
        load_with_options('model.test_cfg.mode=slide', *window)


def test_slide_settings_accept_stride_equal_to_crop_size():
    test_cfg = dict(mode='slide', crop_size=[64, 96], stride=(64, 32))
    assert read_slide_settings(test_cfg) == ((64, 96), (64, 32))


def test_run_config_sets_runner_defaults():
    cfg = load_run_config(QUICK_CONFIG, {'val_dataloader.num_workers': 0})
    assert cfg.work_dir == 'work_dirs/cenet-ram-am_quick_camvid'
    assert cfg.runner_type == 'SegRunner'
    assert 'persistent_workers' not in cfg.val_dataloader
