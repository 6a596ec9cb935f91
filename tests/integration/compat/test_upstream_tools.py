"""MMSeg's scripts and APIs, with the packaged configs and registered types."""

import runpy
import sys

import numpy as np
import pytest
import torch
from mmseg.apis import MMSegInferencer, inference_model, init_model
from support import (
    QUICK_CONFIG,
    SHORT_RUN,
    UPSTREAM_ROOT,
    parse_miou,
    read_image,
    run_python,
    save_image,
)

from mmseg_ext import InputError, config_path
from mmseg_ext.compat.runner_state import isolate_global_instances

CUSTOM_CONFIG = """
_base_ = ['mmseg::_base_/default_runtime.py', 'mmseg::_base_/schedules/schedule_20k.py']
custom_imports = dict(imports=['mmseg_ext'])
model = dict(
    type='EncoderDecoder',
    data_preprocessor=dict(type='SegDataPreProcessor', size_divisor=8),
    backbone=dict(type='CENet'),
    neck=dict(type='RAMNeck', in_channels=[64, 64]),
    decode_head=dict(type='RAMAMHead', in_channels=128, ram=False, num_classes=11),
    test_cfg=dict(mode='whole'),
)
dataset = dict(
    type='CamVidDataset',
    data_prefix=dict(img_path='val', seg_map_path='valannot'),
    pipeline=[
        dict(type='LoadImageFromFile'),
        dict(type='LoadAnnotations'),
        dict(type='PackSegInputs'),
    ],
)
train_dataloader = dict(sampler=dict(type='InfiniteSampler'), dataset=dataset)
val_dataloader = test_dataloader = dict(
    sampler=dict(type='DefaultSampler', shuffle=False), dataset=dataset
)
val_evaluator = test_evaluator = dict(type='IoUMetric')
"""


def list_arguments(scenes, work_dir, options):
    data_roots = [
        f'{split}_dataloader.dataset.data_root={scenes}'
        for split in ('train', 'val', 'test')
    ]
    return '--work-dir', work_dir, '--cfg-options', *data_roots, *options


@pytest.fixture
def run_tool(scenes, tmp_path, monkeypatch, capsys):
    """Run one of MMSeg's scripts in this process, and return its output."""

    def run(name, *arguments, options=()):
        script = str(UPSTREAM_ROOT / f'tools/{name}.py')
        arguments += list_arguments(scenes, tmp_path / 'work', options)
        monkeypatch.setattr(sys, 'argv', [script, *map(str, arguments)])
        with isolate_global_instances():
            runpy.run_path(script, run_name='__main__')
        return capsys.readouterr().out

    monkeypatch.setenv('LOCAL_RANK', '0')
    return run


@pytest.mark.slow
def test_upstream_scripts_train_and_test_packaged_config(scenes, tmp_path):
    def run_script(name, *arguments):
        arguments += list_arguments(scenes, tmp_path / 'work', SHORT_RUN)
        script = UPSTREAM_ROOT / f'tools/{name}.py'
        return run_python(script, QUICK_CONFIG, *arguments, cwd=tmp_path).stdout

    expected = parse_miou(run_script('train'))
    checkpoint = tmp_path / 'work/iter_4.pth'
    assert torch.load(checkpoint)['meta']['mmseg_ext']['format_version'] == 1
    flags = '--show-dir', tmp_path / 'overlays', '--out', tmp_path / 'masks'
    assert parse_miou(run_script('test', checkpoint, *flags)) == expected
    assert len(list(tmp_path.glob('overlays/**/*.png'))) == 3
    assert len(list(tmp_path.glob('masks/*.png'))) == 3
    assert len(list(tmp_path.glob('work/*/confusion_matrix.csv'))) == 2


def test_upstream_test_script_rejects_checkpoint_of_other_model(run_tool, trained_run):
    config = config_path('enet_1xb10-20k_camvid-360x480')
    with pytest.raises(InputError, match='does not match the model'):
        run_tool('test', config, trained_run.checkpoint)


def test_upstream_test_script_keeps_foreign_file(run_tool, trained_run, tmp_path):
    save_image(path := tmp_path / 'masks/scene_val_001.png', [[7]])
    with pytest.raises(InputError, match='overwrit'):
        run_tool('test', QUICK_CONFIG, trained_run.checkpoint, '--out', path.parent)
    assert read_image(path).tolist() == [[7]]


def test_upstream_runner_trains_registered_components(
    run_tool, run_test_command, tmp_path
):
    (config := tmp_path / 'custom.py').write_text(CUSTOM_CONFIG)
    expected = parse_miou(run_tool('train', config, options=SHORT_RUN))
    # MMEngine's runner saved this checkpoint, with its pickled log history.
    checkpoint = tmp_path / 'work/iter_4.pth'
    assert 'mmseg_ext' not in torch.load(checkpoint)['meta']
    run_tool('train', config, '--resume', options=[*SHORT_RUN, 'train_cfg.max_iters=5'])
    assert checkpoint.with_name('iter_5.pth').is_file()
    output = run_test_command(config=config, checkpoint=checkpoint).out
    assert parse_miou(output) == expected


def test_upstream_inference_apis_agree(trained_run, scenes):
    checkpoint, image = str(trained_run.checkpoint), str(min(scenes.glob('val/*')))
    with isolate_global_instances():
        model = init_model(QUICK_CONFIG, checkpoint, device='cpu')
        mask = inference_model(model, image).pred_sem_seg.data[0].numpy()
        inferencer = MMSegInferencer(QUICK_CONFIG, checkpoint, device='cpu')
        np.testing.assert_array_equal(inferencer(image)['predictions'], mask)
    assert mask.shape == (70, 90)
    assert model.dataset_meta['classes'][0] == 'sky'
