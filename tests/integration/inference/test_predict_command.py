import json
import shutil

import cv2
import numpy as np
import pytest
import torch
from inference_support import compute_agreement
from PIL import Image
from support import QUICK_CONFIG, read_image

from mmseg_ext import InputError, Predictor
from mmseg_ext.inference import predict_files


@pytest.fixture
def run_predict_command(cli, trained_run, tmp_path):
    def run(*args, model=trained_run.checkpoint, code=0):
        return cli('predict', model, *args, '--out', tmp_path / 'out', code=code)

    return run


@pytest.fixture
def photo(scenes):
    return scenes / 'val/scene_val_000.png'


def list_files(directory):
    paths = (path for path in directory.rglob('*') if path.is_file())
    return sorted(path.relative_to(directory).as_posix() for path in paths)


def write_video(path, frames, frame_rate):
    codec, size = cv2.VideoWriter.fourcc(*'FFV1'), frames[0].shape[1::-1]
    writer = cv2.VideoWriter(path, codec, frame_rate, size)
    for frame in frames:
        writer.write(frame[..., ::-1])
    writer.release()


def test_predict_writes_mask_overlay_and_probabilities(
    run_predict_command, eager_predictor, photo, tmp_path
):
    assert 'for 1 image to' in run_predict_command(photo, '--probabilities').out
    expected = eager_predictor(photo)
    with Image.open(tmp_path / 'out/masks/scene_val_000.png') as mask:
        assert mask.mode == 'P'
        assert tuple(mask.getpalette()[3:6]) == eager_predictor.palette[1]
        assert compute_agreement(mask, expected.mask) > 0.99
        probabilities = np.load(tmp_path / 'out/probabilities/scene_val_000.npy')
        np.testing.assert_array_equal(probabilities.argmax(0), mask)
    overlay = read_image(tmp_path / 'out/overlays/scene_val_000.jpg').astype(int)
    assert np.abs(overlay - expected.overlay()).mean() < 12
    assert (expected.overlay() != expected.overlay(legend=False))[-5].any()


def test_predict_reports_invalid_inputs_and_processes_the_rest(
    run_predict_command, photo, tmp_path
):
    (tmp_path / 'truncated.png').write_bytes(photo.read_bytes()[:300])
    (tmp_path / 'truncated.mp4').write_bytes(b'video')
    (tmp_path / 'empty').mkdir()
    names = 'truncated.png', 'truncated.mp4', 'missing.jpg', 'empty'
    invalid_paths = [tmp_path / name for name in names]
    stderr = run_predict_command(*invalid_paths, photo, code=1).err
    for path in invalid_paths:
        assert str(path) in stderr
    assert list_files(tmp_path / 'out') == [
        'masks/scene_val_000.png',
        'overlays/scene_val_000.jpg',
    ]


def test_predict_requires_config_for_upstream_checkpoint(
    run_predict_command, trained_run, photo, tmp_path
):
    path = tmp_path / 'state_dict.pth'
    torch.save(torch.load(trained_run.checkpoint)['state_dict'], path)
    assert '--config' in run_predict_command(photo, model=path, code=1).err
    run_predict_command(photo, '--config', QUICK_CONFIG, model=path)
    assert Predictor(path, config=QUICK_CONFIG).classes[3] == 'road'


def test_predict_files_disambiguates_equal_names(eager_predictor, photo, tmp_path):
    names = ['a/x.png', 'a/x.jpg', 'b/X.png', 'b/y.png', 'y.png.png', 'z.png']
    for name in names:
        (tmp_path / 'in' / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(photo, tmp_path / 'in' / name)
    inputs = [tmp_path / 'in', tmp_path / 'in/z.png']
    summary = predict_files(eager_predictor, inputs, tmp_path, output_types=['masks'])
    assert summary.image_count == len(names)
    masks = list_files(tmp_path / 'masks')
    assert len({name.lower() for name in masks}) == len(names)
    assert 'z.png' in masks


def test_predict_files_replaces_only_earlier_outputs(eager_predictor, photo, tmp_path):
    shutil.copy(photo, tmp_path / 'a.png')
    for _ in range(2):
        assert predict_files(eager_predictor, [tmp_path], tmp_path).image_count == 1
    mask_path = tmp_path / 'masks/a.png'
    with pytest.raises(InputError, match='is an input'):
        predict_files(eager_predictor, [mask_path], tmp_path)
    shutil.copy(photo, mask_path)
    with pytest.raises(InputError, match='would be overwritten'):
        predict_files(eager_predictor, [tmp_path / 'a.png'], tmp_path)
    assert mask_path.read_bytes() == photo.read_bytes()


def test_predict_files_skips_earlier_outputs(eager_predictor, photo, tmp_path):
    shutil.copy(photo, tmp_path)
    for name in ('first', 'second'):
        summary = predict_files(eager_predictor, [tmp_path], tmp_path / name)
        assert summary.image_count == 1


def test_predict_files_writes_video_frames(eager_predictor, scenes, tmp_path):
    frames = [read_image(path) for path in sorted(scenes.glob('train/*'))]
    write_video(video := tmp_path / 'a:b.mkv', frames, 12.5)
    assert predict_files(eager_predictor, [video], tmp_path).failures == []
    paths = sorted(tmp_path.glob('masks/a:b/*'))
    streamed = eager_predictor.stream(video)
    for frame, path, result in zip(frames, paths, streamed, strict=True):
        expected = eager_predictor(frame).mask
        assert compute_agreement(read_image(path), expected) > 0.99
        assert compute_agreement(result.mask, expected) > 0.99
    overlay = cv2.VideoCapture(tmp_path / 'overlays/a:b.mp4')
    assert overlay.get(cv2.CAP_PROP_FPS) == 12.5
    assert overlay.get(cv2.CAP_PROP_FRAME_COUNT) == 8
    assert overlay.read()[1].shape == (70, 90, 3)

    write_video(video, frames * 3, 12.5)
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 5])
    (failure,) = predict_files(eager_predictor, [video], tmp_path).failures
    assert 'truncated' in failure
    assert 0 < len(list_files(tmp_path / 'masks')) < 8


def test_predict_files_keeps_foreign_video_and_array(eager_predictor, photo, tmp_path):
    def predict(source, *output_types):
        predict_files(eager_predictor, [source], tmp_path, output_types=output_types)

    write_video(video := tmp_path / 'v.mkv', [read_image(photo)] * 3, 10)
    for _ in range(2):
        predict(video, 'overlays', 'probabilities')
    predict(video, 'overlays')
    assert not list_files(tmp_path / 'probabilities')
    foreign_video = shutil.copy(video, tmp_path / 'overlays/v.mp4')
    with pytest.raises(InputError, match=r'v\.mp4'):
        predict(video, 'overlays')
    assert foreign_video.read_bytes() == video.read_bytes()
    np.save(tmp_path / f'probabilities/{photo.stem}.npy', [1])
    with pytest.raises(InputError, match=rf'{photo.stem}\.npy'):
        predict(photo, 'probabilities')


@pytest.mark.slow
def test_benchmark_reports_cost_latency_and_memory(cli, trained_run):
    result = cli(
        *('benchmark', trained_run.checkpoint, '--ways', 'stock', 'eager'),
        *('--size', 64, 128, '--calls', 3, '--json'),
    )
    upstream, eager = json.loads(result.out)
    assert (upstream['way'], upstream['engine']) == ('stock', 'inference_model')
    assert (eager['way'], eager['engine']) == ('eager', 'eager')
    assert upstream['parameters'] == eager['parameters'] == 282_702
    assert 5e7 < upstream['macs'] < 8e7
    assert 0 < eager['median_ms'] <= eager['p95_ms']
    assert eager['peak_bytes'] > 0
    assert eager['per_second'] > 0
