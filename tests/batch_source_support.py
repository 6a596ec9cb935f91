"""Build and compare batch sources."""

import numpy as np
import torch
from mmengine.dist import get_dist_info
from mmseg.registry import DATA_SAMPLERS, DATASETS
from support import save_image
from torch.utils.data import BatchSampler

from mmseg_ext.datasets.loading.cache_builder import build_cache
from mmseg_ext.datasets.loading.collation import Padding
from mmseg_ext.datasets.loading.device_source import DeviceBatchSource
from mmseg_ext.datasets.loading.sampling import SamplingPlan
from mmseg_ext.datasets.loading.worker_source import WorkerBatchSource

CROP = dict(type='RandomScaleCrop', crop_size=(32, 40))


def write_samples(root, count):
    """Write noise images of several sizes, with masks of vertical stripes."""
    generator = np.random.default_rng(0)
    for index in range(count):
        height, width = generator.integers(20, 60, 2)
        labels = (np.arange(width) // 9 + index) % 12 + np.zeros((height, 1))
        labels[:, ::7] = generator.integers(12, size=labels[:, ::7].shape)
        image = generator.integers(256, size=(height, width, 3))
        save_image(root / f'train/{index}.png', image)
        save_image(root / f'trainannot/{index}.png', labels)
    return root


def create_source(
    data_root, steps, device=None, sampler=None, max_bytes=1 << 30, **loader_options
):
    """Return a `DeviceBatchSource` on `device`, or a worker source for None."""
    readers = [dict(type='LoadImageFromFile'), dict(type='LoadAnnotations')]
    dataset = DATASETS.build(
        dict(
            type='CamVidDataset',
            data_root=str(data_root),
            data_prefix=dict(img_path='train', seg_map_path='trainannot'),
            pipeline=[*readers, *steps, dict(type='PackSegInputsWithRows')],
        )
    )
    build_cache(dataset)
    sampler = DATA_SAMPLERS.build(
        dict(sampler or dict(type='InfiniteSampler'), dataset=dataset, seed=5)
    )
    batch_sampler = BatchSampler(sampler, 4, drop_last=False)
    plan = SamplingPlan(batch_sampler, len(dataset), 12, 5, *get_dist_info())
    arguments = dataset, plan, Padding(size_divisor=8, seg_pad_val=254), loader_options
    if device is None:
        return WorkerBatchSource(*arguments)
    return DeviceBatchSource(*arguments, torch.device(device), max_bytes)


def assert_batches_match(actual_batches, expected_batches, tolerance):
    pairs = list(zip(actual_batches, expected_batches, strict=True))
    assert pairs
    for actual, expected in pairs:
        assert actual.keys() == expected.keys()
        assert actual['metas'] == expected['metas']
        for key in ('inputs', 'maps', 'valid_sizes', 'row_spans'):
            atol = tolerance if key == 'inputs' else 0
            torch.testing.assert_close(
                actual[key], expected[key], atol=atol, rtol=0, check_device=False
            )
