"""Every supported image encoding decodes to the pixels of an 8-bit PNG."""

import os

import numpy as np
import pytest
import tifffile
from mmseg.registry import DATASETS
from PIL import ExifTags, Image, ImageOps

from mmseg_ext import InputError
from mmseg_ext.io.image_sources import read_rgb

RGB = np.random.default_rng(0).integers(256, size=(48, 64, 3), dtype=np.uint8)
RGBA = np.dstack([RGB, RGB[..., 0] // 2])
GRAY = RGB[..., 0]
GRAY_AS_RGB = np.dstack([GRAY] * 3)
# Asymmetric and smooth, so that lossy codecs preserve it.
GRADIENT = np.dstack([*np.mgrid[:48, :64] * 3, np.full((48, 64), 90)]).astype(np.uint8)
PALETTE = np.random.default_rng(1).integers(256, size=(256, 3), dtype=np.uint8)


def load_images(directory, **options):
    dataset = DATASETS.build(
        dict(
            type='FolderDataset',
            data_prefix=dict(img_path=str(directory)),
            metainfo=dict(classes=('a', 'b')),
            require_masks=False,
            serialize_data=False,
            pipeline=[dict(type='LoadImageFromFile')],
            **options,
        )
    )
    return [dataset[index]['img'][..., ::-1] for index in range(len(dataset))]


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    assert np.abs(actual.astype(int) - expected).mean() < 3


RGB_TIFFS = {
    'alpha': (RGBA, dict(extrasamples=['unassalpha'])),
    'associated alpha': (RGBA, dict(extrasamples=['assocalpha'])),
    'four bands': (RGBA, dict(photometric='minisblack', planarconfig='contig')),
    'planar 16-bit': (
        np.moveaxis(RGBA, 2, 0) * np.uint16(257),
        dict(planarconfig='separate'),
    ),
    'big-endian BigTIFF': (RGB * np.uint16(257), dict(byteorder='>', bigtiff=True)),
    'tiled Zstandard': (RGB, dict(compression='zstd', tile=(16, 16))),
    'LZW predictor': (RGB, dict(compression='lzw', predictor=True)),
    'LERC': (RGB, dict(compression='lerc')),
    'CMYK': (np.dstack([255 - RGB, 0 * GRAY]), dict(photometric='separated')),
    'ImageJ channels': (
        np.moveaxis(RGB, 2, 0),
        dict(imagej=True, photometric='minisblack', metadata=dict(axes='CYX')),
    ),
}
GRAY_TIFFS = {
    'white is zero': (255 - GRAY, dict(photometric='miniswhite')),
    'alpha': (RGBA[..., [0, 3]], dict(extrasamples=['unassalpha'])),
    'packed 12-bit': (GRAY * np.uint16(16), dict(bitspersample=12)),
    '14-bit': (GRAY * np.uint16(64), {}),
    'signed': (GRAY * np.int16(64), {}),
    '32-bit': (GRAY * np.uint32(257), {}),
}


@pytest.mark.parametrize('layout', RGB_TIFFS)
def test_rgb_tiff_decodes_to_stored_values(tmp_path, layout):
    pixels, options = RGB_TIFFS[layout]
    tifffile.imwrite(tmp_path / 'a.tif', pixels, **dict(photometric='rgb') | options)
    np.testing.assert_array_equal(load_images(tmp_path), [RGB])


@pytest.mark.parametrize('layout', GRAY_TIFFS)
def test_gray_tiff_is_scaled_by_its_range(tmp_path, layout):
    pixels, options = GRAY_TIFFS[layout]
    options = dict(photometric='minisblack') | options
    tifffile.imwrite(tmp_path / 'a.tif', pixels, **options)
    np.testing.assert_array_equal(read_rgb(tmp_path / 'a.tif', None), GRAY_AS_RGB)


def test_14_bit_png_and_array_are_scaled_by_their_range(tmp_path):
    image = Image.fromarray(GRAY * np.uint16(64))
    image.save(tmp_path / 'a.png')
    for source in (tmp_path / 'a.png', image, np.asarray(image)):
        np.testing.assert_array_equal(read_rgb(source, None), GRAY_AS_RGB)


def test_palette_and_1_bit_tiffs_decode_to_colors(tmp_path):
    tifffile.imwrite(tmp_path / 'a.tif', GRAY, colormap=PALETTE.T * np.uint16(257))
    Image.fromarray(GRAY > 127).save(tmp_path / 'b.tif', compression='group4')
    expected = [PALETTE[GRAY], (GRAY_AS_RGB > 127) * 255]
    np.testing.assert_array_equal(load_images(tmp_path), expected)


@pytest.mark.parametrize(
    ('suffix', 'mode', 'options'),
    [
        *[(suffix, 'RGB', {}) for suffix in ('tif', 'png', 'jpg', 'webp', 'avif')],
        ('heic', 'RGB', {}),
        ('tif', 'YCbCr', {}),
        ('tif', 'YCbCr', dict(compression='jpeg')),
        ('tif', 'LAB', {}),
        ('jpg', 'CMYK', {}),
    ],
)
def test_every_orientation_decodes_upright(tmp_path, suffix, mode, options):
    if suffix == 'heic':
        pytest.importorskip('pillow_heif').register_heif_opener()
    expected = []
    for orientation in range(1, 9):
        image = Image.fromarray(GRADIENT)
        tags = image.getexif()
        tags[ExifTags.Base.Orientation] = orientation
        expected.append(np.asarray(ImageOps.exif_transpose(image)))
        path = tmp_path / f'{orientation}.{suffix}'
        image.convert(mode).save(path, exif=tags.tobytes(), **options)
    for actual, upright in zip(load_images(tmp_path), expected, strict=True):
        assert_close(actual, upright)


@pytest.mark.parametrize(
    'options',
    [
        dict(metadata=None),
        dict(compression='zstd'),
        dict(imagej=True, metadata=dict(axes='ZYX')),
        dict(imagej=True, truncate=True, metadata=dict(axes='TYX')),
        dict(ome=True, metadata=dict(axes='ZYX')),
        dict(volumetric=True, tile=(16, 16)),
    ],
)
def test_tiff_stack_gives_one_sample_per_page(tmp_path, options):
    pages = np.stack([np.roll(GRAY, shift) for shift in range(5)])
    tifffile.imwrite(tmp_path / 'a.tif', pages, photometric='minisblack', **options)
    np.testing.assert_array_equal(np.stack(load_images(tmp_path))[..., 0], pages)


@pytest.mark.parametrize('metadata', [None, {}])
def test_pages_of_different_sizes_are_kept_in_order(tmp_path, metadata):
    image = np.tile(RGB, (4, 4, 1))
    pages = [image, image[:96, :128], image[::-1], image[:50]]
    with tifffile.TiffWriter(tmp_path / 'a.tif') as writer:
        for page in pages:
            writer.write(page, metadata=metadata)
    np.testing.assert_equal(load_images(tmp_path), pages)


@pytest.mark.parametrize('metadata', [None, {}])
@pytest.mark.parametrize('subifds', [None, 1])
def test_overviews_and_thumbnails_are_not_pages(tmp_path, subifds, metadata):
    with tifffile.TiffWriter(tmp_path / 'a.tif') as writer:
        writer.write(RGB[::5, ::5], subfiletype=1, metadata=metadata)
        writer.write(RGB, subifds=subifds, metadata=metadata)
        writer.write(RGB[::2, ::2], subfiletype=1, metadata=metadata)
    np.testing.assert_array_equal(load_images(tmp_path), [RGB])


@pytest.mark.parametrize('compression', ['lzw', 'jpeg'])
def test_truncated_tiff_is_rejected(tmp_path, compression):
    tifffile.imwrite(path := tmp_path / 'a.tif', RGB, compression=compression)
    os.truncate(path, path.stat().st_size * 3 // 4)
    with pytest.raises(InputError, match=r'a\.tif.*damaged'):
        load_images(tmp_path)


def test_truncated_stack_is_rejected(tmp_path):
    path = tmp_path / 'a.tif'
    with tifffile.TiffWriter(path) as writer:
        for _ in range(4):
            writer.write(RGB, metadata=None)
    with tifffile.TiffFile(path) as tiff:
        offset = tiff.pages[2].offset
    os.truncate(path, offset)
    with pytest.raises(InputError, match=r'a\.tif.*damaged'):
        load_images(tmp_path)


@pytest.mark.parametrize(
    'options',
    [
        dict(planarconfig='contig'),
        dict(planarconfig='separate'),
        dict(ome=True, metadata=dict(axes='CYX')),
    ],
)
def test_multiband_tiff_error_states_band_count(tmp_path, options):
    bands = np.zeros((6, 6, 6), np.uint16)
    tifffile.imwrite(tmp_path / 'a.tif', bands, photometric='minisblack', **options)
    with pytest.raises(InputError, match=r'a\.tif has 6 bands'):
        load_images(tmp_path)


@pytest.mark.parametrize('name', [b'caf\xe9.tif', b'caf\xe9.png', b'a\nb.tif'])
def test_unusual_file_names_and_aspect_ratios_are_decoded(tmp_path, name):
    pixels = np.resize(RGB, (2, 30_000, 3))
    Image.fromarray(pixels).save(tmp_path / os.fsdecode(name))
    np.testing.assert_array_equal(load_images(tmp_path), [pixels])
