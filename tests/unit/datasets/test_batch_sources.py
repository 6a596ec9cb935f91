"""The `BatchSource` contract: every source gives the same batches for one plan."""

import itertools
import logging

import pytest
import torch
from batch_source_support import (
    CROP,
    assert_batches_match,
    create_source,
    write_samples,
)
from mmengine.dataset import InfiniteSampler, pseudo_collate
from support import DEVICES
from torch.utils.data import BatchSampler

from mmseg_ext.datasets.loading import device_source
from mmseg_ext.datasets.loading.resident_loader import ResidentLoader
from mmseg_ext.datasets.loading.sampling import SamplingPlan
from mmseg_ext.datasets.loading.split_pipeline import UnsupportedDatasetError
from mmseg_ext.engine.loops.source_selection import select_batch_source

PIPELINES = dict(
    bilinear=[CROP],
    bicubic_padded=[dict(CROP, interpolation='bicubic', pad_evenly=True)],
    rotated=[dict(CROP, crop_size=(36, 36), any_way_up=True)],
    class_balanced=[dict(CROP, crop_size=(12, 12), cat_max_ratio=0.5, scale=(90, 40))],
    resized=[dict(type='Resize', scale=(48, 24), keep_ratio=True)],
    unaugmented=[],
)


@pytest.fixture(scope='module')
def data_root(tmp_path_factory):
    return write_samples(tmp_path_factory.mktemp('samples'), 24)


@pytest.mark.parametrize('device', DEVICES)
@pytest.mark.parametrize('name', PIPELINES)
def test_device_source_matches_worker_source(data_root, name, device):
    assert_batches_match(
        create_source(data_root, PIPELINES[name], device).iter_batches(0),
        create_source(data_root, PIPELINES[name]).iter_batches(0),
        tolerance=1,
    )


def test_device_source_follows_class_uniform_sampler(data_root):
    sampler = dict(type='ClassUniformSampler', tile=(16, 16))
    steps = [dict(CROP, crop_size=(8, 8))]
    assert_batches_match(
        create_source(data_root, steps, 'cpu', sampler).iter_batches(0),
        create_source(data_root, steps, None, sampler).iter_batches(0),
        tolerance=1,
    )


@pytest.mark.parametrize('device', [None, 'cpu'])
def test_source_resumes_exactly_with_any_worker_count(data_root, device):
    uninterrupted = list(create_source(data_root, [CROP], device).iter_batches(0))
    resumed = create_source(
        data_root, [CROP], device, num_workers=2, multiprocessing_context='fork'
    )
    next(resumed.iter_batches(0))
    assert len(uninterrupted) == 12
    assert_batches_match(resumed.iter_batches(7), uninterrupted[7:], tolerance=0)


@pytest.mark.parametrize(
    ('steps', 'max_bytes', 'cause'),
    [
        ([dict(type='PhotoMetricDistortion'), CROP], 1 << 30, 'PhotoMetricDistortion'),
        ([CROP, dict(type='RandomFlip', prob=0.5)], 1 << 30, 'RandomScaleCrop'),
        ([CROP], 1000, 'exceeds'),
    ],
)
def test_device_source_rejects_unsupported_dataset(data_root, steps, max_bytes, cause):
    with pytest.raises(UnsupportedDatasetError, match=cause):
        create_source(data_root, steps, 'cpu', max_bytes=max_bytes)


@pytest.mark.parametrize(('sample_count', 'shard_size'), [(192, 64), (30, 30)])
def test_ranks_cover_each_sample_once_per_epoch(sample_count, shard_size):
    indices = []
    for rank in range(3):
        sampler = InfiniteSampler(range(sample_count), seed=1)
        sampler.rank, sampler.world_size = rank, 3
        batch_sampler = BatchSampler(sampler, 2, drop_last=False)
        plan = SamplingPlan(batch_sampler, sample_count, sample_count // 6, 1, rank, 3)
        drawn = [
            request.sample_index for request in itertools.chain(*plan.iter_requests(0))
        ]
        assert len(plan.shard) == shard_size
        assert set(drawn) <= set(plan.shard)
        indices += drawn
    assert sorted(indices) == list(range(sample_count))


@pytest.mark.parametrize('device', DEVICES)
@pytest.mark.parametrize(
    ('steps', 'max_bytes', 'is_resident'),
    [([], 1 << 30, True), ([], 20_000, False), ([CROP], 1 << 30, False)],
)
def test_resident_loader_repeats_batches_without_loading(
    data_root, steps, max_bytes, is_resident, device
):
    loaded = []

    def collate(samples):
        loaded.append(pseudo_collate(samples))
        return loaded[-1]

    dataset = create_source(data_root, steps).dataset
    loader = torch.utils.data.DataLoader(dataset, 8, collate_fn=collate)
    resident = ResidentLoader(loader, torch.device(device), max_bytes)
    list(resident)
    repeated = list(resident)
    assert len(loaded) == (3 if is_resident else 6)
    for actual, expected in zip(repeated, loaded[-3:], strict=True):
        torch.testing.assert_close(
            actual['inputs'], expected['inputs'], check_device=False
        )
        for a, b in zip(actual['data_samples'], expected['data_samples'], strict=True):
            assert a.metainfo == b.metainfo
            torch.testing.assert_close(a.gt_sem_seg.data.cpu(), b.gt_sem_seg.data)


@pytest.mark.parametrize('is_faulty', [False, True])
def test_source_selection_falls_back_when_crops_differ(
    data_root, is_faulty, monkeypatch
):
    if is_faulty:
        gather_crops = device_source.gather_crops
        monkeypatch.setattr(
            device_source,
            'gather_crops',
            lambda *args: [tensor.flip(3) for tensor in gather_crops(*args)],
        )
    workers = create_source(data_root, [CROP])
    selected = select_batch_source(
        workers, torch.device('cpu'), 1 << 30, logging.getLogger(__name__)
    )
    assert (selected is workers) == is_faulty
    assert_batches_match(selected.iter_batches(0), workers.iter_batches(0), tolerance=1)
