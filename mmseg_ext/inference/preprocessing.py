"""Apply the transforms of a test pipeline to an image in memory."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from mmcv.transforms import Compose
from mmengine.registry import DefaultScope
from numpy.typing import NDArray

from ..config.inference import is_resize
from ..config.traversal import get_type_name
from ..datasets.transforms.scale import adapt_test_transforms, get_content_size
from ..errors import InputError
from ..io.image_files import MAX_PIXELS
from ..structures.scale import Size

_READER_TYPES = ('LoadImageFromFile', 'LoadImageFromNDArray')
_SKIPPED_TYPES = ('LoadAnnotations', 'PackSegInputs', 'PackSegInputsWithRows')
_MAX_RESIZE_LENGTH = math.isqrt(MAX_PIXELS)


class Preprocessing:
    """Transforms an RGB array as `tools/test.py` transforms the image file.

    Args:
        pipeline: The config of the test pipeline. Loading and packing are skipped.
        resize: True keeps the pipeline's resize, False removes it, and a number
            replaces it with a resize of the longer edge to that length.
    """

    def __init__(
        self, pipeline: Sequence[Mapping[str, Any]], resize: bool | int
    ) -> None:
        self.transform_configs = _select_transforms(pipeline, resize)
        # A resize is independent of the channel order. Other transforms expect BGR.
        self._requires_bgr = not all(map(is_resize, self.transform_configs))
        with DefaultScope.overwrite_default_scope('mmseg'):
            self._compose = Compose(self.transform_configs)
        self.transforms = self._compose.transforms
        adapt_test_transforms(self.transforms)

    def __call__(self, image: NDArray[np.uint8]) -> NDArray[np.uint8]:
        return self.prepare_image(image)[0]

    def prepare_image(self, image: NDArray[np.uint8]) -> tuple[NDArray[np.uint8], Size]:
        """Transform (H, W, 3) `image`. Also return its new size, without padding."""
        size = image.shape[0], image.shape[1]
        if not self.transform_configs:
            return image, size
        channels = slice(None, None, -1 if self._requires_bgr else 1)
        pixels = np.ascontiguousarray(image[..., channels])
        sample = self._compose(dict(img=pixels, img_shape=size, ori_shape=size))
        image = np.ascontiguousarray(sample['img'][..., channels])
        return image, get_content_size(image.shape, sample)


def _select_transforms(
    pipeline: Sequence[Mapping[str, Any]], resize: bool | int
) -> list[dict[str, Any]]:
    if not isinstance(resize, bool) and not 0 < resize <= _MAX_RESIZE_LENGTH:
        raise InputError(
            f'resize must be a length from 1 to {_MAX_RESIZE_LENGTH} pixels, '
            f'got {resize}.'
        )
    reader, *transforms = pipeline or [dict(type=_READER_TYPES[0])]
    if (
        get_type_name(reader) not in _READER_TYPES
        or reader.get('color_type', 'color') != 'color'
    ):
        raise InputError(
            'The test pipeline must start with LoadImageFromFile for color images, '
            f'got {dict(reader)}. Run the model with mmseg.apis.inference_model.'
        )
    selected = [
        dict(transform, type=get_type_name(transform))
        for transform in transforms
        if get_type_name(transform) not in _SKIPPED_TYPES
        and (resize is True or not is_resize(transform))
    ]
    if not isinstance(resize, bool):
        selected.insert(0, dict(type='Resize', scale=(resize, resize), keep_ratio=True))
    for transform in selected:
        if 'Flip' in transform['type'] or 'Aug' in transform['type']:
            raise InputError(
                'The test pipeline must not flip or augment the image, got '
                f"'{transform['type']}'. Evaluate it with mmseg-ext test, or pass a "
                'config without that transform.'
            )
    return selected
