"""Segment images, directories and videos."""

import argparse
import sys
from pathlib import Path

from ..errors import InputError
from ..inference import Predictor, predict_files
from ..inference.backends.registry import list_exported_suffixes
from ..inference.output_layout import OUTPUT_TYPES
from ..inference.predictor import PRECISIONS
from ..runtime.terminal import escape_controls
from .models import add_checkpoint_arguments, add_device_argument, add_resize_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    suffixes = ', '.join(list_exported_suffixes())
    add_checkpoint_arguments(
        parser, f'a checkpoint, a shipped model, or an exported file ({suffixes})'
    )
    parser.add_argument(
        'inputs', nargs='+', metavar='INPUT', help='images, directories or videos'
    )
    parser.add_argument(
        '--out', required=True, type=Path, metavar='DIR', help='the output directory'
    )
    add_resize_arguments(parser)
    for name in ('masks', 'overlays', 'legend'):
        parser.add_argument(
            f'--no-{name}', dest=name, action='store_false', help=f'omit the {name}'
        )
    parser.add_argument(
        '--probabilities',
        action='store_true',
        help='also write class probabilities as .npy',
    )
    add_device_argument(parser)
    parser.add_argument(
        '--precision',
        choices=PRECISIONS,
        default='auto',
        help='auto allows 16-bit floats in an optimized backend',
    )
    parser.add_argument(
        '--no-compile',
        dest='compile',
        action='store_false',
        help='use eager PyTorch only',
    )
    parser.add_argument(
        '--warmup',
        type=int,
        nargs=2,
        metavar=('H', 'W'),
        help='optimize the backend for this image size before predicting',
    )


def run_command(args: argparse.Namespace) -> None:
    output_types = [name for name in OUTPUT_TYPES if getattr(args, name)]
    if not output_types:
        raise InputError(
            '--no-masks with --no-overlays leaves nothing to write. Remove one, or add '
            '--probabilities.'
        )
    if args.warmup and not args.compile:
        raise InputError('--warmup and --no-compile are mutually exclusive.')
    predictor = Predictor(
        args.model,
        args.device,
        config=args.config,
        allow_imports=args.allow_imports,
        precision=args.precision,
        compile=args.compile,
        resize=args.resize,
    )
    if args.warmup:
        print('Warming up. The first time takes about half a minute.', flush=True)
    image_count, elapsed_seconds, failures = predict_files(
        predictor,
        args.inputs,
        args.out,
        output_types=output_types,
        legend=args.legend,
        warmup_size=args.warmup,
        show_progress=True,
        on_failure=_print_failure,
    )
    if image_count:
        noun = 'image' if image_count == 1 else 'images'
        print(
            f'Wrote {", ".join(output_types)} for {image_count} {noun} to {args.out} '
            f'({image_count / elapsed_seconds:.1f} images/s, {predictor.engine} engine)'
        )
    if failures:
        raise InputError(f'{len(failures)} of the inputs failed, as listed above.')


def _print_failure(message: str) -> None:
    # A single write keeps the lines of concurrent threads separate.
    sys.stderr.write(f'error: {escape_controls(message)}\n')
