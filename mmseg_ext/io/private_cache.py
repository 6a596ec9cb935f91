"""The cache directory for compiled code."""

import contextlib
import functools
import os
import stat
import tempfile
from pathlib import Path

from .array_cache import create_cache_directory, get_cache_root


def get_private_cache_directory() -> Path:
    """Return a directory that only this user can write to, since its files are code.

    If the cache is disabled or has no such directory, return a temporary one that
    is deleted at exit.
    """
    if cache_root := get_cache_root():
        directory = cache_root / f'engines_{os.getuid()}'
        with contextlib.suppress(OSError):
            create_cache_directory(directory, 'compiled models')
            status = directory.stat()
            if (
                status.st_uid == os.getuid()
                and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
                and os.access(directory, os.W_OK)
            ):
                return directory
    return Path(_get_temporary_directory().name)


@functools.cache
def _get_temporary_directory() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix='mmseg_ext_')
