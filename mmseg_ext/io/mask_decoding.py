"""Decode a mask file to its stored labels."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import cv2
import numpy as np
from PIL.ImageFile import ImageFile

from ..errors import InputError
from .binary_masks import convert_to_gray, is_binary_mask
from .image_files import apply_orientation, get_orientation, is_tiff, open_image

_LOSSY_FORMATS = ('JPEG', 'MPO', 'WEBP', 'JPEG2000', 'AVIF', 'HEIF')
#: Multiplies a gray level into a 0xRRGGBB color.
GRAY_TO_COLOR = 0x010101
# An antialiased edge has more alpha levels than this.
_MAX_ALPHA_LABELS = 8


class DecodedMask(NamedTuple):
    """Stored labels: one per pixel (H, W), or one per distinct label (N,)."""

    values: np.ndarray
    #: 'gray' values are integer labels, 'binary' ones 0 or 1, 'color' ones 0xRRGGBB.
    encoding: Literal['gray', 'binary', 'palette', 'color'] = 'gray'
    #: For 'palette', the 0xRRGGBB color of each value.
    palette: Sequence[int] = ()
    #: Boolean, shaped like `values`. None if no pixel is transparent.
    is_transparent: np.ndarray | None = None
    #: If True, `values` are gray levels with artifacts, and need a threshold.
    is_lossy: bool = False
    #: Whether the file has color channels, even if they are equal.
    is_rgb: bool = False
    #: Whether the file has one color, and regions of several nonzero alpha levels.
    has_alpha_labels: bool = False

    def get_colors(self) -> np.ndarray:
        """Return the displayed 0xRRGGBB color of each value."""
        if self.encoding == 'palette':
            return np.asarray(np.take(self.palette, self.values, mode='clip'))
        factors = dict(color=1, gray=GRAY_TO_COLOR, binary=255 * GRAY_TO_COLOR)
        return self.values.astype(np.int64) * factors[self.encoding]

    def get_gray_levels(self) -> np.ndarray:
        """Return the displayed gray level of each value."""
        if self.encoding == 'gray':
            return self.values
        return convert_to_gray(self.get_colors())


def _pack_colors(rgb: np.ndarray) -> np.ndarray:
    red, green, blue = (rgb[..., channel].astype(np.int32) for channel in range(3))
    return red << 16 | green << 8 | blue


def decode_mask(path: str) -> DecodedMask:
    """Return the labels of `path`, a file or a page, as a viewer orients them."""
    mask = (
        _decode_tiff_mask(path) if is_tiff(path, 'mask') else _decode_other_mask(path)
    )
    if not mask.is_lossy:
        return mask
    levels = mask.get_gray_levels()
    if not is_binary_mask(mask.values, levels):
        raise InputError(
            f'{path} has more than a background and a foreground, and lossy '
            'compression, which alters labels. Export it again in a lossless format '
            'such as PNG.'
        )
    return mask._replace(values=levels, encoding='gray', palette=())


def _decode_tiff_mask(source: str) -> DecodedMask:
    from .tiff import decode_tiff

    raster = decode_tiff(source, 'mask')
    bands, alpha = raster.bands, raster.alpha
    if raster.has_channel_pages:
        raise InputError(
            f'{source} has {bands.shape[2]} channels, and a mask must have one. Save '
            'one label for each pixel, with the pages of a stack on the Z axis.'
        )
    if raster.has_ambiguous_polarity:
        raise InputError(
            f'{source} is tagged white-is-zero, so its stored values and its displayed '
            'values give opposite labels. Save it as PNG, or as black-is-zero: pass '
            "photometric='minisblack' to tifffile.imwrite, or remove the inverting "
            'LUT in ImageJ.'
        )
    if raster.bit_depth == 1 and bands.shape[2] == 1 and raster.palette is None:
        bands = bands > 0
    # Some writers do not declare their last band as alpha.
    if bands.shape[2] in (2, 4):
        if np.ptp(bands[..., -1]) and bands[..., -1].max() != 255:
            raise InputError(
                f'{source} has {bands.shape[2]} bands, and the last is not alpha. '
                'Save one label or one RGB color for each pixel.'
            )
        bands, alpha = bands[..., :-1], bands[..., -1]
    mask = _interpret_bands(bands, alpha, raster.palette, source)
    return mask._replace(is_lossy=raster.is_lossy)


def _decode_other_mask(path: str) -> DecodedMask:
    with open_image(path, 'mask') as image:
        samples = _read_samples(image, path)
        samples = np.atleast_3d(apply_orientation(samples, get_orientation(image)))
        bands, alpha, palette = samples, None, None
        if samples.shape[2] in (2, 4):
            bands, alpha = samples[..., :-1], samples[..., -1]
        if image.mode in ('P', 'PA'):
            if 'transparency' in image.info:
                image.apply_transparency()
            entries = np.reshape(image.getpalette('RGBA') or [0] * 4, (-1, 4))
            palette = entries[:, :3]
            if alpha is None and not entries[:, 3].all():
                alpha = entries[:, 3].astype(np.uint8).take(bands[..., 0], mode='clip')
        mask = _interpret_bands(bands, alpha, palette, path)
        return mask._replace(is_lossy=image.format in _LOSSY_FORMATS)


def _read_samples(image: ImageFile, path: str) -> np.ndarray:
    # Pillow would keep only the high byte of these, which is 0 for small labels.
    if image.format == 'PNG' and len(image.getbands()) > 1 and ';16' in str(image.tile):
        samples = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
        if samples is None:
            raise OSError('OpenCV returned no image')
        return samples[..., [2, 1, 0, 3][: samples.shape[2]]]
    return np.asarray(image.convert('RGB') if image.mode == 'CMYK' else image)


def _interpret_bands(
    bands: np.ndarray, alpha: np.ndarray | None, palette: np.ndarray | None, path: str
) -> DecodedMask:
    """Interpret `bands` (H, W, 1 or 3), `alpha` (H, W) and `palette` (N, 3)."""
    if bands.dtype.kind == 'f':
        if not np.isfinite(bands).all() or (bands % 1).any():
            raise InputError(
                f'{path} contains non-integer values. Save its labels as integers.'
            )
        bands = bands.astype(np.int64)
    values = np.ascontiguousarray(bands[..., 0])
    if palette is not None:
        mask = DecodedMask(values, 'palette', _pack_colors(palette).tolist())
    elif values.dtype == bool:
        mask = DecodedMask(values.astype(np.uint8), 'binary')
    elif (bands[..., 1:] != bands[..., :1]).any():
        mask = DecodedMask(_pack_colors(_convert_to_8_bit(bands, path)), 'color')
    else:
        mask = DecodedMask(values)
    mask = mask._replace(is_rgb=bands.shape[2] == 3)
    return mask if alpha is None or alpha.all() else _add_transparency(mask, alpha)


def _convert_to_8_bit(rgb: np.ndarray, path: str) -> np.ndarray:
    """Reduce deep colors to 8 bits, if that merges none of them."""
    if rgb.min() >= 0:
        if rgb.max() <= 255:
            return rgb
        for factor in (257, 256):
            if rgb.max() <= 255 * factor and not (rgb % factor).any():
                return np.asarray(rgb // factor)
    raise InputError(
        f'{path} has colors that 8 bits for each channel cannot represent. Save it as '
        '8-bit RGB, or with one channel.'
    )


def _add_transparency(mask: DecodedMask, alpha: np.ndarray) -> DecodedMask:
    if mask.values.min() != mask.values.max():
        return mask._replace(is_transparent=alpha == 0)
    # The shape is drawn in alpha alone, so its edge lies at half of the opacity.
    return mask._replace(
        is_transparent=alpha <= alpha.max() // 2,
        has_alpha_labels=2 < len(np.unique(alpha)) <= _MAX_ALPHA_LABELS,
    )


def read_mask_palette(source: str) -> list[int] | None:
    """Return the 256-entry palette of a mask as flat RGB values, if it has one."""
    palette = decode_mask(source).palette[:256]
    channels = [channel for color in palette for channel in color.to_bytes(3)]
    return channels + [0] * (768 - len(channels)) if channels else None
