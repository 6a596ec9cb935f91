"""Copy a checkpoint without its optimizer state, log history and data paths."""

import argparse
from pathlib import Path

from mmseg_ext import InputError
from mmseg_ext.checkpoints.publishing import publish_checkpoint

if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('checkpoint', help='the checkpoint to read')
    parser.add_argument('out', type=Path, help='the file to create')
    args = parser.parse_args()
    try:
        publish_checkpoint(args.checkpoint, args.out)
    except InputError as error:
        parser.exit(1, f'error: {error}\n')
    print(f'Wrote {args.out}')
