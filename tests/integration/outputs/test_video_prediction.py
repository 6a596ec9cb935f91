"""`predict` reads every frame as it is displayed, and writes H.264 with its timing."""

import os

import numpy as np
import pytest
from output_support import limit_file_size, read_tree
from video_support import av, write_video

from mmseg_ext import Predictor

MODEL = 'enet-camvid'


def read_timestamps(path):
    with av.open(path) as container:
        assert container.streams.video[0].codec_context.name == 'h264'
        return [frame.time for frame in container.decode(video=0)]


@pytest.fixture(scope='module')
def predictor():
    return Predictor(MODEL, resize=False, compile=False)


@pytest.fixture
def run_predict(cli, tmp_path):
    def run_command(*args, code=0):
        options = '--no-compile', '--no-resize', '--out', tmp_path / 'out'
        return cli('predict', MODEL, *args, *options, code=code)

    return run_command


def test_predict_reads_every_container(run_predict, tmp_path):
    codecs = {'3gp': 'h263', 'mpg': 'mpeg2video', 'wmv': 'wmv2', 'webm': 'libvpx'}
    codecs |= dict.fromkeys(('m2ts', 'avi', 'mkv', 'flv', 'h264'), 'libx264')
    codecs |= dict(gif='gif', mjpeg='mjpeg')
    (directory := tmp_path / 'in').mkdir()
    for suffix, codec in codecs.items():
        write_video(directory / f'{suffix}.{suffix}', codec, timestamps=range(5))
    run_predict(directory)
    for suffix in codecs:
        assert len(list(tmp_path.glob(f'out/masks/{suffix}/*'))) == 5, suffix
        times = read_timestamps(tmp_path / f'out/overlays/{suffix}.mp4')
        assert times == pytest.approx(np.arange(5) / 25, abs=2e-3), suffix


def test_overlay_has_source_timing_and_colors(run_predict, predictor, tmp_path):
    timestamps = [0, 1, 2, 10, 11, 40]
    path = write_video(tmp_path / 'video.mkv', timestamps=timestamps)
    path = path.rename(tmp_path / os.fsdecode(b'a:\xe9%d.mkv'))
    run_predict(path, '--no-legend')
    (overlay,) = tmp_path.glob('out/overlays/*')
    assert read_timestamps(overlay) == pytest.approx(np.array(timestamps) / 25)
    with av.open(overlay) as container:
        assert container.duration / 1e6 == pytest.approx(41 / 25)
    expected = next(predictor.stream(path)).overlay(legend=False)[4:20, 4:20]
    actual = next(predictor.stream(overlay)).image[4:20, 4:20]
    assert actual.mean((0, 1)) == pytest.approx(expected.mean((0, 1)), abs=4)


def test_predict_keeps_results_of_other_video(run_predict, tmp_path):
    first, second = (
        write_video(tmp_path / f'video.{suffix}', timestamps=range(2))
        for suffix in ('mp4', 'mkv')
    )
    run_predict(first, '--no-overlays')
    expected = read_tree(tmp_path / 'out')
    run_predict(second, '--no-overlays', code=1)
    run_predict(second, '--no-masks')
    assert read_tree(tmp_path / 'out').items() > expected.items()


def test_predict_keeps_earlier_overlay_when_write_fails(run_predict, tmp_path):
    path = write_video(tmp_path / 'video.mp4', timestamps=range(3))
    run_predict(path, '--no-masks')
    expected = read_tree(tmp_path / 'out')
    with limit_file_size(len(expected['overlays/video.mp4']) - 200):
        run_predict(path, '--no-masks', code=1)
    assert read_tree(tmp_path / 'out') == expected
