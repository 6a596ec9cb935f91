"""Export a checkpoint to ONNX."""

import argparse
from pathlib import Path

from rich.filesize import decimal

from ..export.onnx import export_onnx
from .models import add_checkpoint_arguments, add_resize_arguments, select_sample_images

_MAX_IMAGE_COUNT = 32


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_checkpoint_arguments(parser, 'a checkpoint or a shipped model')
    add_resize_arguments(parser, accept_length=False)
    parser.add_argument('--out', required=True, type=Path, metavar='FILE.onnx')
    parser.add_argument(
        '--images',
        type=Path,
        metavar='DIR',
        help='representative images, to validate the file and to calibrate --int8',
    )
    parser.add_argument(
        '--int8', action='store_true', help='quantize the largest convolutions'
    )
    parser.add_argument(
        '--probabilities',
        action='store_true',
        help='add class probabilities as an output',
    )
    parser.add_argument(
        '--whole',
        action='store_true',
        help='export a slide-mode model without its sliding window',
    )


def run_command(args: argparse.Namespace) -> None:
    output_path = args.out.expanduser()
    images = select_sample_images(args.images, _MAX_IMAGE_COUNT)
    print('Exporting. This takes up to a minute.', flush=True)
    agreement = export_onnx(
        args.model,
        output_path,
        config=args.config,
        allow_imports=args.allow_imports,
        resize=args.resize,
        whole=args.whole,
        probabilities=args.probabilities,
        images=images,
        int8=args.int8,
    )
    inputs = f'{len(images)} of your images' if images else 'synthetic images'
    print(
        f'Wrote {output_path} ({decimal(output_path.stat().st_size)}). On {inputs}, it '
        f'agrees with PyTorch on {agreement:.3%} of pixels.'
    )
