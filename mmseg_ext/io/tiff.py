"""Decode TIFF pages of any layout, compression and photometric interpretation."""

import functools
import math
import operator
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import cv2
import numpy as np
import tifffile
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffPage

from ..errors import InputError
from .image_files import MAX_PIXELS, apply_orientation, translate_errors
from .pages import join_page, split_page

_MAX_BANDS = 4
_ALPHA_SAMPLES = EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA
_JPEG_COMPRESSIONS = COMPRESSION.JPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY
_PHOTOMETRICS = (
    *(PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB),
    *(PHOTOMETRIC.PALETTE, PHOTOMETRIC.SEPARATED, PHOTOMETRIC.MASK),
    *(PHOTOMETRIC.YCBCR, PHOTOMETRIC.CIELAB),
)
# The names that tifffile gives to the auxiliary images of a slide scan.
_AUXILIARY_SERIES = 'Thumbnail', 'Label', 'Macro'


class _Plane(NamedTuple):
    """One 2D array in a file. A volume has several for each directory (IFD)."""

    directory_index: int
    depth_index: int


class TiffRaster(NamedTuple):
    """An upright page. Gray and RGB values are the stored ones."""

    #: (H, W, bands), without alpha. Depths below 8 bits are scaled to 0..255.
    bands: np.ndarray
    alpha: np.ndarray | None
    #: (N, 3) uint8 RGB, if `bands` holds palette indices.
    palette: np.ndarray | None
    bit_depth: int
    is_lossy: bool
    #: Whether the bands are separate channels of an ImageJ or OME stack.
    has_channel_pages: bool = False
    #: Whether `bands` may be the inverse of the labels that the author intended.
    has_ambiguous_polarity: bool = False


def count_pages(path: str) -> int:
    with translate_errors(path, 'image'):
        return len(_get_layout(path))


def _get_layout(path: str) -> list[list[_Plane]]:
    stat = os.stat(path)
    signature = stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
    return _read_layout(path, signature)


@functools.lru_cache(maxsize=256)
def _read_layout(path: str, signature: tuple[int, ...]) -> list[list[_Plane]]:
    """List the planes of each page. `signature` only invalidates the LRU cache."""
    with tifffile.TiffFile(path) as tiff:
        _require_last_directory(tiff)
        pages = [
            page
            for series in tiff.series
            if not (series.keyframe.is_reduced or series.keyframe.is_mask)
            and not (series.kind != 'shaped' and series.name in _AUXILIARY_SERIES)
            for page in _group_planes(tiff, series)
        ]
    if not pages:
        raise ValueError('no full-resolution page')
    return sorted(pages)


def _require_last_directory(tiff: tifffile.TiffFile) -> None:
    """Reject a truncated stack, of which tifffile would return the first pages."""
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    field = tiff.filehandle.read(tiff.tiff.offsetsize)
    if struct.unpack(tiff.tiff.offsetformat, field)[0]:
        raise ValueError('truncated directory chain')


def _group_planes(tiff: tifffile.TiffFile, series: Any) -> list[list[_Plane]]:
    """Split `series` into pages. Planes along its channel axis form one page."""
    keyframe = series.keyframe
    depth = series.size // keyframe.size if series.is_truncated else keyframe.imagedepth
    directories = [series[0]] if series.is_truncated else series
    planes = [
        _Plane(directory.index, depth_index)
        for directory in directories
        # An OME series may continue in other files.
        if directory is not None and directory.parent is tiff
        for depth_index in range(depth)
    ]
    outer_axes = series.axes.partition('Y')[0]
    outer_shape = series.shape[: len(outer_axes)]
    if 'C' not in outer_axes or math.prod(outer_shape) != len(planes):
        return [[plane] for plane in planes]
    if keyframe.samplesperpixel > 1:
        return [[plane] for plane in planes]
    indices = np.arange(len(planes)).reshape(outer_shape)
    indices = np.moveaxis(indices, outer_axes.index('C'), -1)
    rows = indices.reshape(-1, indices.shape[-1])
    return [[planes[index] for index in row] for row in rows]


@contextmanager
def _open_page(source: str, role: str) -> Iterator[tuple[TiffPage, list[_Plane]]]:
    """Yield the first directory of the page that `source` names, and its planes."""
    path, page_index = split_page(source)
    with translate_errors(source, role):
        pages = _get_layout(path)
        if (page_index is None and len(pages) > 1) or (page_index or 0) >= len(pages):
            raise InputError(
                f'{path} has {len(pages)} pages. Select one, from '
                f'{join_page(path, 0)} to {join_page(path, len(pages) - 1)}.'
            )
        planes = pages[page_index or 0]
        with tifffile.TiffFile(path) as tiff:
            yield tiff.pages[planes[0].directory_index].aspage(), planes


def read_tiff_header(source: str, role: str) -> tuple[int, int, int]:
    """Return the stored height and width, and the orientation tag."""
    with _open_page(source, role) as (page, _):
        return page.imagelength, page.imagewidth, _get_orientation(page)


def _get_orientation(page: TiffPage) -> int:
    return int(page.tags.valueof('Orientation', 1))


def decode_tiff(source: str, role: str) -> TiffRaster:
    with _open_page(source, role) as (page, planes):
        _require_supported(page, len(planes), source)
        if role == 'mask' and _may_be_mislabeled_stack(page):
            raise InputError(
                f'{source} is tagged as planar RGBA, as tifffile also tags a stack of '
                "4 pages. Save stacks with photometric='minisblack', and color "
                'masks as (height, width, 3).'
            )
        is_jpeg = page.compression in _JPEG_COMPRESSIONS
        is_lossy = is_jpeg or page.compression == COMPRESSION.OJPEG
        # tifffile converts YCbCr only as part of decoding interleaved JPEG.
        is_converted = is_jpeg and page.planarconfig == tifffile.PLANARCONFIG.CONTIG
        if page.photometric == PHOTOMETRIC.YCBCR and not is_converted:
            pixels = _render_with_libtiff(page)
            return TiffRaster(pixels, None, None, 8, is_lossy)
        arrays = [_read_plane(page.parent, plane) for plane in planes]
        samples = arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis=2)
        samples = apply_orientation(samples, _get_orientation(page))
        alpha = None
        if page.extrasamples and page.extrasamples[-1] in _ALPHA_SAMPLES:
            samples, alpha = samples[..., :-1], samples[..., -1]
        bit_depth = int(np.max(page.bitspersample))
        if page.photometric == PHOTOMETRIC.PALETTE and len(planes) == 1:
            bands, palette = samples[..., :1], _get_palette(page)
            bands = bands.astype(np.uint8) if bands.dtype == bool else bands
        else:
            bands, palette = _convert_samples(samples, page, role), None
        return TiffRaster(
            *(bands, alpha, palette, bit_depth, is_lossy),
            has_channel_pages=len(planes) > 1,
            has_ambiguous_polarity=_has_ambiguous_polarity(page, bit_depth),
        )


def _may_be_mislabeled_stack(page: TiffPage) -> bool:
    return bool(
        page.is_shaped
        and page.samplesperpixel == 4
        and page.photometric == PHOTOMETRIC.RGB
        and page.planarconfig == tifffile.PLANARCONFIG.SEPARATE
    )


def _has_ambiguous_polarity(page: TiffPage, bit_depth: int) -> bool:
    """Return whether the writer may have set white-is-zero as a side effect.

    tifffile does so for boolean arrays, and ImageJ for an inverting LUT. Both store
    the values unchanged, whereas other writers invert them to match the tag.
    """
    if page.photometric != PHOTOMETRIC.MINISWHITE or bit_depth > 8:
        return False
    is_from_tifffile = page.is_shaped or page.software.startswith('tifffile')
    return bool(page.parent.is_imagej or (bit_depth == 1 and is_from_tifffile))


def _require_supported(page: TiffPage, plane_count: int, source: str) -> None:
    if (pixel_count := page.imagelength * page.imagewidth) > MAX_PIXELS:
        raise InputError(
            f'{source} has {pixel_count} pixels, exceeding the limit of {MAX_PIXELS}. '
            'Split it into tiles.'
        )
    band_count = page.samplesperpixel * plane_count
    is_cmyk = page.photometric == PHOTOMETRIC.SEPARATED
    if is_cmyk:
        band_count -= sum(sample in _ALPHA_SAMPLES for sample in page.extrasamples)
    if band_count > _MAX_BANDS:
        raise InputError(
            f'{source} has {band_count} bands, and at most {_MAX_BANDS} (RGB and '
            'alpha) are supported. Save the three bands to use as an RGB file.'
        )
    if page.photometric not in _PHOTOMETRICS or (is_cmyk and band_count != 4):
        name = getattr(page.photometric, 'name', page.photometric)
        raise InputError(
            f'{source} has the unsupported photometric interpretation {name}. '
            'Convert it to RGB.'
        )
    try:
        tifffile.TIFF.DECOMPRESSORS[page.compression]
    except KeyError as error:
        raise InputError(
            f'Cannot decompress {source}: {error.args[0]}. Install imagecodecs, or '
            'save the file with Deflate compression.'
        ) from error


def _read_plane(tiff: tifffile.TiffFile, plane: _Plane) -> np.ndarray:
    """Return the stored samples of `plane` as (H, W, samples)."""
    page: Any = tiff.pages[plane.directory_index].aspage()
    # The LZW and JPEG codecs would fill in the missing part of a truncated file.
    if (
        max(map(operator.add, page.dataoffsets, page.databytecounts))
        > tiff.filehandle.size
    ):
        raise ValueError('truncated pixel data')
    if plane.depth_index >= page.imagedepth:
        # ImageJ writes one directory for a large stack, and contiguous planes.
        tiff.filehandle.seek(page.dataoffsets[0] + plane.depth_index * page.nbytes)
        array = tiff.filehandle.read_array(tiff.byteorder + page.dtype.char, page.size)
        array = array.reshape(page.shaped)[:, 0]
    else:
        array = page.asarray(squeeze=False, maxworkers=1)[:, plane.depth_index]
    # The axes are (planar samples, H, W, interleaved samples).
    return np.moveaxis(array, 0, -1).reshape(page.imagelength, page.imagewidth, -1)


def _render_with_libtiff(page: TiffPage) -> np.ndarray:
    """Return upright RGB for YCbCr samples, which may be subsampled."""
    content = np.fromfile(page.parent.filehandle.path, np.uint8)
    page_range = page.index, page.index + 1
    _, images = cv2.imdecodemulti(content, cv2.IMREAD_COLOR, None, page_range)
    return images[0][..., ::-1]


def _get_palette(page: TiffPage) -> np.ndarray:
    if page.colormap is None:
        raise ValueError('palette image without a colormap')
    colormap = page.colormap.T
    # The standard has 16-bit entries, but some writers store 8-bit ones.
    return (colormap >> 8 if colormap.max() > 255 else colormap).astype(np.uint8)


def _convert_samples(samples: np.ndarray, page: TiffPage, role: str) -> np.ndarray:
    """Convert `samples` to gray or RGB, in which 0 is black."""
    if samples.dtype.kind not in 'bu' or not isinstance(page.bitspersample, int):
        return samples
    max_value = 2**page.bitspersample - 1
    if max_value < 255:
        samples = (samples.astype(np.uint16) * 255 // max_value).astype(np.uint8)
        max_value = 255
    if page.photometric == PHOTOMETRIC.CIELAB and samples.shape[2] == 3:
        lab = (samples >> page.bitspersample - 8).astype(np.uint8)
        image = Image.frombytes('LAB', lab.shape[1::-1], lab.tobytes())
        return np.asarray(image.convert('RGB'))
    if page.photometric == PHOTOMETRIC.SEPARATED:
        inverse = max_value - samples.astype(np.uint32)
        rgb = (inverse[..., :3] * inverse[..., 3:4] + max_value // 2) // max_value
        return np.asarray(rgb, samples.dtype)
    # Masks deeper than 8 bits store ids, not intensities.
    if page.photometric == PHOTOMETRIC.MINISWHITE and (
        role == 'image' or max_value == 255
    ):
        return np.asarray(max_value - samples)
    return samples
