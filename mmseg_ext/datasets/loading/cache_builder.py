"""Populate the array cache before a run."""

import contextlib
import logging
import shutil
from pathlib import Path
from typing import Any, NamedTuple

from mmengine.dataset import BaseDataset
from mmengine.dist import get_dist_info
from mmengine.logging import print_log
from rich.filesize import decimal

from ...errors import InputError
from ...io.array_cache import get_cache_root
from ...io.images import read_header
from ...runtime.progress import track_progress
from ..base import CheckedSegDataset
from ..parallel import map_in_threads
from ..traversal import iter_leaf_datasets
from .cached_readers import CachedReader, install_cached_readers


class _WorkItem(NamedTuple):
    reader: CachedReader
    dataset: BaseDataset
    sample_index: int


def build_cache(dataset: object) -> None:
    """Make `dataset` read through the cache, and decode the missing entries.

    If the cache is full or read-only, log a warning: samples are then decoded on
    every read.
    """
    items = [
        _WorkItem(reader, leaf, index)
        for leaf in iter_leaf_datasets(dataset)
        for reader in install_cached_readers(leaf)
        for index in range(len(leaf))
        if _is_entry_missing(reader, leaf.get_data_info(index))
    ]
    root = get_cache_root()
    if not items or root is None:
        return
    # Each rank starts at a different offset, and skips entries that others wrote.
    rank, world_size = get_dist_info()
    start = len(items) * rank // world_size
    items = items[start:] + items[:start]
    written_paths: list[Path] = []
    try:
        byte_count = sum(map_in_threads(_estimate_decoded_bytes, items))
        _require_disk_space(root, byte_count)
        print_log(
            f'Caching {len(items)} files, {decimal(byte_count)}, in {root}', 'current'
        )
        results = map_in_threads(lambda item: _write_entry(item, written_paths), items)
        for _ in track_progress(results, len(items), 'Caching'):
            pass
    except OSError as error:
        for path in written_paths:
            path.unlink(missing_ok=True)
        print_log(
            f'No cache in {root}: {error}. Training will be slower. '
            'Set MMSEG_EXT_CACHE to a writable directory with more free space.',
            'current',
            logging.WARNING,
        )


def _require_disk_space(root: Path, byte_count: int) -> None:
    root.mkdir(parents=True, exist_ok=True)
    # The other half is reserved for checkpoints and other users.
    if byte_count > (free_bytes := shutil.disk_usage(root).free) / 2:
        raise OSError(
            f'it needs {decimal(byte_count)}, over half of the free '
            f'{decimal(free_bytes)}'
        )


def _is_entry_missing(reader: CachedReader, data_info: dict[str, Any]) -> bool:
    if data_info.get(reader.PATH_KEY) is None:
        return False
    entry = reader.get_entry(data_info)
    return entry.path is not None and not entry.is_valid()


def _estimate_decoded_bytes(item: _WorkItem) -> int:
    reader, dataset, index = item
    data_info = dataset.get_data_info(index)
    # A mask has the size of its image, and its annotation may have no image header.
    path = data_info.get('img_path') or data_info[reader.PATH_KEY]
    # Decoding reports an unreadable file.
    with contextlib.suppress(InputError):
        height, width, _ = read_header(path, 'image')
        if reader.scale:
            height, width = reader.scale.rule.plan_resize((height, width)).size
        return height * width * reader.CHANNEL_COUNT
    return 0


def _write_entry(item: _WorkItem, written_paths: list[Path]) -> None:
    reader, dataset, index = item
    data_info = dataset.get_data_info(index)
    entry = reader.get_entry(data_info)
    if entry.path is None or entry.is_valid():
        return
    try:
        array = reader.decode_for_cache(data_info)
    except (OSError, InputError) as error:
        # Validation runs next, and reports all such files together.
        if isinstance(dataset, CheckedSegDataset):
            return
        raise InputError(f'Cannot read {entry.source}: {error}. Replace it.') from error
    entry.write_array(reader.resize_array(array))
    written_paths.append(entry.path)
