"""Files written by release 0.1.0 must predict, test and resume in every release."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

FORMAT_1 = Path(__file__).with_name('format1')


def read_mask(path):
    with Image.open(path) as image:
        return np.array(image)


def parse_miou(output):
    return float(output.rpartition('mIoU: ')[2].split()[0])


@pytest.fixture
def project_directory(tmp_path, monkeypatch):
    directory = shutil.copytree(FORMAT_1, tmp_path / 'format1')
    # The config's data_root is relative.
    monkeypatch.chdir(directory)
    return directory


@pytest.mark.parametrize('model', ['iter_100.pth', 'shapes.onnx'])
def test_predict_writes_expected_masks(cli, project_directory, model):
    cli('predict', model, 'images', '--out', 'out', '--device', 'cpu')
    expected_paths = sorted((project_directory / 'expected_masks').iterdir())
    assert len(expected_paths) == 10
    for expected_path in expected_paths:
        actual = read_mask(project_directory / 'out/masks' / expected_path.name)
        np.testing.assert_array_equal(actual, read_mask(expected_path))


def test_test_command_reports_released_score(cli, project_directory):
    result = cli('test', 'shapes.py', 'iter_100.pth', '--work-dir', 'scores')
    assert parse_miou(result.out) == 96.55


def test_train_resumes_from_released_checkpoint(cli, project_directory):
    (project_directory / 'work').mkdir()
    shutil.copy('iter_100.pth', 'work')
    result = cli(
        *('train', 'shapes.py', '--work-dir', 'work', '--resume'),
        *('--cfg-options', 'train_cfg.max_iters=104'),
    )
    before, after = (torch.load(f'work/iter_{count}.pth') for count in (100, 104))
    assert after['optimizer']['state'][0]['step'] == 104
    key = 'backbone.initial.conv.weight'
    assert not torch.equal(before['state_dict'][key], after['state_dict'][key])
    assert parse_miou(result.out) > 90
