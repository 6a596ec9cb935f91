"""Convert a checkpoint of HANet's authors."""

import argparse
from pathlib import Path

from ..checkpoints.hanet_conversion import convert_hanet_checkpoint
from .arguments import add_model_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument('checkpoint', help="the authors' .pth file")
    parser.add_argument('--out', required=True, type=Path, help='the file to write')


def run_command(args: argparse.Namespace) -> None:
    tensor_count = convert_hanet_checkpoint(
        args.config, args.checkpoint, args.out, overrides=args.cfg_options
    )
    print(f'Wrote {args.out}, with all {tensor_count} tensors')
