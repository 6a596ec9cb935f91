import math

import numpy as np
import pytest
from mmseg.registry import DATASETS
from support import save_image

from mmseg_ext import InputError
from mmseg_ext.analysis import compute_height_entropy

BANDS = np.repeat([0, 1, 2], 4)[:, None].repeat(18, axis=1)


def analyze_masks(root, *masks, **options):
    for index, mask in enumerate(masks):
        save_image(root / f'images/{index}.png', mask)
        save_image(root / f'masks/{index}.png', mask)
    dataset = dict(
        type='FolderDataset',
        data_root=str(root),
        data_prefix=dict(img_path='images', seg_map_path='masks'),
        img_suffix='.png',
        metainfo=dict(classes=['a', 'b', 'c']),
    )
    return compute_height_entropy(DATASETS.build(dataset), **options)


@pytest.mark.parametrize(
    ('mask', 'informative_axis', 'control_axis'),
    [(BANDS, 'by_height', 'by_width'), (BANDS.T, 'by_width', 'by_height')],
)
def test_height_entropy_detects_bands_along_one_axis(
    mask, informative_axis, control_axis, tmp_path
):
    report = analyze_masks(tmp_path, mask, mask.repeat(5, axis=0))
    assert report['entropy'] == pytest.approx(math.log(3))
    assert report[informative_axis]['shares'] == np.eye(3).tolist()
    assert report[informative_axis]['entropies'] == [0, 0, 0]
    assert report[informative_axis]['information'] == pytest.approx(math.log(3))
    assert report[control_axis]['mean_entropy'] == pytest.approx(math.log(3))
    assert report[control_axis]['information'] == pytest.approx(0)
    assert report['height_is_telling'] == (informative_axis == 'by_height')


def test_height_entropy_excludes_ignored_pixels(tmp_path):
    report = analyze_masks(tmp_path, np.where(BANDS == 1, 255, BANDS), region_count=2)
    assert report['shares'] == [0.5, 0, 0.5]
    assert report['by_height']['information'] == pytest.approx(math.log(2))


def test_height_entropy_rejects_unlabeled_dataset(tmp_path):
    with pytest.raises(InputError, match='no labeled pixels'):
        analyze_masks(tmp_path, np.full((6, 6), 255))
