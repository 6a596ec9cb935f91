"""Show or clear the cache of decoded images and masks."""

import argparse
from pathlib import Path

from rich.filesize import decimal

from ..io.array_cache import get_cache_root, iter_cache_directories


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        'directory', nargs='?', help='select only the entries of this dataset directory'
    )
    parser.add_argument('--clear', action='store_true', help='delete the entries')


def run_command(args: argparse.Namespace) -> None:
    root = get_cache_root()
    if root is None:
        print('The cache is off: MMSEG_EXT_CACHE=off')
        return
    source = Path(args.directory).expanduser().resolve() if args.directory else None
    total_bytes = 0
    for directory in sorted(iter_cache_directories(root, source)):
        byte_count = directory.count_bytes()
        total_bytes += byte_count
        print(f'{decimal(byte_count):>10}  {directory.source}')
        if args.clear:
            directory.delete_entries()
    if source and not total_bytes:
        print(f'Nothing is cached for {source}')
    action = 'cleared from' if args.clear else 'in'
    print(f'{decimal(total_bytes):>10}  {action} {root}')
