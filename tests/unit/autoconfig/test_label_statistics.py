"""No detail of a mask's encoding creates or merges a class."""

import io

import cv2
import numpy as np
import pytest
import tifffile
from mmseg.registry import DATASETS
from PIL import ExifTags, Image
from project_support import SAMPLE_COUNT

from mmseg_ext import InputError
from mmseg_ext.autoconfig.dataset_scan import scan_dataset
from mmseg_ext.autoconfig.label_mapping import choose_labels

COLORS = np.array([[0, 0, 0], [200, 0, 0], [0, 90, 200]], np.uint8)


def create_mask(index, class_count):
    mask = np.zeros((64, 80), np.uint8)
    for class_id in range(1, class_count):
        cv2.circle(mask, (38 * class_id - 18, 18 + 5 * index), 14, class_id, -1)
    return mask


def encode_jpeg(pixels, quality=75):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, 'JPEG', quality=quality)
    return Image.open(buffer)


def create_palette_image(indices, colors):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(colors.tobytes())
    return image


def add_alpha(pixels, alpha):
    return Image.fromarray(np.dstack([pixels, alpha]).astype(np.uint8))


def reorder_palette(mask, index):
    order = np.roll(np.arange(3), index)
    return create_palette_image(np.argsort(order)[mask], COLORS[order])


def hide_noise(mask, index):
    noise = np.random.default_rng(index).integers(256, size=(*mask.shape, 3))
    pixels = np.where(mask[..., None], COLORS[mask], noise)
    return add_alpha(pixels, (mask > 0) * 255)


@pytest.fixture
def write_dataset(options):
    """Replace the masks by `encode(mask, index)`, and return their class ids."""

    def write_masks(encode, class_count, suffix='.png', **save_options):
        masks = [create_mask(index, class_count) for index in range(SAMPLE_COUNT)]
        for index, mask in enumerate(masks):
            generator = np.random.default_rng(index)
            image = generator.integers(256, size=(*mask.shape, 3), dtype=np.uint8)
            Image.fromarray(image).save(options.images / f'{index}.png')
            (options.masks / f'{index}.png').unlink()
            encoded, path = encode(mask, index), options.masks / f'{index}{suffix}'
            if isinstance(encoded, Image.Image):
                encoded.save(path, **save_options)
            elif suffix == '.tif':
                tifffile.imwrite(path, encoded, **save_options)
            else:
                cv2.imwrite(str(path), encoded)
        return masks

    return write_masks


def scan_labels(options):
    return choose_labels(scan_dataset(options).label_statistics, options)


def load_masks(options, class_ids):
    """Return the masks as training reads them with `class_ids`."""
    config = dict(
        type='FolderDataset',
        data_prefix=dict(img_path=str(options.images), seg_map_path=str(options.masks)),
        img_suffix='.png',
        seg_map_suffix=('.png', '.jpg', '.tif'),
        metainfo=dict(classes=[f'class{i}' for i in set(class_ids.values())]),
        class_ids=class_ids,
        pipeline=[dict(type='LoadImageFromFile'), dict(type='LoadAnnotations')],
    )
    dataset = DATASETS.build(config)
    return np.stack([dataset[index]['gt_seg_map'] for index in range(len(dataset))])


def assert_same_partition(options, expected):
    labels = scan_labels(options)
    actual = load_masks(options, labels.class_ids)
    class_count = len(labels.metadata.classes)
    pairs = np.unique(np.stack([actual.ravel(), np.ravel(expected)]), axis=1)
    assert pairs.shape[1] == class_count == len(np.unique(actual))
    assert class_count == len(np.unique(expected))
    assert not actual[np.equal(expected, 0)].any()


ENCODINGS = {
    'reordered palettes': (3, reorder_palette),
    'duplicate palette entry': (
        3,
        lambda m, i: create_palette_image(m + (m == 2) * (i % 2), COLORS[[0, 1, 2, 2]]),
    ),
    'black palette': (3, lambda m, i: create_palette_image(m, 0 * COLORS)),
    'palette and class ids': (
        3,
        lambda m, i: create_palette_image(m, COLORS) if i % 2 else Image.fromarray(m),
    ),
    'palette and gray': (
        2,
        lambda m, i: (
            create_palette_image(m, np.uint8([[0] * 3, [255] * 3]))
            if i % 2
            else Image.fromarray(m * 255)
        ),
    ),
    '1-bit and gray': (2, lambda m, i: Image.fromarray(m > 0 if i % 2 else m * 128)),
    'alpha only': (2, lambda m, i: add_alpha(0 * COLORS[m], m * 255)),
    'white with alpha': (2, lambda m, i: add_alpha(0 * m + 255, m * 255)),
    'black class on transparency': (
        3,
        lambda m, i: add_alpha(COLORS[m // 2], (m > 0) * 255),
    ),
    'noise under transparency': (3, hide_noise),
    'transparent white and opaque black': (
        3,
        lambda m, i: (
            add_alpha(np.where(m[..., None], COLORS[m], 255), (m > 0) * 255)
            if i % 2
            else Image.fromarray(COLORS[m])
        ),
    ),
    'unrelated alpha': (3, lambda m, i: add_alpha(m, np.indices(m.shape)[1] % 3 * 99)),
    'transparent foreground': (3, lambda m, i: add_alpha(m, (m == 0) * 255)),
    'zero alpha': (3, lambda m, i: add_alpha(COLORS[m], 0 * m)),
    '16-bit RGB ids': (3, lambda m, i: np.dstack([m] * 3).astype(np.uint16)),
    '16-bit colors': (3, lambda m, i: COLORS[m] * np.uint16(257)),
}


@pytest.mark.parametrize('encoding', ENCODINGS)
def test_encoding_preserves_classes(options, write_dataset, encoding):
    class_count, encode = ENCODINGS[encoding]
    expected = write_dataset(encode, class_count)
    assert_same_partition(options, expected)


def test_reordered_palettes_use_colors_as_labels(options, write_dataset):
    write_dataset(reorder_palette, 3)
    assert scan_labels(options).class_ids == {'#000000': 0, '#005ac8': 1, '#c80000': 2}


@pytest.mark.parametrize(
    ('encode', 'save_options'),
    [
        (lambda m, i: m.astype(np.int64), dict(compression='zstd')),
        (lambda m, i: m.astype(np.uint16), dict(byteorder='>', tile=(16, 16))),
        (lambda m, i: m.astype(np.float64), {}),
        (lambda m, i: add_alpha(COLORS[m], 0 * m + 99), {}),
        (reorder_palette, {}),
        (
            lambda m, i: np.moveaxis(COLORS[m], 2, 0) * np.uint16(257),
            dict(photometric='rgb', planarconfig='separate'),
        ),
    ],
)
def test_tiff_mask_preserves_classes(options, write_dataset, encode, save_options):
    expected = write_dataset(encode, 3, '.tif', **save_options)
    assert_same_partition(options, expected)


@pytest.mark.parametrize('suffix', ['.png', '.tif'])
def test_mask_orientation_tag_is_applied(options, write_dataset, suffix):
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = 3
    expected = write_dataset(
        lambda m, i: Image.fromarray(m[::-1, ::-1]), 3, suffix, exif=tags
    )
    assert_same_partition(options, expected)


@pytest.mark.parametrize(
    ('foreground', 'suffix', 'quality', 'threshold'),
    [
        (255, '.jpg', 95, 128),
        (255, '.jpg', 40, 128),
        (255, '.png', 100, 128),
        (255, '.png', 75, 128),
        ((255, 255, 255), '.jpg', 75, 128),
        ((255, 0, 0), '.jpg', 90, 38),
        (128, '.png', 90, 64),
    ],
)
def test_binary_jpeg_masks_are_thresholded(
    options, write_dataset, foreground, suffix, quality, threshold
):
    def encode(mask, index):
        pixels = np.multiply.outer(mask, np.uint8(foreground))
        if suffix == '.png':
            return encode_jpeg(pixels, quality)
        return Image.fromarray(pixels)

    expected = write_dataset(encode, 2, suffix, quality=quality)
    class_ids = scan_labels(options).class_ids
    assert class_ids == {f'<{threshold}': 0, f'>={threshold}': 1}
    assert (load_masks(options, class_ids) != expected).mean() < 1e-3


@pytest.mark.parametrize('suffix', ['.jpg', '.png'])
@pytest.mark.parametrize('levels', [(0, 128, 255), (0, 200, 255), (0, 1, 255)])
def test_multiclass_jpeg_masks_are_rejected(options, write_dataset, levels, suffix):
    write_dataset(lambda m, i: encode_jpeg(np.uint8(levels)[m], 95), 3, suffix)
    expected = 'lossless' if suffix == '.jpg' else '--ignore others'
    with pytest.raises(InputError, match=expected):
        scan_labels(options)


def test_jpeg_masks_mixed_with_class_ids_are_rejected(options, write_dataset):
    write_dataset(lambda m, i: Image.fromarray(m * 255), 2, '.jpg')
    (options.masks / '0.jpg').unlink()
    Image.fromarray(create_mask(0, 2)).save(options.masks / '0.png')
    with pytest.raises(InputError, match=r'0\.png'):
        scan_labels(options)


@pytest.mark.parametrize('mode', ['L', 'RGB', 'P'])
def test_class_ids_mixed_with_colors_are_rejected(options, write_dataset, mode):
    write_dataset(
        lambda m, i: (
            Image.fromarray(m).convert(mode) if i else Image.fromarray(COLORS[m])
        ),
        3,
    )
    with pytest.raises(InputError, match=r'masks/1\.png.*masks/0\.png'):
        scan_labels(options)


def test_existing_mapping_ignores_alpha(options, write_dataset):
    expected = write_dataset(lambda m, i: add_alpha(m, 0 * m + 255 * (i % 2)), 2)
    actual = load_masks(options, {0: 0, 1: 1})
    np.testing.assert_array_equal(actual, expected)


def test_mapping_rejects_inconsistent_threshold_keys(options):
    with pytest.raises(InputError, match='<100'):
        load_masks(options, {'<100': 0, '>=128': 1})
