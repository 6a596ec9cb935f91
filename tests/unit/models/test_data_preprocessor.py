import copy

import torch
from mmseg.models import SegDataPreProcessor
from support import create_random_batch

from mmseg_ext.models import BatchSegDataPreProcessor


def test_preprocessor_matches_upstream_when_sizes_differ():
    settings = dict(mean=[10, 20, 30], std=[1, 2, 3], bgr_to_rgb=True, size_divisor=8)
    small, large = (
        create_random_batch((9, 20), 3, 1),
        create_random_batch((24, 13), 3, 1),
    )
    batch = {key: small[key] + large[key] for key in small}
    actual = BatchSegDataPreProcessor(**settings)(copy.deepcopy(batch), training=True)
    expected = SegDataPreProcessor(**settings)(batch, training=True)
    torch.testing.assert_close(actual['inputs'], expected['inputs'])
    for a, b in zip(actual['data_samples'], expected['data_samples'], strict=True):
        assert torch.equal(a.gt_sem_seg.data, b.gt_sem_seg.data)
        assert a.metainfo == b.metainfo


def test_preprocessor_augments_only_in_training():
    jitter = dict(type='BatchColorJitter', brightness=0.3)
    preprocessor = BatchSegDataPreProcessor([jitter], size_divisor=1)
    batch = create_random_batch((4, 4), 3, batch_size=200)
    batch['inputs'] = [torch.full_like(image, 100) for image in batch['inputs']]
    assert (preprocessor(batch)['inputs'] == 100).all()
    intensities = preprocessor(batch, training=True)['inputs'].flatten(1)
    assert (intensities == intensities[:, :1]).all()
    assert 70 <= intensities.min() < 73
    assert 127 < intensities.max() <= 130
