"""Render a grid of augmented training samples."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from mmengine.dataset import BaseDataset
from PIL import Image, ImageDraw, ImageOps
from torch import nn

from ..errors import InputError
from ..io.image_writing import save_png
from ..runtime.seeding import seed_host
from ..runtime.terminal import escape_controls
from ..structures.metadata import ClassMetadata, get_class_metadata
from .overlay import load_font, paint_overlay

_COLUMN_COUNT, _ROW_COUNT = 3, 4
_THUMBNAIL_SIZE, _CAPTION_HEIGHT = 240, 20
_CELL_WIDTH, _CELL_HEIGHT = 2 * _THUMBNAIL_SIZE + 10, _THUMBNAIL_SIZE + _CAPTION_HEIGHT
_CELL_COUNT = _COLUMN_COUNT * _ROW_COUNT
_MAX_READ_ATTEMPTS = 4 * _CELL_COUNT


class _Sample(NamedTuple):
    file_name: str
    #: uint8 RGB (H, W, 3).
    image: np.ndarray
    #: uint8 (H, W).
    mask: np.ndarray


def _iter_samples(
    dataset: BaseDataset, preprocessor: nn.Module | None
) -> Iterator[_Sample]:
    """Yield augmented samples in a fixed random order, skipping unreadable ones."""
    seed_host(0)
    indices = np.resize(np.random.permutation(len(dataset)), _MAX_READ_ATTEMPTS)
    for index in indices.tolist():
        try:
            sample = dataset[index]
        except InputError:
            # Dataset validation reports these files.
            continue
        images = sample['inputs'].expand(3, -1, -1).flip(0)[None].float()
        if augmentations := getattr(preprocessor, 'color_augments', None):
            images = augmentations.train()(images)
        image = images[0].clamp(0, 255).byte().permute(1, 2, 0).contiguous()
        data_sample = sample['data_samples']
        mask = data_sample.gt_sem_seg.data[0].byte()
        yield _Sample(Path(data_sample.img_path).name, image.numpy(), mask.numpy())


def _render_cell(sample: _Sample, class_metadata: ClassMetadata) -> Image.Image:
    thumbnail = ImageOps.contain(
        Image.fromarray(sample.image), (_THUMBNAIL_SIZE, _THUMBNAIL_SIZE)
    )
    mask = Image.fromarray(sample.mask).resize(thumbnail.size, Image.Resampling.NEAREST)
    image = np.asarray(thumbnail)
    overlay = paint_overlay(image, np.asarray(mask), class_metadata, 'present')
    cell = Image.new('RGB', (_CELL_WIDTH, _CELL_HEIGHT), 'white')
    cell.paste(Image.fromarray(np.hstack([image, overlay])), (0, _CAPTION_HEIGHT))
    caption = escape_controls(sample.file_name)[:60]
    ImageDraw.Draw(cell).text((2, 3), caption, 'black', load_font(13))
    return cell


def draw_sample_grid(
    dataset: BaseDataset, preprocessor: nn.Module | None, path: Path
) -> bool:
    """Write a PNG of samples from `dataset`, each next to its overlay, to `path`.

    The `color_augments` of `preprocessor` are applied.

    Returns:
        Whether a file was written, which requires at least one readable sample.
    """
    metainfo = dataset.metainfo
    class_metadata = get_class_metadata(metainfo, len(metainfo['classes']))
    samples = itertools.islice(_iter_samples(dataset, preprocessor), _CELL_COUNT)
    cells = [_render_cell(sample, class_metadata) for sample in samples]
    if not cells:
        return False
    size = _COLUMN_COUNT * _CELL_WIDTH, _ROW_COUNT * _CELL_HEIGHT
    grid = Image.new('RGB', size, 'white')
    for index, cell in enumerate(cells):
        row, column = divmod(index, _COLUMN_COUNT)
        grid.paste(cell, (column * _CELL_WIDTH, row * _CELL_HEIGHT))
    save_png(np.asarray(grid), path)
    return True
