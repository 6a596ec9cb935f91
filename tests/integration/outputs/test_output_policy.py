"""No command replaces a file that holds the user's data, or leaves a partial one."""

import errno
import gc
import os
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine.config import Config
from mmseg.registry import MODELS
from output_support import limit_file_size, read_tree
from PIL import Image
from support import QUICK_CONFIG, read_image

from mmseg_ext import InputError, Predictor, config_path

MODEL = 'enet-camvid'


@pytest.fixture
def run_predict(cli, tmp_path):
    def run_command(*args, code=0):
        options = '--no-compile', '--no-resize', '--out', tmp_path / 'out'
        return cli('predict', MODEL, *args, *options, code=code)

    return run_command


@pytest.fixture
def image_path(scenes, tmp_path):
    return Path(shutil.copy(scenes / 'val/scene_val_000.png', tmp_path / 'x.png'))


def write_config(tmp_path, text):
    path = tmp_path / 'config.py'
    path.write_text(f'_base_ = [{str(QUICK_CONFIG)!r}]\n{text}\n')
    return path


def test_predict_keeps_result_of_other_source(run_predict, image_path, tmp_path):
    (other := tmp_path / 'b/x.png').parent.mkdir()
    Image.open(image_path).rotate(180).save(other)
    run_predict(image_path, '--probabilities')
    run_predict(image_path, '--probabilities')
    expected = read_tree(tmp_path / 'out')
    run_predict(other, code=1)
    assert read_tree(tmp_path / 'out') == expected


def test_predict_keeps_edited_result(run_predict, image_path, tmp_path):
    run_predict(image_path, '--probabilities')
    np.load(tmp_path / 'out/probabilities/x.npy', mmap_mode='r+')[0] = 0
    expected = read_tree(tmp_path / 'out')
    run_predict(image_path, '--probabilities', code=1)
    assert read_tree(tmp_path / 'out') == expected


def test_save_mask_keeps_foreign_file(image_path, tmp_path):
    result, expected = (
        Predictor(MODEL, resize=False)(image_path),
        image_path.read_bytes(),
    )
    for _ in range(2):
        result.save_mask(tmp_path / 'mask.png')
    with pytest.raises(InputError):
        result.save_mask(image_path)
    assert image_path.read_bytes() == expected


@pytest.mark.parametrize(
    'flags', [['--no-masks'], ['--no-masks', '--no-overlays', '--probabilities']]
)
def test_predict_keeps_earlier_result_when_write_fails(
    run_predict, image_path, tmp_path, flags
):
    run_predict(image_path, *flags)
    expected = read_tree(tmp_path / 'out')
    with limit_file_size(1000):
        run_predict(image_path, *flags, code=1)
    assert read_tree(tmp_path / 'out') == expected


def test_predict_stops_when_disk_is_full(run_predict, scenes, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, 'write_bytes', raise_disk_full)
    error = run_predict(scenes / 'val', code=1).err
    assert error.count('error:') == 1
    assert 'scene_val_000.png' in error


def test_init_leaves_no_file_when_write_fails(cli, scenes, tmp_path):
    data = '--images', scenes / 'train', '--masks', scenes / 'trainannot'
    cli('init', *data, '--out', tmp_path / 'first/config.py')
    with limit_file_size((tmp_path / 'first/config.py').stat().st_size - 100):
        cli('init', *data, '--out', tmp_path / 'second/config.py', code=1)
    assert not read_tree(tmp_path / 'second')


def test_export_keeps_foreign_onnx_file(cli, tmp_path):
    onnx = pytest.importorskip('onnx')
    onnx.save(onnx.ModelProto(producer_name='other'), path := tmp_path / 'model.onnx')
    expected = path.read_bytes()
    cli('export', MODEL, '--out', path, code=1)
    assert path.read_bytes() == expected


def test_check_keeps_foreign_sample_grid(cli, scenes, image_path, tmp_path):
    path = Path(shutil.copy(image_path, tmp_path / 'samples.png'))
    cli('check', QUICK_CONFIG, '--data-root', scenes, '--work-dir', tmp_path, code=1)
    assert path.read_bytes() == image_path.read_bytes()


@pytest.mark.parametrize(
    ('option', 'suffix'),
    [('--out', '.png'), ('--show-dir', '.jpg'), ('output_dir', '.png')],
)
def test_test_command_keeps_foreign_file(run_test_command, tmp_path, option, suffix):
    (directory := tmp_path / 'out').mkdir()
    config, flags = QUICK_CONFIG, (option, directory)
    if option == 'output_dir':
        text = f"test_evaluator = dict(type='IoUMetric', output_dir='{directory}')"
        config, flags = write_config(tmp_path, text), ()
    Image.new('L', (4, 4)).save(path := directory / f'scene_val_002{suffix}')
    expected = read_tree(directory)
    run_test_command(*flags, config=config, code=1)
    assert read_tree(directory) == expected
    path.unlink()
    for _ in range(2):
        run_test_command(*flags, config=config)
    assert read_image(path).shape[:2] == (70, 90)


def test_cityscapes_metric_keeps_foreign_directory(
    run_test_command, tmp_path, monkeypatch
):
    monkeypatch.setattr('mmseg.evaluation.metrics.citys_metric.CSEval', object())
    (directory := tmp_path / 'out').mkdir()
    (directory / 'notes.txt').write_text('notes')
    text = f"test_evaluator = dict(type='CityscapesMetric', output_dir='{directory}')"
    run_test_command(config=write_config(tmp_path, text), code=1)
    # The metric deletes `output_dir` in its finalizer.
    gc.collect()
    assert read_tree(directory) == {'notes.txt': b'notes'}


def test_metric_writes_masks_during_validation(run_train_command, tmp_path):
    text = f"val_evaluator = dict(type='IoUMetric', output_dir='{tmp_path}/out')"
    run_train_command(config=write_config(tmp_path, text))
    assert len(read_tree(tmp_path / 'out')) == 3


def test_cityscapes_submission_with_upstream_metric(cli, tmp_path):
    name = 'berlin_000000_000019_leftImg8bit.png'
    (image := tmp_path / 'leftImg8bit/test/berlin' / name).parent.mkdir(parents=True)
    Image.new('RGB', (64, 32)).save(image)
    base = config_path('enet_1xb10-160k_cityscapes-512x1024')
    (config := tmp_path / 'config.py').write_text(
        f"_base_ = ['{base}']\ntest_evaluator = dict(type='IoUMetric')\n"
        'test_dataloader = dict(num_workers=0, persistent_workers=False)\n'
    )
    torch.save(
        MODELS.build(Config.fromfile(base).model).state_dict(), tmp_path / 'w.pth'
    )
    for _ in range(2):
        cli(
            *('test', config, tmp_path / 'w.pth', '--data-root', tmp_path),
            *('--split', 'test', '--work-dir', tmp_path / 'work'),
            *('--out', tmp_path / 'out'),
        )
    with zipfile.ZipFile(tmp_path / 'out/submission.zip') as archive:
        assert archive.namelist() == [name]
        label_ids = np.asarray(Image.open(archive.open(name)))
    assert label_ids.shape == (32, 64)
    assert label_ids.min() >= 7


def test_predict_continues_after_unusual_inputs(cli, image_path, tmp_path):
    (directory := tmp_path / 'in').mkdir()
    stems = [os.fsdecode(b'caf\xe9'), 'line\nbreak', 'z']
    for stem in stems:
        shutil.copy(image_path, directory / f'{stem}.png')
    Image.new('RGB', (30000, 2)).save(directory / 'a.png')
    (directory / 'broken.png').write_bytes(b'not an image')
    (directory / 'loop.png').symlink_to('loop.png')
    # With the mask's suffix, this name exceeds the file system's limit.
    shutil.copy(image_path, long_name := tmp_path / ('n' * 254))
    out = tmp_path / 'out'
    cli('predict', MODEL, directory, long_name, '--no-compile', '--out', out, code=1)
    for stem in stems:
        assert read_image(out / f'masks/{stem}.png').shape == (70, 90)


def test_predict_writes_one_mask_per_tiff_page(run_predict, scenes, tmp_path):
    pages = [Image.open(path) for path in sorted(scenes.glob('val/*'))]
    pages[0].save(tmp_path / 'stack.tif', save_all=True, append_images=pages[1:])
    for _ in range(2):
        run_predict(tmp_path / 'stack.tif')
    masks = sorted(tmp_path.glob('out/masks/stack/*'))
    predictor = Predictor(MODEL, resize=False)
    assert [path.name for path in masks] == [f'{index:06}.png' for index in range(3)]
    for page, path in zip(pages, masks, strict=True):
        assert (read_image(path) == predictor(page).mask).mean() > 0.99
