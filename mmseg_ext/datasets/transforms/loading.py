"""The transforms that replace `LoadImageFromFile` and `LoadAnnotations`."""

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform, LoadImageFromFile

from ...errors import InputError
from ...io.images import convert_to_uint8, decode_image
from ...io.masks import LabelMapping, require_equal_sizes
from ..annotations import MaskDecoder


class ImageReader(LoadImageFromFile):
    """Loads an image with the plugin's decoders. Errors name the file.

    Args:
        max_value: The full-scale value of 16-bit images. Defaults to 65535.
    """

    def __init__(self, max_value: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.max_value = max_value

    def transform(self, results: dict[str, Any]) -> dict[str, Any] | None:
        path = results['img_path']
        if not is_default_color_reader(self) or '://' in str(path):
            try:
                loaded: dict[str, Any] | None = super().transform(results)
            except (AssertionError, cv2.error) as error:
                raise InputError(
                    f'Cannot read the image {path}. Replace it.'
                ) from error
            return loaded
        pixels = convert_to_uint8(decode_image(path), self.max_value, path)
        return attach_image(
            results, pixels.astype(np.float32) if self.to_float32 else pixels
        )


class MaskReader(BaseTransform):
    """Loads the class ids of an annotation in any registered format."""

    def __init__(self, label_mapping: LabelMapping, decoder: MaskDecoder) -> None:
        self.label_mapping = label_mapping
        self.decoder = decoder

    def read_class_ids(self, data_info: Mapping[str, Any]) -> np.ndarray:
        """Return the uint8 (H, W) class ids of a sample from `get_data_info`."""
        path = data_info['seg_map_path']
        mask = self.decoder.decode_annotation(path, data_info.get('img_path', ''))
        return self.label_mapping.convert_to_class_ids(mask, path)

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        if results.get('seg_map_path') is None:
            return results
        return attach_mask(results, self.read_class_ids(results))


def is_default_color_reader(reader: LoadImageFromFile) -> bool:
    """Return whether `reader` loads local color images, as `decode_image` does."""
    has_custom_options = reader.ignore_empty or reader.backend_args
    return reader.color_type == 'color' and not has_custom_options


def attach_image(results: dict[str, Any], pixels: np.ndarray) -> dict[str, Any]:
    """Store `pixels` (H, W, 3) in `results`, as `LoadImageFromFile` does."""
    results.update(img=pixels, img_shape=pixels.shape[:2], ori_shape=pixels.shape[:2])
    return results


def attach_mask(results: dict[str, Any], class_ids: np.ndarray) -> dict[str, Any]:
    """Store `class_ids` (H, W) in `results`, if their size equals the image's."""
    image_path = results.get('img_path', '')
    image_size = tuple(results.get('ori_shape', class_ids.shape))
    require_equal_sizes(
        image_path, image_size, results['seg_map_path'], class_ids.shape
    )
    results['gt_seg_map'] = class_ids
    results['seg_fields'].append('gt_seg_map')
    return results
