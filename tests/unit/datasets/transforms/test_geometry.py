import math
import pickle

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from mmcv.transforms import Compose, RandomFlip, RandomResize
from mmseg.datasets import RandomCrop
from scipy.stats import wasserstein_distance

from mmseg_ext.datasets import RandomScaleCrop
from mmseg_ext.datasets.transforms.geometry import CenteredIndex

lengths = st.integers(1, 120)


def create_coordinate_sample(height, width):
    """Return an image of pixel coordinates, and one mask for each coordinate."""
    rows, columns = np.indices((height, width))
    return dict(
        img=np.dstack([rows, columns, rows]).astype(np.float32),
        rows=rows.astype(np.uint8),
        columns=columns.astype(np.uint8),
        seg_fields=['rows', 'columns'],
    )


@given(lengths, lengths, lengths, lengths, st.floats(0.3, 3))
def test_crop_keeps_masks_aligned(height, width, crop_height, crop_width, ratio):
    transform = RandomScaleCrop((crop_height, crop_width), (ratio, ratio))
    result = transform(create_coordinate_sample(height, width))
    assert (
        result['img'].shape[:2]
        == result['img_shape']
        == (
            min(crop_height, math.ceil(height * ratio)),
            min(crop_width, math.ceil(width * ratio)),
        )
    )
    assert np.abs(result['img'][..., 0] - result['rows']).max() <= 0.51
    assert np.abs(result['img'][..., 1] - result['columns']).max() <= 0.51


def test_crop_covers_scale_position_and_flip_ranges():
    transform = RandomScaleCrop((40, 40), (0.5, 2))
    crops = [
        transform(create_coordinate_sample(100, 100))['columns'][0] for _ in range(400)
    ]
    ratios = [40 / (np.ptp(crop) + 1) for crop in crops]
    assert min(ratios) < 0.55
    assert max(ratios) > 1.9
    assert abs(np.mean(ratios) - 1.25) < 0.07
    assert np.min(crops) == 0
    assert np.max(crops) == 99
    assert 0.4 < np.mean([crop[0] > crop[-1] for crop in crops]) < 0.6


@given(st.floats(0, 0.999), st.floats(0, 0.999), st.floats(0.5, 2))
def test_crop_contains_requested_center(y, x, ratio):
    index = pickle.loads(pickle.dumps(CenteredIndex(3, (y, x))))
    result = RandomScaleCrop((20, 20), (ratio, ratio))(
        dict(create_coordinate_sample(100, 120), sample_idx=index)
    )
    for key, center in (('rows', int(y * 100)), ('columns', int(x * 120))):
        assert int(result[key].min()) - 1 <= center <= int(result[key].max()) + 1


def test_cat_max_ratio_prefers_mixed_crops():
    def measure_mixed_fraction(**options):
        transform = RandomScaleCrop((20, 20), (1, 1), **options)
        labels = (np.indices((20, 80))[1] > 40).astype(np.uint8)
        sample = dict(
            img=np.zeros((20, 80, 3)), gt_seg_map=labels, seg_fields=['gt_seg_map']
        )
        return np.mean(
            [
                0.25 < transform(dict(sample))['gt_seg_map'].mean() < 0.75
                for _ in range(200)
            ]
        )

    assert (
        measure_mixed_fraction()
        < 0.3
        < 0.7
        < measure_mixed_fraction(cat_max_ratio=0.75)
    )


def test_scale_limits_short_edge():
    result = RandomScaleCrop((999, 999), (1, 1), scale=(400, 100))(
        create_coordinate_sample(50, 80)
    )
    assert result['img_shape'] == (100, 160)


def test_crop_matches_upstream_distribution():
    upstream = Compose(
        [
            RandomResize(
                scale=(120, 90),
                ratio_range=(0.5, 2),
                resize_type='mmseg.Resize',
                keep_ratio=True,
            ),
            RandomCrop((60, 80)),
            RandomFlip(prob=0.5),
        ]
    )

    def sample_corners(transform):
        crops = (
            transform(create_coordinate_sample(90, 120))['img'] for _ in range(1500)
        )
        return np.array([[*c[0, 0, :2], *c[-1, -1, :2], *c.shape[:2]] for c in crops])

    for actual, expected in zip(
        sample_corners(RandomScaleCrop((60, 80))).T,
        sample_corners(upstream).T,
        strict=True,
    ):
        assert wasserstein_distance(actual, expected) < 0.1 * expected.std() + 0.5


def test_rotation_gives_eight_orientations_with_aligned_masks():
    mask = np.arange(36, dtype=np.uint8).reshape(6, 6)
    transform = RandomScaleCrop((6, 6), ratio_range=(1, 1), any_way_up=True)
    sample = dict(img=np.dstack([mask] * 3), gt_seg_map=mask, seg_fields=['gt_seg_map'])
    results = [transform(dict(sample)) for _ in range(80)]
    assert all((r['img'][..., 0] == r['gt_seg_map']).all() for r in results)
    assert len({r['gt_seg_map'].tobytes() for r in results}) == 8
