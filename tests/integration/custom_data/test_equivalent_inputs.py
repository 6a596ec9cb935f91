"""After `init`, every encoding and naming of a dataset gives the same samples."""

import numpy as np
import pytest
import torch
from dataset_support import LOAD_PIPELINE, create_orientation_tags, save_array
from mmengine.config import Config
from mmseg.registry import DATASETS
from PIL import Image
from project_support import IMAGE_SIZE
from support import read_image, save_image

from mmseg_ext import Predictor

COLORS = np.array([[0, 0, 90], [200, 30, 0]], np.uint8)


def create_palette_image(mask):
    image = Image.fromarray(mask)
    image.putpalette(COLORS.tobytes())
    return image


MASK_ENCODERS = {
    '0 and 255': lambda mask: Image.fromarray(mask * 255),
    'gray RGB': lambda mask: Image.fromarray(mask).convert('RGB'),
    'gray RGBA': lambda mask: Image.fromarray(mask * 255).convert('RGBA'),
    'colors': lambda mask: Image.fromarray(COLORS[mask]),
    'palette': create_palette_image,
    '1-bit': lambda mask: Image.fromarray(mask.astype(bool)),
    '16-bit': lambda mask: Image.fromarray(mask.astype(np.uint16)),
    '0 and 65535': lambda mask: Image.fromarray(mask * np.uint16(65535)),
}


def load_val_samples(project):
    config = Config.fromfile(project.config).val_dataloader.dataset
    dataset = DATASETS.build(dict(config, pipeline=LOAD_PIPELINE, serialize_data=False))
    samples = map(dataset.__getitem__, range(len(dataset)))
    return [(sample['img'], sample['gt_seg_map']) for sample in samples]


def run_init(project, *flags):
    project.init('--classes', 'ground', 'box', '--val-share', '0.34', *flags)


def convert_to_16_bit(project, gain):
    project.rewrite_files(
        project.images, lambda rgb: Image.fromarray(rgb[..., 0] * np.uint16(gain))
    )


@pytest.fixture
def val_list_flags(baseline_project):
    """The baseline's split. Otherwise `init` derives one from the pixel digests."""
    return '--val-list', baseline_project.root / 'custom_val.txt'


def assert_checkpoint_is_finite(project):
    checkpoint = torch.load(project.work_directory / 'iter_2.pth', weights_only=False)
    assert all(tensor.isfinite().all() for tensor in checkpoint['state_dict'].values())


@pytest.fixture(scope='module')
def assert_equals_baseline(baseline_project):
    expected = load_val_samples(baseline_project)

    def compare_samples(project, *flags):
        run_init(project, *flags)
        np.testing.assert_equal(load_val_samples(project), expected)

    return compare_samples


@pytest.mark.parametrize(
    'encodings',
    [*zip(MASK_ENCODERS), ('0 and 255', '1-bit'), ('colors', 'palette')],
    ids=' with '.join,
)
def test_mask_encodings_give_equal_samples(
    dataset_copy, assert_equals_baseline, encodings
):
    for index, path in enumerate(sorted(dataset_copy.masks.iterdir())):
        MASK_ENCODERS[encodings[index % len(encodings)]](read_image(path)).save(path)
    assert_equals_baseline(dataset_copy)


@pytest.mark.parametrize(
    ('mode', 'suffix'), [('L', '.png'), ('RGBA', '.PNG'), ('CMYK', '.tif')]
)
def test_image_modes_give_equal_samples(
    dataset_copy, assert_equals_baseline, mode, suffix
):
    dataset_copy.rewrite_files(
        dataset_copy.images, lambda rgb: Image.fromarray(rgb).convert(mode), suffix
    )
    assert_equals_baseline(dataset_copy)


@pytest.mark.parametrize('gain', [257, 64, 16])
def test_16_bit_range_applies_to_training_and_prediction(
    dataset_copy, assert_equals_baseline, val_list_flags, gain
):
    expected = read_image(dataset_copy.images / '0.png')
    convert_to_16_bit(dataset_copy, gain)
    assert_equals_baseline(dataset_copy, *val_list_flags)
    dataset_copy.train()
    predictor = Predictor(dataset_copy.work_directory / 'iter_2.pth')
    actual = predictor(dataset_copy.images / '0.png').image
    np.testing.assert_array_equal(actual, expected)


def test_hot_pixel_does_not_change_range(
    dataset_copy, baseline_project, assert_equals_baseline, val_list_flags
):
    convert_to_16_bit(dataset_copy, 16)
    path = dataset_copy.images / f'{baseline_project.read_split_list("train")[0]}.png'
    pixels = read_image(path)
    pixels[3, 3] = 65535
    save_array(path, pixels)
    assert_equals_baseline(dataset_copy, *val_list_flags)
    dataset_copy.train()


def test_rotated_jpeg_aligns_with_upright_mask(dataset_copy):
    dataset_copy.rewrite_files(
        dataset_copy.images,
        lambda rgb: Image.fromarray(np.rot90(rgb)),
        '.jpg',
        exif=create_orientation_tags(6),
    )
    run_init(dataset_copy)
    actual = load_val_samples(dataset_copy)
    for path in dataset_copy.images.iterdir():
        save_array(path, np.rot90(read_image(path), -1), format='PNG')
    np.testing.assert_equal(actual, load_val_samples(dataset_copy))


@pytest.mark.parametrize(
    'templates',
    [
        ('{}.png', '{}_label.PNG'),
        ('{}_image.png', '{}_mask.png'),
        ('img{}.png', 'gt{}.png'),
        ('día {} 路.png', 'día {} 路.png'),
        ('town/{}.png', 'town/{}-seg.png'),
    ],
)
def test_file_names_give_equal_samples(dataset_copy, assert_equals_baseline, templates):
    directories = dataset_copy.images, dataset_copy.masks
    for directory, template in zip(directories, templates, strict=True):
        for path in list(directory.iterdir()):
            (directory / template).parent.mkdir(exist_ok=True)
            path.rename(directory / template.format(path.stem))
    assert_equals_baseline(dataset_copy)


def test_mixed_suffixes_and_hidden_files_give_equal_samples(
    dataset_copy, assert_equals_baseline
):
    images = dataset_copy.images
    for index, suffix in enumerate(['.JPG', '.jpeg', '.jpg']):
        (images / f'{index}.png').rename(images / f'{index}{suffix}')
    (images / '._0.jpg').write_bytes(b'metadata')
    save_image(images / '.ipynb_checkpoints/9.png', np.zeros((4, 4)))
    assert_equals_baseline(dataset_copy)


@pytest.mark.parametrize('flags', [(), ('--mask-suffix', '_mask')])
def test_single_directory_gives_equal_samples(
    dataset_copy, assert_equals_baseline, flags
):
    for path in list(dataset_copy.masks.iterdir()):
        path.rename(dataset_copy.images / f'{path.stem}_mask.png')
    dataset_copy.masks = dataset_copy.images
    assert_equals_baseline(dataset_copy, *flags)


def test_upstream_dataset_class_uses_plugin_readers(project, baseline_run):
    project.rewrite_files(project.masks, MASK_ENCODERS['gray RGB'])
    val_list = '\ufeff' + '\n\n'.join(baseline_run.val_names)
    (project.root / 'custom_val.txt').write_text(val_list)
    text = project.config.read_text().replace('FolderDataset', 'BaseSegDataset')
    project.config.write_text(text.replace('class_ids={0: 0, 1: 1},', ''))
    matrix = project.compute_confusion_matrix(baseline_run.checkpoint)
    assert matrix == baseline_run.confusion_matrix
    project.rewrite_files(project.masks, MASK_ENCODERS['0 and 255'])
    assert 'one class' in project.train(code=1).err


def test_training_stays_finite_when_one_mask_is_all_ignored(dataset_copy):
    save_image(dataset_copy.masks / '0.png', np.full(IMAGE_SIZE, 255))
    dataset_copy.init('--ignore', '255')
    (dataset_copy.root / 'custom_train.txt').write_text('0\n1')
    (dataset_copy.root / 'custom_val.txt').write_text('2')
    dataset_copy.train()
    assert_checkpoint_is_finite(dataset_copy)


def test_unet_accepts_size_that_its_stride_does_not_divide(project):
    with project.config.open('a') as file:
        file.write(
            "model = dict(backbone=dict(_delete_=True, type='UNet', base_channels=4),"
            "decode_head=dict(_delete_=True, type='FCNHead', in_channels=4, channels=4,"
            'num_classes=2), data_preprocessor=dict(size_divisor=16))'
        )
    project.train()
    checkpoint = project.work_directory / 'iter_2.pth'
    project.run('test', checkpoint, '--out', project.root / 'out')
    shapes = {read_image(path).shape for path in project.root.glob('out/*')}
    assert shapes == {IMAGE_SIZE}


@pytest.mark.parametrize(('encoding', 'mode'), [('colors', 'RGB'), ('palette', 'P')])
def test_predictions_use_encoding_of_dataset(
    dataset_copy, baseline_run, encoding, mode
):
    dataset_copy.rewrite_files(dataset_copy.masks, MASK_ENCODERS[encoding])
    run_init(dataset_copy)
    matrix = dataset_copy.compute_confusion_matrix(
        baseline_run.checkpoint, '--out', dataset_copy.root / 'out'
    )
    assert matrix == baseline_run.confusion_matrix
    with Image.open(next(dataset_copy.root.glob('out/*'))) as mask:
        assert mask.mode == mode
        pixels = np.asarray(mask.convert('RGB')).reshape(-1, 3)
    np.testing.assert_array_equal(np.unique(pixels, axis=0), COLORS)
