"""Map the labels of a decoded mask to class ids."""

import re
from collections.abc import Collection, Mapping

import numpy as np

from ..errors import InputError, format_truncated_list
from .mask_decoding import DecodedMask

#: The class id of each label. `LabelMapping` describes the keys.
type ClassIds = Mapping[int | str, int] | Mapping[int, int] | Mapping[str, int]

#: The `class_ids` key of every label that has no key.
OTHERS = 'others'
#: The `class_ids` key of transparent pixels. Without it, alpha is not read.
TRANSPARENT = 'transparent'
_UNKNOWN_ID = -1
_COLOR_KEY = re.compile('#[0-9a-fA-F]{6}')
_UPPER_THRESHOLD_KEY = re.compile('>=([0-9]+)')


def format_color(packed: int) -> str:
    """Return the `class_ids` key of a 0xRRGGBB color."""
    return f'#{packed:06x}'


def format_threshold_keys(threshold: int) -> tuple[str, str]:
    """Return the `class_ids` keys of the gray levels below and from `threshold`."""
    return f'<{threshold}', f'>={threshold}'


def _parse_threshold(keys: Collection[int | str]) -> int | None:
    for key in keys:
        match = _UPPER_THRESHOLD_KEY.fullmatch(str(key))
        if match and set(keys) == set(format_threshold_keys(int(match[1]))):
            return int(match[1])
    return None


def _describe_color(packed: int) -> str:
    return f'{format_color(packed)} {tuple(packed.to_bytes(3))}'


class LabelMapping:
    """Converts stored labels to class ids. An unmapped label is an error.

    Args:
        class_ids: The class id, or the ignore index, of each stored value or of each
            color, as '#rrggbb'. The key 'others' matches the remaining labels, and
            'transparent' the transparent pixels. A pair of keys such as '<128' and
            '>=128' thresholds the gray level.
    """

    def __init__(self, class_ids: ClassIds) -> None:
        self.class_ids: dict[int | str, int] = {k: v for k, v in class_ids.items()}
        explicit = {
            label: class_id
            for label, class_id in self.class_ids.items()
            if label not in (OTHERS, TRANSPARENT)
        }
        self._threshold = _parse_threshold(explicit)
        if self._threshold is not None:
            lower_key, upper_key = format_threshold_keys(self._threshold)
            explicit = {0: explicit[lower_key], 255: explicit[upper_key]}
        self._has_color_keys = all(_COLOR_KEY.fullmatch(str(key)) for key in explicit)
        has_integer_keys = all(isinstance(key, int) for key in explicit)
        if not explicit or not (self._has_color_keys or has_integer_keys):
            raise InputError(
                'The keys of class_ids must be all integers, all colors such as '
                "'#ff0000', or one threshold such as '<128' and '>=128', got "
                f'{format_truncated_list(list(self.class_ids), 5)}.'
            )
        self._id_by_label = {
            int(key[1:], 16) if isinstance(key, str) else key: class_id
            for key, class_id in explicit.items()
        }
        self._default_id = self.class_ids.get(OTHERS, _UNKNOWN_ID)

    def _extract_labels(self, mask: DecodedMask, path: str) -> np.ndarray:
        """Return the labels of `mask` in the representation of the mapping's keys."""
        if self._threshold is not None:
            is_foreground = mask.get_gray_levels() >= self._threshold
            return np.where(is_foreground, np.uint8(255), np.uint8(0))
        if mask.is_lossy:
            raise InputError(
                f'{path} has lossy compression, which alters labels. Export it in a '
                'lossless format such as PNG or, for binary masks, set '
                "class_ids={'<128': 0, '>=128': 1}."
            )
        if self._has_color_keys:
            return mask.get_colors()
        if mask.encoding == 'color':
            raise InputError(
                f"{path} is a color mask, but the dataset's labels are integer values. "
                'Run mmseg-ext init, which maps colors to classes.'
            )
        # Among masks of 0 and 255, a set bit of a 1-bit file means 255.
        if mask.encoding == 'binary' and self._id_by_label.get(1, 255) == 255:
            return np.asarray(mask.values * np.uint8(255))
        return mask.values

    def _look_up_ids(self, labels: np.ndarray) -> np.ndarray:
        if labels.dtype == np.uint8 and labels.size > 256:
            lookup_table = self._look_up_ids(np.arange(256))
            return np.asarray(lookup_table[labels])
        keys = np.array(sorted(self._id_by_label))
        ids = np.array([self._id_by_label[key] for key in keys.tolist()], np.int16)
        indices = np.searchsorted(keys, labels).clip(max=len(keys) - 1)
        default_id = np.int16(self._default_id)
        return np.where(keys[indices] == labels, ids[indices], default_id)

    def convert_to_class_ids(self, mask: DecodedMask, path: str) -> np.ndarray:
        """Return uint8 class ids shaped like `mask.values`. Errors name `path`."""
        labels = self._extract_labels(mask, path)
        ids = self._look_up_ids(labels)
        if TRANSPARENT in self.class_ids and mask.is_transparent is not None:
            ids[mask.is_transparent] = self.class_ids[TRANSPARENT]
        if ids.min() == _UNKNOWN_ID:
            unknown = np.unique(labels[ids == _UNKNOWN_ID]).tolist()
            noun = 'value'
            if self._has_color_keys:
                noun, unknown = 'color', [_describe_color(color) for color in unknown]
            raise InputError(
                f'{path} contains the {noun} {format_truncated_list(unknown, 5)}, '
                'which is not a label of this dataset. Fix the mask, or add the '
                f"{noun} to the dataset's class_ids."
            )
        return ids.astype(np.uint8)

    def get_file_labels(self, class_count: int) -> np.ndarray:
        """Return each class's stored label: values (C,), or uint8 RGB(A) (C, 3|4)."""
        first_labels = {v: k for k, v in reversed(self._id_by_label.items())}
        labels = np.array([first_labels.get(index, 0) for index in range(class_count)])
        if not self._has_color_keys:
            return labels.astype(np.uint8 if labels.max() < 256 else np.uint16)
        colors = (labels[:, None] >> [16, 8, 0]).astype(np.uint8)
        transparent_id = self.class_ids.get(TRANSPARENT, class_count)
        if transparent_id >= class_count or transparent_id in first_labels:
            return colors
        alpha = np.full(class_count, 255, np.uint8)
        alpha[transparent_id] = 0
        return np.column_stack([colors, alpha])


def require_equal_sizes(
    image_path: str,
    image_size: tuple[int, ...],
    mask_path: str,
    mask_size: tuple[int, ...],
    orientation: int = 1,
) -> None:
    """Raise if the (height, width) sizes differ. `orientation` is the image's tag."""
    if image_size == mask_size:
        return
    remedy = 'Resize one to match the other.'
    if orientation > 4 and image_size == mask_size[::-1]:
        remedy = (
            f'The image has the EXIF orientation tag {orientation}, which rotates it. '
            'Rotate the mask to match the image as it is displayed.'
        )
    raise InputError(
        f'{mask_path} is {mask_size[0]}x{mask_size[1]}, but its image {image_path} is '
        f'{image_size[0]}x{image_size[1]} (height x width). {remedy}'
    )
