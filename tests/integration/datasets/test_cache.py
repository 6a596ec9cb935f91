"""The `cache` command, and recovery from a killed process."""

import multiprocessing
import os
import signal

import numpy as np
import pytest
from dataset_support import build_dataset
from support import read_image

from mmseg_ext.datasets.loading.cache_builder import build_cache
from mmseg_ext.io.array_cache import iter_cache_directories


@pytest.fixture
def cache_root(tmp_path, monkeypatch):
    monkeypatch.setenv('MMSEG_EXT_CACHE', str(tmp_path))
    return tmp_path


@pytest.fixture
def dataset(scenes):
    return build_dataset(scenes, 'val', 'valannot', type='CamVidDataset')


def count_array_entries(cache_root):
    paths = cache_root.glob('*/*')
    return sum(not path.suffix and path.stat().st_size > 4096 for path in paths)


def test_cache_is_completed_after_builder_is_killed(cache_root, dataset):
    def build_until_fourth_write():
        remaining_writes = iter(range(3))

        def sync_file(descriptor):
            if next(remaining_writes, None) is None:
                os.kill(os.getpid(), signal.SIGKILL)

        os.fsync = sync_file
        build_cache(dataset)

    process = multiprocessing.get_context('fork').Process(
        target=build_until_fourth_write, daemon=True
    )
    process.start()
    process.join(timeout=60)
    assert process.exitcode == -signal.SIGKILL
    assert count_array_entries(cache_root) < 6
    build_cache(dataset)
    assert count_array_entries(cache_root) == 6
    for sample in map(dataset.__getitem__, range(len(dataset))):
        image, mask = (read_image(sample[key]) for key in ('img_path', 'seg_map_path'))
        np.testing.assert_array_equal(sample['img'][..., ::-1], image)
        np.testing.assert_array_equal(sample['gt_seg_map'], mask)


def test_cache_command_lists_and_clears_only_entries(cache_root, dataset, scenes, cli):
    build_cache(dataset)
    (cache_root / 'notes').mkdir()
    assert f'kB  {scenes}/valannot\n' in cli('cache').out
    cli('cache', '--clear', scenes / 'val')
    sources = [directory.source for directory in iter_cache_directories(cache_root)]
    assert sources == [str(scenes / 'valannot')]
    cli('cache', '--clear')
    assert [path.name for path in cache_root.iterdir()] == ['notes']
