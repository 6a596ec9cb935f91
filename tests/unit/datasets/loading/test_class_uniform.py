import itertools
import pickle
from collections import Counter

import numpy as np
import pytest
from mmengine.runner import Runner
from support import save_image

from mmseg_ext import InputError
from mmseg_ext.datasets.loading.class_uniform import compute_class_centers

RARE_CLASS_ID = 9


def test_class_centers_use_only_complete_tiles():
    labels = np.full((5, 9), 255, np.uint8)
    labels[1, 1:3] = labels[2:4, 4] = labels[4] = labels[:, 8] = 2
    assert compute_class_centers(labels, (4, 4), 3) == [
        (2, 1.5 / 5, 2 / 9),
        (2, 3 / 5, 4.5 / 9),
    ]


@pytest.fixture
def build_dataloader(tmp_path):
    """A dataloader factory for 44 masks. Mask 5 has one pixel of a rare class."""
    for index in range(44):
        labels = np.zeros((64, 64))
        labels[50, 7] = RARE_CLASS_ID * (index == 5)
        save_image(tmp_path / f'images/{index:02}.png', np.zeros((64, 64, 3)))
        save_image(tmp_path / f'masks/{index:02}.png', labels)
    steps = ('LoadImageFromFile', 'LoadAnnotations')

    def build(crop='RandomScaleCrop', tile=(64, 64)):
        ratio = dict(ratio_range=(1, 2)) if crop == 'RandomScaleCrop' else {}
        dataset = dict(
            type='CamVidDataset',
            serialize_data=False,
            data_root=str(tmp_path),
            data_prefix=dict(img_path='images', seg_map_path='masks'),
            pipeline=[
                *(dict(type=s) for s in steps),
                dict(type=crop, crop_size=(8, 8), **ratio),
            ],
        )
        sampler = dict(type='ClassUniformSampler', tile=tile)
        config = dict(dataset=dataset, sampler=sampler, batch_size=44, num_workers=0)
        return Runner.build_dataloader(config, seed=0)

    return build


def test_sampler_draws_each_class_equally(build_dataloader):
    # Two draws for each of 11 classes. Nine are absent, which leaves 22 + 2 + 2.
    epoch = list(itertools.islice(build_dataloader().sampler, 26))
    center_counts = Counter(index.center for index in epoch if hasattr(index, 'center'))
    assert center_counts.total() == 4
    assert center_counts[50.5 / 64, 7.5 / 64] == 2
    assert len({index for index in epoch if not hasattr(index, 'center')}) == 22
    assert epoch == list(itertools.islice(build_dataloader().sampler, 26))


def test_sampler_centers_constrain_crop_after_pickling(build_dataloader):
    # A dataloader pickles the indices that it sends to its workers.
    dataloader = build_dataloader()
    indices = pickle.loads(
        pickle.dumps(list(itertools.islice(dataloader.sampler, 572)))
    )
    rare_crop_count = sum(
        RARE_CLASS_ID in dataloader.dataset[i]['gt_seg_map'] for i in indices if i == 5
    )
    assert 44 <= rare_crop_count <= 46


def test_sampler_rejects_oversized_tile_and_other_crops(build_dataloader):
    with pytest.raises(InputError, match='smaller size'):
        build_dataloader(tile=(1024, 1024))
    with pytest.raises(InputError, match='RandomScaleCrop'):
        build_dataloader(crop='RandomCrop')
