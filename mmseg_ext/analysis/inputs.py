"""Read and validate the input images of a model analysis."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from mmseg.models import BaseSegmentor

from ..checkpoints.model_loading import get_image_max_value
from ..errors import InputError
from ..io.image_sources import read_rgb

#: An analysis runs on the CPU, without tiling.
MAX_INPUT_PIXELS = 1 << 21

#: An image file, or an RGB array.
ImageSource = str | Path | np.ndarray


def read_model_input(model: BaseSegmentor, image: ImageSource) -> np.ndarray:
    """Read `image` as uint8 RGB (H, W, 3), with the 16-bit range that `model` uses."""
    return read_rgb(image, get_image_max_value(model))


def validate_input_size(size: Sequence[int], remedy: str) -> None:
    """Raise `InputError`, ending in `remedy`, unless `size` fits an analysis."""
    if min(size) < 1 or math.prod(size) > MAX_INPUT_PIXELS:
        raise InputError(
            f'The input size must be positive and at most {MAX_INPUT_PIXELS:,} pixels, '
            f'got {size[0]}x{size[1]}. {remedy}'
        )
