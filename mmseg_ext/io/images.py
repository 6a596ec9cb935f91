"""Decode image files, and convert their pixels to 8-bit color."""

import contextlib
import os
from pathlib import Path

import cv2
import numpy as np

from ..errors import InputError
from .image_files import (
    HEIF_SUFFIXES,
    apply_orientation,
    get_orientation,
    is_tiff,
    open_image,
)
from .pages import join_page

_TIFF_SUFFIXES = ('.tif', '.tiff', '.btf')
IMAGE_SUFFIXES = (
    *('.jpg', '.jpeg', '.png', '.bmp', *_TIFF_SUFFIXES, '.webp', '.jfif', '.jp2'),
    *('.ppm', '.pgm', '.avif', *HEIF_SUFFIXES),
)
MASK_SUFFIXES = (*IMAGE_SUFFIXES, '.gif')
# OpenCV has no HEIF decoder, and ignores the rotation of an AVIF file.
_PILLOW_FORMATS = ('AVIF', 'HEIF')
_HOT_PIXEL_COUNT = 8
MAX_UINT16 = 65535


def list_pages(path: str | os.PathLike[str]) -> list[str]:
    """Return one source for each page of a TIFF stack, or `[path]` for other files.

    An unreadable file also gives `[path]`, so that decoding reports its error.
    """
    path = os.fspath(path)
    with contextlib.suppress(InputError):
        if path.lower().endswith(_TIFF_SUFFIXES) and is_tiff(path, 'image'):
            from .tiff import count_pages

            if (page_count := count_pages(path)) > 1:
                return [join_page(path, index) for index in range(page_count)]
    return [path]


def read_header(source: str, role: str) -> tuple[int, int, int]:
    """Return the stored height and width, and the EXIF orientation tag."""
    if is_tiff(source, role):
        from .tiff import read_tiff_header

        return read_tiff_header(source, role)
    with open_image(source, role) as header:
        return header.height, header.width, get_orientation(header)


def decode_image(path: str | Path) -> np.ndarray:
    """Return upright BGR pixels (H, W, 3), as uint8 or as unscaled uint16."""
    if is_tiff(path, 'image'):
        return _decode_tiff_image(os.fspath(path))
    with open_image(path, 'image') as image:
        if image.format in _PILLOW_FORMATS:
            is_16_bit = image.mode.startswith('I;16')
            pixels = np.asarray(image if is_16_bit else image.convert('RGB'))
            return _convert_to_bgr(apply_orientation(pixels, get_orientation(image)))
        flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
        decoded = cv2.imdecode(np.fromfile(path, np.uint8), flags)
        if decoded is None:
            raise OSError('OpenCV returned no image')
    return _convert_to_unsigned(decoded, path)


def _decode_tiff_image(source: str) -> np.ndarray:
    from .tiff import decode_tiff

    raster = decode_tiff(source, 'image')
    if raster.palette is not None:
        return _convert_to_bgr(
            raster.palette.take(raster.bands[..., 0], 0, mode='clip')
        )
    return _convert_to_bgr(_convert_to_unsigned(raster.bands[..., :3], source))


def _convert_to_unsigned(pixels: np.ndarray, source: object) -> np.ndarray:
    """Cast `pixels` to uint8 or uint16, if that changes no value."""
    if pixels.dtype in (np.uint8, np.uint16):
        return pixels
    if pixels.dtype.kind in 'iu' and pixels.min() >= 0 and pixels.max() <= MAX_UINT16:
        return pixels.astype(np.uint8 if pixels.itemsize == 1 else np.uint16)
    raise InputError(
        f'{source} has {8 * pixels.itemsize}-bit values ({pixels.dtype.name}) from '
        f'{pixels.min()} to {pixels.max()}. Save it with integers from 0 to 65535.'
    )


def _convert_to_bgr(pixels: np.ndarray) -> np.ndarray:
    """Convert gray, two-band or RGB `pixels`. Two bands become red and green."""
    pixels = np.atleast_3d(pixels)
    if pixels.shape[2] == 2:
        pixels = np.pad(pixels, ((0, 0), (0, 0), (0, 1)))
    is_gray = pixels.shape[2] == 1
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR if is_gray else cv2.COLOR_RGB2BGR)


def infer_max_value(peak: int) -> int:
    """Return the maximum of the smallest common bit depth that holds `peak`."""
    return next(2**bits - 1 for bits in (8, 10, 12, 14, 16) if peak < 2**bits)


def compute_peak_value(pixels: np.ndarray) -> int:
    """Return the maximum of `pixels` (H, W, C), excluding a few hot pixels."""
    values = pixels.max(axis=2).ravel()
    outlier_count = _HOT_PIXEL_COUNT + values.size // 100_000
    index = max(values.size - 1 - outlier_count, values.size // 2)
    return int(np.partition(values, index)[index])


def require_in_range(peak: int, max_value: int | None, source: object) -> None:
    """Raise if the `peak` value of the image `source` exceeds `max_value`."""
    if max_value and peak > max_value:
        raise InputError(
            f"{source} contains the value {peak}, above the dataset's image_max_value "
            f'of {max_value}. Increase image_max_value, or fix the image.'
        )


def convert_to_uint8(
    pixels: np.ndarray, max_value: int | None, source: object
) -> np.ndarray:
    """Convert uint16 `pixels` (H, W, C) in [0, `max_value`] to uint8.

    `max_value` defaults to 65535. uint8 `pixels` are returned unchanged.
    """
    if pixels.dtype == np.uint8:
        return pixels
    level_count = (max_value or MAX_UINT16) + 1
    if pixels.max() >= level_count:
        require_in_range(compute_peak_value(pixels), max_value, source)
    lookup_table = (np.arange(level_count) * 256 // level_count).astype(np.uint8)
    return np.asarray(lookup_table.take(pixels, mode='clip'))
