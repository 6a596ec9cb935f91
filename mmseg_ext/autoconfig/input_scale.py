"""Choose a dataset's scale policy and working resolution."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ExifTags

from ..datasets.transforms import InputScale
from ..datasets.validation.file_statistics import (
    read_image_statistics,
    read_mask_statistics,
)
from ..io.image_files import is_tiff, open_image
from ..io.mask_decoding import decode_mask
from ..io.masks import LabelMapping
from ..structures.scale import ScalePolicy
from .hyperparameters import BUDGETS

_MAX_LAYOUT_SAMPLES, _MAX_DECODED_SAMPLES = 256, 8
_PHOTO_SUFFIXES = ('.jpg', '.jpeg', '.heic', '.heif', '.avif', '.webp')
_CAMERA_ASPECT_RATIOS = np.array([4 / 3, 3 / 2, 16 / 9])
_MIN_CAMERA_PIXELS = 2_000_000
# A class depends on the row if its fraction in the top half is this far from 0.5,
# both absolutely and in standard errors.
_MIN_ROW_BIAS, _MIN_STANDARD_ERRORS = 0.15, 5
# The IoU that every class must keep when its mask is downscaled and restored.
_MIN_RESTORED_IOU = 0.7
_RESOLUTION_STEP = 1.5

Pair = tuple[str, str]


class ScaleChoice(NamedTuple):
    """The result of `choose_scale`."""

    policy: ScalePolicy
    #: The line that `init` prints.
    description: str


def choose_scale(
    pairs: Sequence[Pair],
    label_mapping: LabelMapping,
    device: str,
    mode: str | None = None,
    short_side: int | None = None,
) -> ScaleChoice:
    """Choose the policy for `pairs` of image and mask, unless `mode` is given."""
    if mode or short_side:
        mode, reason = mode or 'resize', 'as requested'
    else:
        mode, reason = _detect_mode(
            _subsample_pairs(pairs, _MAX_LAYOUT_SAMPLES), label_mapping
        )
    if mode == 'tile':
        return ScaleChoice(
            ScalePolicy('tile'),
            f'Scale: tile ({reason}). Objects scale with the pixel, so images keep '
            'their resolution. For photos, pass --scale resize',
        )
    short_side = short_side or _choose_short_side(pairs, label_mapping, device)
    return ScaleChoice(
        ScalePolicy('resize', short_side),
        f'Scale: resize ({reason}). Objects scale with the frame, so the shorter edge '
        f'becomes {short_side} (--short-side). For aerial or microscopy images, pass '
        '--scale tile',
    )


def _subsample_pairs(pairs: Sequence[Pair], count: int) -> Sequence[Pair]:
    return pairs[:: -(-len(pairs) // count)]


def _detect_mode(pairs: Sequence[Pair], label_mapping: LabelMapping) -> tuple[str, str]:
    if _has_row_dependent_class(pairs, label_mapping):
        return 'resize', 'classes depend on the row'
    images = [image for image, _ in _subsample_pairs(pairs, _MAX_DECODED_SAMPLES)]
    if np.mean([_is_camera_photo(image) for image in images]) > 0.5:
        return 'resize', 'the images are camera photos'
    return 'tile', 'the images are not camera photos, and no class depends on the row'


def _has_row_dependent_class(
    pairs: Sequence[Pair], label_mapping: LabelMapping
) -> bool:
    counts = np.zeros((2, len(pairs), 256))
    for index, (_, path) in enumerate(pairs):
        statistics = read_mask_statistics(path)
        class_ids = label_mapping.convert_to_class_ids(statistics.labels, path)
        np.add.at(counts[0, index], class_ids, statistics.counts)
        np.add.at(counts[1, index], class_ids, statistics.upper_counts)
    for total, upper in counts.transpose(2, 0, 1)[:255]:
        biases = upper[total > 0] / total[total > 0] - 0.5
        if len(biases) > 2:
            error = biases.std(ddof=1) / len(biases) ** 0.5
            if abs(biases.mean()) > max(_MIN_ROW_BIAS, _MIN_STANDARD_ERRORS * error):
                return True
    return False


def _is_camera_photo(path: str) -> bool:
    suffix, statistics = Path(path).suffix.lower(), read_image_statistics(path)
    if suffix not in (*_PHOTO_SUFFIXES, '.png') or statistics.peak is not None:
        return False
    short, long = sorted((statistics.height, statistics.width))
    has_camera_aspect = np.isclose(long / short, _CAMERA_ASPECT_RATIOS, 0.01).any()
    if suffix == '.png':
        return bool(has_camera_aspect and short * long >= _MIN_CAMERA_PIXELS)
    if is_tiff(path, 'image'):
        return False
    with open_image(path, 'image') as header:
        tags = header.getexif()
        has_lens = ExifTags.Base.FocalLength in tags.get_ifd(ExifTags.IFD.Exif)
    return bool(has_camera_aspect or has_lens or ExifTags.Base.Make in tags)


def _choose_short_side(
    pairs: Sequence[Pair], label_mapping: LabelMapping, device: str
) -> int:
    """Return the lowest resolution, from the device's, that keeps thin structures."""
    native_short_side = round(
        np.median([min(read_image_statistics(image)[:2]) for image, _ in pairs])
    )
    paths = [path for _, path in _subsample_pairs(pairs, _MAX_DECODED_SAMPLES)]
    short_side = BUDGETS[device].short_side
    while short_side * _RESOLUTION_STEP <= native_short_side:
        if _measure_restored_iou(paths, label_mapping, short_side) >= _MIN_RESTORED_IOU:
            return short_side
        short_side = round(short_side * _RESOLUTION_STEP)
    return native_short_side


def _measure_restored_iou(
    paths: Sequence[str], label_mapping: LabelMapping, short_side: int
) -> float:
    """Return the lowest class IoU of the masks after downscaling and restoring."""
    scale = InputScale(mode='resize', short_side=short_side)
    original, restored, intersections = np.zeros((3, 256))
    for path in paths:
        mask = label_mapping.convert_to_class_ids(decode_mask(path), path)
        restored_mask = cv2.resize(
            scale.resize_mask(mask),
            mask.shape[::-1],
            interpolation=cv2.INTER_NEAREST_EXACT,
        )
        original += _count_class_ids(mask)
        restored += _count_class_ids(restored_mask)
        intersections += _count_class_ids(mask[mask == restored_mask])
    present = np.flatnonzero(original[:255])
    unions = (original + restored - intersections)[present]
    return float((intersections[present] / unions).min(initial=1))


def _count_class_ids(mask: np.ndarray) -> np.ndarray:
    return cv2.calcHist([mask], [0], None, [256], [0, 256]).ravel()
