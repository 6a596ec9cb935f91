"""The arguments of the commands that load a trained model."""

import argparse
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..io.discovery import iter_visible_files
from ..io.images import IMAGE_SUFFIXES


def add_checkpoint_arguments(parser: argparse.ArgumentParser, model_help: str) -> None:
    parser.add_argument('model', help=model_help)
    parser.add_argument(
        '--config', help="the model's config, required for an upstream checkpoint"
    )
    parser.add_argument(
        '--allow-imports',
        action='store_true',
        help="import the checkpoint's custom_imports, if you trust it",
    )


def add_device_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        '--device', help='such as cpu or cuda:1 (default: a GPU if there is one)'
    )


def add_resize_arguments(
    parser: argparse.ArgumentParser, *, accept_length: bool = True
) -> None:
    """Add --no-resize and, with `accept_length`, --resize. Both set `args.resize`."""
    parser.add_argument(
        '--no-resize',
        dest='resize',
        action='store_false',
        help="keep each image's size, without the scale policy or Resize",
    )
    if accept_length:
        parser.add_argument(
            '--resize',
            type=int,
            default=True,
            metavar='N',
            help="resize each image's longer edge to N pixels",
        )


def select_sample_images(directory: Path | None, max_count: int) -> list[str]:
    """Return up to `max_count` evenly spaced images from the `--images` directory."""
    if directory is None:
        return []
    files = [
        file
        for file in iter_visible_files(directory.expanduser())
        if file.lower().endswith(IMAGE_SUFFIXES)
    ]
    if not files:
        raise InputError(f'--images must be a directory of images, got {directory}.')
    indices = np.linspace(0, len(files) - 1, min(len(files), max_count))
    return [files[round(index)] for index in indices]
