"""A disk cache of arrays derived from source files, read by memory mapping.

Each entry is one atomically written file, so it survives a killed process and
concurrent writers. Its header holds the source's size and timestamps, which every
read compares.
"""

import contextlib
import functools
import hashlib
import math
import mmap
import os
import shutil
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from platformdirs import user_cache_dir

from .outputs import write_atomically
from .pages import split_page

# The source's size, mtime and ctime, then the array's dtype, rank and shape.
_HEADER = struct.Struct('<3q8s4q')
_INVALID_ENTRY_ERRORS = OSError, ValueError, struct.error
_DISK_BLOCK_SIZE = 4096
# Included in every key. Increment it when a decoder's output changes for any file.
_DECODER_VERSION = 2
_MARKER_NAME = 'mmseg_ext_source.txt'


def get_cache_root() -> Path | None:
    """Return the cache's root directory, or None if MMSEG_EXT_CACHE is 'off'."""
    return _resolve_cache_root(os.environ.get('MMSEG_EXT_CACHE'))


@functools.cache
def _resolve_cache_root(setting: str | None) -> Path | None:
    setting = setting or user_cache_dir('mmseg_ext')
    return None if setting == 'off' else Path(setting).expanduser()


def _hash_text(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:24]


@functools.lru_cache(maxsize=64)
def _get_entry_directory(root: Path, source_directory: str) -> Path:
    return root / _hash_text(source_directory)


def create_cache_directory(directory: Path, source: str) -> None:
    """Create `directory`, which `iter_cache_directories` attributes to `source`."""
    if not (marker := directory / _MARKER_NAME).exists():
        # The images may be private, and a cluster's scratch disk has other users.
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        marker.write_bytes(os.fsencode(source))


def read_file_signature(source: str) -> tuple[int, int, int] | None:
    """Return the size, mtime and ctime of `source`. None if it is not a local file."""
    path, _ = split_page(source)
    if not os.path.isfile(path):
        return None
    stat = os.stat(path)
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


class CacheEntry:
    """One array of up to three dimensions, derived from a file.

    Args:
        source: The file, or one page of it.
        cache_key: Everything other than `source` that determines the array.
    """

    def __init__(self, source: str, cache_key: str) -> None:
        self.source = os.path.abspath(source)
        #: None if the cache is off, or if `source` is missing or remote.
        self.path: Path | None = None
        root = get_cache_root()
        # Read before decoding, so that a concurrent change leaves a stale entry.
        if root and (signature := read_file_signature(source)):
            self._signature = signature
            directory, name = os.path.split(self.source)
            file_name = _hash_text(f'{name}\0{cache_key}\0{_DECODER_VERSION}')
            self.path = _get_entry_directory(root, directory) / file_name

    def _read_header(self, file: BinaryIO) -> tuple[np.dtype, list[int]]:
        """Return the dtype and shape. Raise ValueError if stale or truncated."""
        fields = _HEADER.unpack(file.read(_HEADER.size))
        size, mtime, ctime, dtype_code, rank, *dimensions = fields
        if (size, mtime, ctime) != self._signature:
            raise ValueError('stale cache entry')
        dtype, shape = np.dtype(dtype_code.decode().strip()), dimensions[:rank]
        expected_size = _HEADER.size + math.prod(shape) * dtype.itemsize
        if file.seek(0, os.SEEK_END) != expected_size:
            raise ValueError('truncated cache entry')
        return dtype, shape

    def is_valid(self) -> bool:
        """Return whether `read_array` would succeed, from the header alone."""
        if self.path is not None:
            with (
                contextlib.suppress(*_INVALID_ENTRY_ERRORS),
                open(self.path, 'rb', buffering=0) as file,
            ):
                self._read_header(file)
                return True
        return False

    def read_array(self) -> np.ndarray | None:
        """Return a copy-on-write array, or None if absent, stale or truncated."""
        if self.path is not None:
            with (
                contextlib.suppress(*_INVALID_ENTRY_ERRORS),
                open(self.path, 'rb', buffering=0) as file,
            ):
                dtype, shape = self._read_header(file)
                buffer = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
                return np.ndarray(shape, dtype, buffer, _HEADER.size)
        return None

    def write_array(self, array: np.ndarray) -> None:
        """Store `array`. Raise OSError if the cache is full or read-only."""
        if self.path is None:
            return
        create_cache_directory(self.path.parent, os.path.dirname(self.source))
        shape = (*array.shape, 0, 0)[:3]
        dtype_code = array.dtype.str.ljust(8).encode()
        # Without a sync, an entry in one disk block is complete or has a bad header.
        needs_sync = _HEADER.size + array.nbytes > _DISK_BLOCK_SIZE
        with (
            write_atomically(self.path, sync=needs_sync) as temporary_path,
            temporary_path.open('wb') as file,
        ):
            file.write(_HEADER.pack(*self._signature, dtype_code, array.ndim, *shape))
            file.write(np.ascontiguousarray(array).data)

    def write_if_possible(self, array: np.ndarray) -> None:
        """Store `array`, unless the cache is full or read-only."""
        with contextlib.suppress(OSError):
            self.write_array(array)

    def read_or_compute(self, compute: Callable[[], np.ndarray]) -> np.ndarray:
        """Return the cached array, or the result of `compute`, which is then stored."""
        if (array := self.read_array()) is not None:
            # A copy, because each memory map holds a file descriptor.
            return array.copy()
        array = compute()
        self.write_if_possible(array)
        return array


class CacheDirectory(NamedTuple):
    """The entries of one source directory."""

    source: str
    path: Path

    def count_bytes(self) -> int:
        return sum(file.stat().st_size for file in self.path.iterdir())

    def delete_entries(self) -> None:
        shutil.rmtree(self.path)


def iter_cache_directories(
    root: Path, source_directory: Path | None = None
) -> Iterator[CacheDirectory]:
    """Yield the directories in `root` that have the cache's marker file.

    Args:
        source_directory: If given, select only the sources inside this directory.
    """
    for marker in root.glob(f'*/{_MARKER_NAME}'):
        source = os.fsdecode(marker.read_bytes())
        if source_directory is None or (
            Path(source).resolve().is_relative_to(source_directory.resolve())
        ):
            yield CacheDirectory(source, marker.parent)
