"""The models in mmseg_ext/weights match their model card."""

import re
import runpy
import sys

import cv2
import numpy as np
import pytest
import torch
from support import ROOT, parse_miou, read_image

from mmseg_ext import InputError, Predictor, config_path, load_model
from mmseg_ext.analysis import count_parameters
from mmseg_ext.checkpoints.format import get_plugin_metadata
from mmseg_ext.checkpoints.reader import read_checkpoint
from mmseg_ext.config.inference import extract_inference_config
from mmseg_ext.config.loading import read_config_file
from mmseg_ext.datasets.synthetic import create_textured_street
from mmseg_ext.packaged import WEIGHTS_DIR, list_shipped_models

CENET = 'cenet-ram-am-camvid'
NAMES = [CENET, 'enet-camvid']


def read_card_cell(row, name):
    text = (WEIGHTS_DIR / 'README.md').read_text()
    cells = re.search(rf'\n\| {row} \|(.*)\|', text)[1].split('|')
    return cells[NAMES.index(name)].strip(' *`')


@pytest.mark.parametrize('name', NAMES)
def test_shipped_file_matches_model_card(name):
    assert list(list_shipped_models()) == NAMES
    assert list_shipped_models()[name].stat().st_size < 3e6
    assert f'{count_parameters(load_model(name)):,}' == read_card_cell(
        'Parameters', name
    )
    stored = get_plugin_metadata(read_checkpoint(name))['config']
    assert stored == extract_inference_config(
        read_config_file(read_card_cell('Config', name)).to_dict()
    )


@pytest.mark.slow
@pytest.mark.real_data
@pytest.mark.parametrize('name', NAMES)
def test_test_and_predict_commands_reproduce_card_score(name, cli, test_data, tmp_path):
    camvid, score = (
        test_data / 'data/camvid',
        float(read_card_cell('CamVid val mIoU', name)),
    )
    config = config_path(read_card_cell('Config', name))
    result = cli('test', config, name, '--data-root', camvid, '--work-dir', tmp_path)
    assert parse_miou(result.out) == pytest.approx(score, abs=0.02)

    cli(
        'predict',
        name,
        camvid / 'val',
        '--out',
        tmp_path,
        '--no-overlays',
        '--no-compile',
    )
    counts = np.zeros((12, 11), int)
    for path in (camvid / 'valannot').iterdir():
        masks = read_image(path), read_image(tmp_path / 'masks' / path.name)
        np.add.at(counts, masks, 1)
    counts, correct = counts[:11], counts.diagonal()
    ious = correct / (counts.sum(axis=0) + counts.sum(axis=1) - correct)
    assert 100 * ious.mean() == pytest.approx(score, abs=0.02)


@pytest.mark.real_data
def test_shipped_model_predicts_same_mask_when_photo_is_enlarged(test_data):
    predictor = Predictor(CENET, compile=False)
    small = predictor(min((test_data / 'data/camvid/val').iterdir()))
    large = predictor(cv2.resize(small.image, None, fx=5, fy=5)).mask
    assert large.shape == (1800, 2400)
    assert (large[2::5, 2::5] == small.mask).mean() > 0.97


def test_shipped_model_segments_demo_street():
    predictor = Predictor(CENET, compile=False)
    mask = predictor(create_textured_street()).mask
    positions = (10, 200), (110, 170), (350, 240), (100, 390), (270, 270)
    actual = [predictor.classes[mask[position]] for position in positions]
    assert actual == ['sky', 'building', 'road', 'tree', 'car']


def test_predictor_lists_shipped_models_when_name_is_unknown():
    with pytest.raises(InputError, match=CENET):
        Predictor('cenet-camvid')


def test_init_starts_from_shipped_model(cli, scenes, tmp_path):
    directory_flags = '--images', scenes / 'train', '--masks', scenes / 'trainannot'
    cli('init', *directory_flags, '--from', CENET, '--out', tmp_path / 'config.py')
    assert read_config_file(tmp_path / 'config.py').load_from == CENET


def test_publish_model_keeps_weights_and_removes_paths(
    trained_run, scenes, tmp_path, monkeypatch
):
    output_path, script = tmp_path / 'model.pth', ROOT / 'tools/publish_model.py'
    argv = script, trained_run.checkpoint, output_path
    monkeypatch.setattr(sys, 'argv', list(map(str, argv)))
    runpy.run_path(str(script), run_name='__main__')
    assert bytes(scenes) in trained_run.checkpoint.read_bytes()
    assert bytes(scenes.parent) not in output_path.read_bytes()
    before, after = load_model(trained_run.checkpoint), load_model(output_path)
    torch.testing.assert_close(after.state_dict(), before.state_dict(), rtol=0, atol=0)
    assert after.dataset_meta == before.dataset_meta
