import numpy as np
import pytest
from dataset_support import build_dataset
from support import read_image, save_image
from torchvision.datasets import Cityscapes

from mmseg_ext.datasets.validation.class_statistics import count_class_pixels

BDD100K_PREFIXES = 'images/10k/val', 'labels/sem_seg/masks/val'


def test_camvid_ignores_void(tmp_path):
    save_image(tmp_path / 'images/a.png', np.zeros((1, 12, 3)))
    save_image(tmp_path / 'masks/a.png', np.arange(12)[None])
    dataset = build_dataset(tmp_path, type='CamVidDataset')
    assert dataset[0]['gt_seg_map'].ravel().tolist() == [*range(11), 255]
    assert count_class_pixels(dataset).tolist() == [1] * 11


@pytest.mark.parametrize('has_archive_directories', [False, True])
def test_cityscapes_maps_label_ids_to_train_ids(tmp_path, has_archive_directories):
    for package, name, pixels in [
        ('leftImg8bit', 'x_leftImg8bit.png', np.zeros((1, 34, 3))),
        ('gtFine', 'x_gtFine_labelIds.png', np.arange(34)[None]),
        ('gtFine', 'x_gtFine_color.png', np.zeros((1, 34, 3))),
    ]:
        archive = f'{package}_trainvaltest' if has_archive_directories else ''
        save_image(tmp_path / archive / package / 'val/city' / name, pixels)
    dataset = build_dataset(
        tmp_path, 'leftImg8bit/val', 'gtFine/val', type='RawCityscapesDataset'
    )
    expected = [label.train_id for label in Cityscapes.classes if label.id >= 0]
    assert dataset[0]['gt_seg_map'].ravel().tolist() == expected


@pytest.mark.parametrize(
    ('images', 'masks'),
    [
        ('10k', 'labels'),
        ('bdd100k_images_10k/10k', 'bdd100k_seg_maps/labels'),
        ('bdd100k_seg/bdd100k/seg/images', 'bdd100k_seg/bdd100k/seg/labels'),
        ('seg/images', 'seg/labels'),
        ('images', 'labels'),
    ],
)
def test_bdd100k_reads_each_release_layout(tmp_path, images, masks):
    mask = np.array([[0, 255], [255, 0]])
    save_image(tmp_path / images / 'val/a-b.jpg', np.zeros((2, 2, 3)))
    save_image(tmp_path / masks / 'val/a-b_train_id.png', mask)
    if 'seg/' in images:
        save_image(tmp_path / 'images/10k/val/other.jpg', np.zeros((2, 2, 3)))
    dataset = build_dataset(tmp_path, *BDD100K_PREFIXES, type='RawBDD100KDataset')
    assert len(dataset) == 1
    np.testing.assert_array_equal(dataset[0]['gt_seg_map'], mask)


@pytest.mark.real_data
def test_bdd100k_reads_real_colormaps(test_data):
    root = test_data / 'data/bdd100k'
    sample = build_dataset(root, *BDD100K_PREFIXES, type='RawBDD100KDataset')[0]
    assert 'colormaps' in sample['seg_map_path']
    expected = read_image(sample['seg_map_path'])
    np.testing.assert_array_equal(sample['gt_seg_map'], expected)


@pytest.mark.real_data
@pytest.mark.parametrize(('split', 'sample_count'), [('train', 367), ('val', 101)])
def test_camvid_lists_real_splits(test_data, split, sample_count):
    root = test_data / 'data/camvid'
    dataset = build_dataset(root, split, f'{split}annot', type='CamVidDataset')
    assert len(dataset) == sample_count
