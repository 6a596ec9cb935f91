"""Choose the threshold of binary masks that have compression artifacts."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from ..datasets.parallel import map_in_threads
from ..datasets.validation.file_statistics import MaskStatistics
from ..errors import InputError
from ..io.binary_masks import MIN_FOREGROUND_LEVEL, is_binary_mask, list_solid_labels
from ..io.mask_decoding import decode_mask

_MIN_ARTIFACT_LABELS = 16
_SAMPLED_FILES = 8
# The error of a uniform region's level after compression.
_LEVEL_TOLERANCE = 16
_MIN_REGION_PIXELS = 64


def find_artifact_example(masks: Mapping[str, MaskStatistics]) -> str | None:
    """Return a mask if most labels occur only as scattered pixels, in a sample."""
    paths = sorted(masks, key=lambda path: -len(masks[path].counts))[:_SAMPLED_FILES]
    if len(masks[paths[0]].counts) < _MIN_ARTIFACT_LABELS:
        return None
    counts: Counter[int] = Counter()
    solid_labels: set[int] = set()
    for path in paths:
        mask = decode_mask(path)
        is_transparent = mask.is_transparent
        values = np.where(
            False if is_transparent is None else is_transparent, 0, mask.values
        )
        labels, label_counts = np.unique(values, return_counts=True)
        counts.update(dict(zip(labels.tolist(), label_counts.tolist(), strict=True)))
        solid_labels.update(list_solid_labels(values))
    solid_pixel_count = sum(counts[label] for label in solid_labels)
    is_scattered = len(counts) >= max(2 * len(solid_labels), _MIN_ARTIFACT_LABELS)
    return paths[0] if is_scattered and 2 * solid_pixel_count > counts.total() else None


def choose_threshold(masks: Mapping[str, MaskStatistics]) -> int | None:
    """Return the gray level that separates the two classes, if the masks need one."""
    lossy_paths = [path for path, mask in masks.items() if mask.labels.is_lossy]
    histograms = {path: _count_levels(mask) for path, mask in masks.items()}
    total = np.sum(list(histograms.values()), axis=0)
    # Ringing leaves the levels next to black and, in most datasets, next to white.
    if not lossy_paths and not (
        total[[0, 1, 254, 255]].all()
        or (total[:3].all() and find_artifact_example(masks))
    ):
        return None
    level = MIN_FOREGROUND_LEVEL + int(total[MIN_FOREGROUND_LEVEL:].argmax())
    invalid_paths = (
        [path for path in masks if not _has_levels(histograms[path], level)]
        if total[level]
        else list(masks)
    ) or _list_multiclass_files(sorted(masks.keys() - lossy_paths))
    if not invalid_paths:
        return 128 if level >= 255 - _LEVEL_TOLERANCE else (level + 1) // 2
    if lossy_paths:
        raise InputError(
            f'{lossy_paths[0]} has a lossy format, which adds spurious labels, and '
            f'{invalid_paths[0]} is not black with the one bright foreground level of '
            'binary masks. Multiclass masks must be lossless: export them as PNG.'
        )
    return None


def _count_levels(mask: MaskStatistics) -> np.ndarray:
    levels = mask.labels.get_gray_levels().clip(0, 255).astype(np.int64)
    return np.bincount(levels, mask.counts, minlength=256)


def _has_levels(histogram: np.ndarray, foreground_level: int) -> bool:
    """Return whether one file's `histogram` matches `foreground_level`."""
    if np.flatnonzero(histogram).tolist() == [0, 1]:
        return False
    foreground = histogram[MIN_FOREGROUND_LEVEL:]
    level = MIN_FOREGROUND_LEVEL + int(foreground.argmax())
    has_region = histogram[level] >= max(_MIN_REGION_PIXELS, foreground.sum() / 8)
    return not has_region or abs(level - foreground_level) <= _LEVEL_TOLERANCE


def _list_multiclass_files(paths: list[str]) -> list[str]:
    def is_binary_file(path: str) -> bool:
        mask = decode_mask(path)
        return is_binary_mask(mask.values, mask.get_gray_levels())

    results = map_in_threads(is_binary_file, paths)
    return [
        path for path, is_binary in zip(paths, results, strict=True) if not is_binary
    ]
