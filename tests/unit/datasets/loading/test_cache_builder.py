import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
import tifffile
from dataset_support import build_dataset
from PIL import Image
from support import read_image, save_image

from mmseg_ext import InputError
from mmseg_ext.datasets.loading.cache_builder import build_cache
from mmseg_ext.datasets.validation.class_statistics import count_class_pixels
from mmseg_ext.io import array_cache

PLUGIN = dict(type='CamVidDataset')
UPSTREAM = dict(
    type='BaseSegDataset',
    img_suffix='.png',
    metainfo=dict(classes=tuple('abcdefghijk')),
)
MASK_PATH = 'valannot/scene_val_000.png'
for_each_dataset_class = pytest.mark.parametrize(
    'options', [PLUGIN, UPSTREAM], ids=['plugin', 'upstream']
)


@pytest.fixture
def root(scenes, tmp_path, monkeypatch):
    monkeypatch.setenv('MMSEG_EXT_CACHE', str(tmp_path / 'cache'))
    return shutil.copytree(scenes, tmp_path / 'data')


def build_uncached(root, options=PLUGIN):
    return build_dataset(root, 'val', 'valannot', **options)


def build_cached(root, options=PLUGIN):
    build_cache(dataset := build_uncached(root, options))
    return dataset


def load_samples(dataset):
    return [dataset[index] for index in range(len(dataset))]


def assert_matches_files(dataset, root, options=PLUGIN):
    expected = load_samples(build_uncached(root, options))
    np.testing.assert_equal(load_samples(dataset), expected)


def list_array_entries(root):
    """List the cached images and masks, without the small statistics entries."""
    paths = root.parent.glob('cache/*/*')
    return [path for path in paths if not path.suffix and path.stat().st_size > 4096]


@for_each_dataset_class
def test_warm_cache_decodes_nothing(root, options, monkeypatch):
    source_paths = sorted(root.rglob('*'))
    expected = load_samples(build_uncached(root, options))
    counts = count_class_pixels(build_cached(root, options))
    monkeypatch.setattr(cv2, 'imdecode', None)
    monkeypatch.setattr(Image, 'open', None)
    dataset = build_cached(root, options)
    dataset[0]['img'][:] = 0  # An in-place transform must not modify the entry.
    np.testing.assert_equal(load_samples(dataset), expected)
    assert count_class_pixels(dataset).tolist() == counts.tolist()
    assert sorted(root.rglob('*')) == source_paths


@for_each_dataset_class
def test_cache_follows_modified_and_renamed_files(root, options):
    dataset = build_cached(root, options)
    count_class_pixels(dataset)
    stat = (root / MASK_PATH).stat()
    save_image(root / MASK_PATH, read_image(root / MASK_PATH)[::-1] % 3)
    os.utime(root / MASK_PATH, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert_matches_files(dataset, root, options)
    for directory in (root / 'val', root / 'valannot'):
        (directory / 'scene_val_001.png').rename(directory / 'new.png')
    dataset = build_cached(root, options)
    assert_matches_files(dataset, root, options)
    masks = np.stack([read_image(path) for path in (root / 'valannot').iterdir()])
    assert count_class_pixels(dataset)[0] == (masks == 0).sum()


@pytest.mark.parametrize(
    ('options', 'change'),
    [
        (PLUGIN, dict(metainfo=dict(classes=('road', 'sky')))),
        (UPSTREAM, dict(reduce_zero_label=True)),
    ],
)
def test_cache_follows_label_mapping(root, options, change):
    build_cached(root, options)
    assert_matches_files(build_cached(root, options | change), root, options | change)


@pytest.mark.parametrize('byte_count', [0, 20, 500])
def test_cache_rebuilds_truncated_entries(root, byte_count):
    build_cached(root)
    for path in list_array_entries(root):
        os.truncate(path, byte_count)
    assert_matches_files(build_cached(root), root)
    assert len(list_array_entries(root)) == 6


def test_cache_supports_concurrent_builders(root):
    datasets = [build_uncached(root) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(build_cache, datasets))
    assert len(list_array_entries(root)) == 6
    assert_matches_files(datasets[0], root)


@pytest.mark.parametrize('cause', ['small disk', 'ENOSPC', 'not a directory', 'off'])
def test_cache_falls_back_to_decoding_when_unavailable(root, monkeypatch, cause):
    if cause == 'small disk':
        usage = shutil.disk_usage(root)._replace(free=100_000)
        monkeypatch.setattr(shutil, 'disk_usage', lambda path: usage)
    elif cause == 'ENOSPC':
        remaining_writes = iter(range(2))

        def sync_file(descriptor):
            if next(remaining_writes, None) is None:
                raise OSError(errno.ENOSPC, 'No space left on device')

        monkeypatch.setattr(os, 'fsync', sync_file)
    else:
        setting = 'off' if cause == 'off' else str(root / MASK_PATH)
        monkeypatch.setenv('MMSEG_EXT_CACHE', setting)
    dataset = build_cached(root)
    assert_matches_files(dataset, root)
    assert not list_array_entries(root)
    assert count_class_pixels(dataset).sum() == 3 * 70 * 90


def test_build_names_unreadable_file_when_dataset_is_unchecked(root):
    (root / MASK_PATH).write_bytes(b'')
    with pytest.raises(InputError, match=MASK_PATH):
        build_cached(root, UPSTREAM)


@for_each_dataset_class
def test_cache_ignores_entries_of_earlier_decoder(root, options, monkeypatch):
    path = root / 'val/scene_val_000.png'
    rgb = read_image(path)
    tifffile.imwrite(path, np.dstack([rgb, rgb[..., 0]]), extrasamples=['unassalpha'])
    with monkeypatch.context() as patch:
        patch.setattr(array_cache, '_DECODER_VERSION', 1)
        earlier = build_cached(root, options)
        entry = earlier.pipeline.transforms[0].get_entry(earlier.get_data_info(0))
        entry.write_array(rgb // 2)
    np.testing.assert_array_equal(build_cached(root, options)[0]['img'][..., ::-1], rgb)


def test_cache_stores_samples_at_working_resolution(root):
    options = dict(PLUGIN, input_scale=dict(mode='resize', short_side=35))
    dataset = build_cached(root, options)
    for reader in dataset.pipeline.transforms[:2]:
        assert reader.get_entry(dataset.get_data_info(0)).read_array().shape[:2] == (
            35,
            45,
        )
    expected = build_uncached(root, options)[0]
    for key in ('img', 'gt_seg_map', 'ori_shape'):
        np.testing.assert_equal(dataset[0][key], expected[key])
