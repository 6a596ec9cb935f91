import pickle

import numpy as np
import pytest
from dataset_support import LOAD_PIPELINE, build_dataset, create_dataset_config
from mmseg.datasets import CityscapesDataset
from support import save_image

from mmseg_ext.datasets import CheckedSegDataset
from mmseg_ext.datasets.upstream_adapter import find_checked_class


def create_upstream_config(**options):
    return create_dataset_config('data', type='CityscapesDataset') | options


def test_adapted_dataset_keeps_class_and_defaults_after_pickling(tmp_path):
    save_image(tmp_path / 'images/a_leftImg8bit.png', np.zeros((2, 2, 3)))
    save_image(tmp_path / 'masks/a_gtFine_labelTrainIds.png', np.ones((2, 2, 3)))
    dataset = build_dataset(tmp_path, type=find_checked_class(create_upstream_config()))
    restored = pickle.loads(pickle.dumps(dataset))
    assert isinstance(restored, CityscapesDataset)
    assert isinstance(restored, CheckedSegDataset)
    assert restored[0]['gt_seg_map'].tolist() == [[1, 1], [1, 1]]


@pytest.mark.parametrize(
    'options',
    [
        dict(type='Unregistered'),
        dict(type='NYUDataset'),
        dict(data_root='s3://bucket'),
        dict(data_prefix=dict(img_path='s3://bucket/images')),
        dict(backend_args=dict(backend='petrel')),
        dict(pipeline=[LOAD_PIPELINE[0], dict(type='LoadDepthAnnotation')]),
        dict(pipeline=[dict(type='LoadImageFromNDArray', note='LoadImageFromFile')]),
    ],
)
def test_dataset_is_not_adapted_when_listing_or_loading_is_custom(options):
    assert find_checked_class(create_upstream_config(**options)) is None
