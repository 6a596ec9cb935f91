"""Render a mask over its image, with a legend."""

import functools
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import cv2
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..runtime.terminal import escape_controls
from ..structures.metadata import ClassMetadata

_MAX_NAME_LENGTH = 30
_MAX_LEGEND_HEIGHT_FRACTION = 0.25


def paint_overlay(
    image: np.ndarray,
    mask: np.ndarray,
    class_metadata: ClassMetadata,
    legend: Literal['present', 'all', False] = False,
) -> np.ndarray:
    """Return `image` blended equally with the class colors of `mask`.

    Args:
        image: uint8 RGB (H, W, 3).
        mask: Class ids, as uint8 (H, W).
        legend: List the classes that are 'present' in `mask`, 'all' classes, or none.
    """
    names, palette = class_metadata.classes, class_metadata.palette
    lookup_table = np.zeros((256, 1, 3), np.uint8)
    lookup_table[: len(palette), 0] = palette
    colors = cv2.applyColorMap(np.ascontiguousarray(mask), lookup_table)
    overlay = cv2.addWeighted(image, 0.5, colors, 0.5, 0)
    if legend == 'all':
        _draw_legend(overlay, zip(names, palette, strict=False))
    elif legend:
        pixel_counts = cv2.calcHist([mask], [0], None, [256], [0, 256]).ravel()
        class_ids = pixel_counts[: len(names)].nonzero()[0]
        _draw_legend(overlay, ((names[i], palette[i]) for i in class_ids))
    return overlay


def _draw_legend(
    overlay: np.ndarray, entries: Iterable[tuple[str, tuple[int, ...]]]
) -> None:
    """Draw (name, color) `entries` in rows from the bottom, omitting any overflow."""
    height, width = overlay.shape[:2]
    row_height = max(round(min(height, width) / 30), 13)
    left, bottom = 0, height
    for name, color in entries:
        entry = _render_legend_entry(name, color, row_height)
        if left and left + entry.shape[1] > width:
            left, bottom = 0, bottom - row_height
        if bottom - row_height < (1 - _MAX_LEGEND_HEIGHT_FRACTION) * height:
            return
        entry = entry[:, :width]
        overlay[bottom - row_height : bottom, left : left + entry.shape[1]] = entry
        left += entry.shape[1]


def load_font(size: int) -> ImageFont.FreeTypeFont:
    """Load Matplotlib's bundled DejaVu Sans at `size` pixels."""
    return ImageFont.truetype(
        Path(matplotlib.get_data_path(), 'fonts/ttf/DejaVuSans.ttf'), size
    )


@functools.lru_cache(maxsize=1024)
def _render_legend_entry(name: str, color: tuple[int, ...], height: int) -> np.ndarray:
    font = load_font(round(0.75 * height))
    name = escape_controls(' '.join(name.split()))[:_MAX_NAME_LENGTH]
    width = round(1.7 * height + font.getlength(name))
    entry = Image.new('RGB', (width, height), 'white')
    draw = ImageDraw.Draw(entry)
    draw.rectangle((1, 1, height - 2, height - 2), color)
    draw.text((1.2 * height, height / 2), name, 'black', font, anchor='lm')
    return np.asarray(entry)
