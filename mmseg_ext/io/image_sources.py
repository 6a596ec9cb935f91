"""Convert the image arguments of a prediction to RGB arrays."""

import os

import cv2
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageOps

from ..errors import InputError
from .image_files import MAX_PIXELS
from .images import (
    compute_peak_value,
    convert_to_uint8,
    decode_image,
    infer_max_value,
)
from .video import VIDEO_SUFFIXES


def read_rgb(
    image: str | os.PathLike[str] | Image.Image | ArrayLike, max_value: int | None
) -> np.ndarray:
    """Return a path, a Pillow image or an RGB array as uint8 RGB (H, W, 3).

    Args:
        max_value: The full-scale value of 16-bit pixels. None infers it from `image`.
    """
    source = 'The array'
    if isinstance(image, str | os.PathLike):
        source = os.path.expanduser(image)
        if os.path.isdir(source) or source.lower().endswith(VIDEO_SUFFIXES):
            raise InputError(
                f'{source} is not one image. Pass a list of images, or pass a video '
                'to Predictor.stream.'
            )
        image = cv2.cvtColor(decode_image(source), cv2.COLOR_BGR2RGB)
    elif isinstance(image, Image.Image):
        image = ImageOps.exif_transpose(image)
        if image.mode.startswith('I;16'):
            image = np.asarray(image, np.uint16)
        elif image.mode not in ('I', 'F'):
            image = image.convert('RGB')
    pixels = _convert_to_rgb(np.asarray(image))
    if pixels.dtype == np.uint16 and not max_value:
        max_value = infer_max_value(compute_peak_value(pixels))
    return np.require(
        convert_to_uint8(pixels, max_value, source), requirements=['C', 'W']
    )


def _convert_to_rgb(pixels: np.ndarray) -> np.ndarray:
    pixels = pixels[..., None] if pixels.ndim == 2 else pixels
    has_image_shape = pixels.ndim == 3 and pixels.shape[2] in (1, 3, 4) and pixels.size
    if not has_image_shape or pixels.dtype not in (np.uint8, np.uint16):
        raise InputError(
            'image must be a path, or uint8 or uint16 RGB values of shape (height, '
            f'width, 3), got the shape {pixels.shape} and the dtype {pixels.dtype}.'
        )
    if (pixel_count := pixels.shape[0] * pixels.shape[1]) > MAX_PIXELS:
        raise InputError(
            f'image has {pixel_count:,} pixels, exceeding the limit of {MAX_PIXELS:,}. '
            'Split it into tiles.'
        )
    return pixels.repeat(3, axis=2) if pixels.shape[2] == 1 else pixels[..., :3]
