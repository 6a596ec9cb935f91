"""Encode masks, overlays and figures, and write them under the output policy."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from ..structures.metadata import ClassMetadata
from .outputs import write_output

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def save_png(
    pixels: np.ndarray,
    path: Path,
    source: str | None = None,
    palette: Sequence[int] | None = None,
) -> None:
    """Write `pixels` losslessly. `palette`, as flat RGB, applies to 8-bit indices."""
    image, buffer = Image.fromarray(pixels), io.BytesIO()
    if palette and image.mode == 'L':
        image.putpalette(palette)
    # With few colors Pillow would pack the indices, which some readers mishandle.
    image.save(buffer, format='PNG', compress_level=1, bits=8)
    write_output(path, buffer.getvalue(), source)


def save_mask(
    mask: np.ndarray,
    class_metadata: ClassMetadata,
    path: Path,
    source: str | None = None,
) -> None:
    """Write the (H, W) class ids of `mask` as an indexed PNG."""
    save_png(mask, path, source, np.array(class_metadata.palette, np.uint8).tobytes())


def save_overlay(overlay: np.ndarray, path: Path, source: str | None = None) -> None:
    """Write the uint8 RGB (H, W, 3) `overlay` as a JPEG."""
    buffer = io.BytesIO()
    Image.fromarray(overlay).save(buffer, format='JPEG', quality=90)
    write_output(path, buffer.getvalue(), source)


def save_figure(figure: 'Figure', path: Path) -> None:
    """Write the Matplotlib `figure` as a PNG."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format='png', metadata=dict(Software=None))
    write_output(path, buffer.getvalue())
