import numpy as np
import pytest
from dataset_support import LOAD_PIPELINE, build_dataset, save_array
from mmseg.datasets import LoadAnnotations
from PIL import Image
from support import save_image

from mmseg_ext import InputError
from mmseg_ext.errors import DatasetError, IssueCode

VALUES = np.arange(12).reshape(3, 4)
CLASS_IDS = np.where(VALUES == 11, 255, VALUES)
LOAD_IMAGE = dict(type='mmseg.LoadImageFromFile')


class CustomLoader(LoadAnnotations):
    pass


@pytest.fixture
def root(tmp_path):
    for name in 'ab':
        save_image(tmp_path / f'images/{name}.png', np.zeros((3, 4, 3)))
        save_image(tmp_path / f'masks/{name}.png', VALUES)
    return tmp_path


def build_camvid(root, **options):
    return build_dataset(root, type='CamVidDataset', **options)


def test_dataset_ignores_classes_outside_subset(root):
    dataset = build_camvid(root, metainfo=dict(classes=('road', 'sky')))
    assert dataset[0]['gt_seg_map'].ravel().tolist() == [1, 255, 255, 0] + [255] * 8


@pytest.mark.parametrize('mode', ['L', 'P', 'RGB', 'RGBA', 'LA', 'I;16'])
def test_dataset_reads_labels_in_every_mask_mode(root, mode):
    gray = Image.fromarray(VALUES.astype(np.uint16 if mode == 'I;16' else np.uint8))
    gray.convert(mode).save(root / 'masks/a.png')
    np.testing.assert_array_equal(build_camvid(root)[0]['gt_seg_map'], CLASS_IDS)


@pytest.mark.parametrize(
    ('pixels', 'cause'),
    [
        (np.full((3, 4), 40, np.uint8), 'value 40'),
        (np.full((3, 4), 256, np.uint16), 'value 256'),
        (np.full((3, 4, 3), (1, 2, 3), np.uint8), 'color'),
        (np.zeros((4, 3), np.uint8), '4x3.*3x4'),
    ],
)
def test_loading_names_invalid_mask(root, pixels, cause):
    save_array(root / 'masks/a.png', pixels)
    with pytest.raises(InputError, match=rf'masks/a\.png.*{cause}'):
        build_camvid(root)[0]


@pytest.mark.parametrize('byte_count', [0, 45])
@pytest.mark.parametrize('name', ['images/a.png', 'masks/a.png'])
def test_loading_names_truncated_file(root, name, byte_count):
    (root / name).write_bytes((root / name).read_bytes()[:byte_count])
    with pytest.raises(InputError, match=f'Cannot read .*{name}'):
        build_camvid(root)[0]


def test_dataset_raises_discovery_issues_unless_given_an_index(root):
    (root / 'masks/b.png').unlink()
    with pytest.raises(DatasetError) as error:
        build_camvid(root)
    assert [issue.code for issue in error.value.issues] == [IssueCode.MISSING_MASK]
    index = build_camvid(root, lazy_init=True).discover_samples()
    assert len(build_camvid(root, sample_index=index)) == 1


@pytest.mark.parametrize(
    'mask_loader',
    [
        dict(type='mmseg.LoadAnnotations'),
        dict(type=LoadAnnotations),
        LoadAnnotations(),
        dict(type='RandomApply', prob=1, transforms=dict(type='LoadAnnotations')),
    ],
)
def test_class_ids_apply_to_every_loader_spelling(root, mask_loader):
    save_image(root / 'masks/a.png', VALUES % 2 * 255)
    pipeline = [LOAD_IMAGE, mask_loader]
    dataset = build_dataset(root, class_ids={0: 0, 255: 1}, pipeline=pipeline)
    np.testing.assert_array_equal(dataset[0]['gt_seg_map'], VALUES % 2)


@pytest.mark.parametrize(
    ('options', 'pattern'),
    [
        (dict(metainfo=None), 'no classes'),
        (dict(image_max_value=65536), 'image_max_value.*got 65536'),
        (dict(class_ids={0: 0, 1: 2}), r'class_ids\[1\] must be in \[0, 1\].*got 2'),
        (dict(class_ids={0: 0, '#ff0000': 1}), 'keys of class_ids'),
        (dict(class_ids={0: 0}, reduce_zero_label=True), 'reduce_zero_label'),
        (
            dict(pipeline=[dict(LOAD_PIPELINE[1], reduce_zero_label=True)]),
            'not on Load',
        ),
        (dict(class_ids={0: 0}, pipeline=[dict(type=CustomLoader)]), 'CustomLoader'),
    ],
)
def test_dataset_rejects_invalid_options(root, options, pattern):
    with pytest.raises(InputError, match=pattern):
        build_dataset(root, **options)
