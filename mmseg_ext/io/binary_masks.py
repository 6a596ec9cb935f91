"""Tell a binary mask with compression artifacts from a mask of several classes."""

import cv2
import numpy as np

#: Gray levels below this are background with artifacts.
MIN_FOREGROUND_LEVEL = 32
# Larger than a JPEG block, which compression alone can make uniform.
_UNIFORM_KERNEL = np.ones((9, 9), np.uint8)
# Wider than the transition at a blurred edge.
_SOLID_KERNEL = np.ones((3, 3), np.uint8)


def convert_to_gray(colors: np.ndarray) -> np.ndarray:
    """Return the luma of 0xRRGGBB `colors`, which JPEG stores at full resolution."""
    red, green, blue = colors >> 16, colors >> 8 & 255, colors & 255
    luma = (299 * red + 587 * green + 114 * blue + 500) // 1000
    return np.asarray(luma, np.uint8)


def _find_uniform_pixels(values: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    # OpenCV has no int32 morphology, and float32 represents 24-bit colors exactly.
    values = values if values.dtype == np.uint8 else values.astype(np.float32)
    return cv2.morphologyEx(values, cv2.MORPH_GRADIENT, kernel) == 0


def list_solid_labels(values: np.ndarray) -> list[int]:
    """List the labels in `values` (H, W) that fill at least one 3x3 window."""
    labels = np.unique(values[_find_uniform_pixels(values, _SOLID_KERNEL)])
    return [int(label) for label in labels]


def is_binary_mask(values: np.ndarray, levels: np.ndarray) -> bool:
    """Return whether a threshold would merge no two regions of a mask.

    Args:
        values: (H, W) labels or packed colors.
        levels: (H, W) gray levels of the same pixels.
    """
    is_uniform = _find_uniform_pixels(values, _UNIFORM_KERNEL)
    # At the border the window is clipped, and may lie within one block.
    margin = len(_UNIFORM_KERNEL) // 2
    interior = np.s_[margin:-margin, margin:-margin]
    is_foreground = levels >= MIN_FOREGROUND_LEVEL
    for selection in (is_uniform & is_foreground, is_uniform & ~is_foreground):
        labels = values[interior][selection[interior]]
        if labels.size and labels.min() != labels.max():
            return False
    peak = int(levels.max())
    is_midtone = is_foreground & (levels > peak // 4) & (levels < 2 * peak // 3)
    eroded = cv2.erode(is_midtone.view(np.uint8), _SOLID_KERNEL, borderValue=(0,))
    # Compression fills a few windows by chance, in proportion to the foreground.
    return bool(np.count_nonzero(eroded) <= np.count_nonzero(is_foreground) // 200)
