"""Open image files, with errors that name the file and the cause."""

import functools
import importlib.util
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, TiffImagePlugin
from PIL.ImageFile import ImageFile

from ..compat.pillow import ignore_large_image_warning
from ..errors import InputError
from .pages import split_page

#: Formats without a decoder, which must be reported and not skipped.
UNREAD_SUFFIXES = ('.dng', '.exr', '.dcm')
HEIF_SUFFIXES = ('.heic', '.heif', '.hif')
#: Pillow's limit, which `Image.open` enforces from the header.
MAX_PIXELS = 178_956_970
# What the decoders raise for malformed data. Codec errors are RuntimeErrors.
_DECODER_ERRORS = (
    *(OSError, SyntaxError, ValueError, RuntimeError, EOFError, LookupError),
    *(TypeError, ZeroDivisionError, struct.error, cv2.error),
)

ignore_large_image_warning()


@contextmanager
def translate_errors(source: str | Path, role: str) -> Iterator[None]:
    """Convert a decoder's errors to `InputError`. `role` is 'image' or 'mask'."""
    if str(source).lower().endswith(UNREAD_SUFFIXES):
        raise InputError(
            f'The format of {source} cannot be read. Convert it to PNG or JPEG.'
        )
    try:
        yield
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        cause = str(error).partition(',')[0]
        raise InputError(
            f'{source} is too large. {cause}. Split it into tiles.'
        ) from error
    except FileNotFoundError as error:
        raise InputError(
            f'The {role} {source} does not exist. Check its path.'
        ) from error
    except PermissionError as error:
        raise InputError(
            f'Cannot read the {role} {source}: permission denied.'
        ) from error
    except _DECODER_ERRORS as error:
        if str(source).lower().endswith(HEIF_SUFFIXES) and not _register_heif_opener():
            raise InputError(
                f'Reading {source} requires pillow-heif. Run pip install pillow-heif.'
            ) from error
        raise InputError(
            f'Cannot read the {role} {source}: it is damaged, or not an image. '
            'Replace it.'
        ) from error


@functools.cache
def _register_heif_opener() -> bool:
    """Add HEIF to Pillow's formats, and return whether its plugin is installed."""
    if importlib.util.find_spec('pillow_heif') is None:
        return False
    import pillow_heif

    pillow_heif.register_heif_opener()
    return True


@contextmanager
def open_image(path: str | Path, role: str) -> Iterator[ImageFile]:
    """Open `path` lazily with Pillow. Errors in the block name the file and `role`."""
    _register_heif_opener()
    with translate_errors(path, role), Image.open(split_page(path)[0]) as image:
        yield image


def is_tiff(source: str | Path, role: str) -> bool:
    """Test the file's signature, because its suffix may be wrong."""
    with translate_errors(source, role), open(split_page(source)[0], 'rb') as file:
        return file.read(4) in TiffImagePlugin.PREFIXES


def get_orientation(image: Image.Image) -> int:
    """Return the EXIF orientation tag of `image`, from 1 to 8."""
    # Without the condition, Pillow would decode a PNG in search of its tags.
    tags = image.getexif() if 'exif' in image.info else {}
    return int(tags.get(ExifTags.Base.Orientation, 1))


def apply_orientation(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Return a view of `pixels` (H, W, ...) as the EXIF `orientation` displays it."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    row_step = -1 if orientation in (3, 4, 7, 8) else 1
    column_step = -1 if orientation in (2, 3, 6, 7) else 1
    return pixels[::row_step, ::column_step]
