"""Evaluate a checkpoint, and write its predictions."""

import argparse
import os

from ..engine.evaluation import evaluate_model
from .arguments import add_config_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    parser.add_argument('checkpoint', help='the weights, such as iter_N.pth')
    parser.add_argument(
        '--split', metavar='NAME', help='read this split, such as test, instead of val'
    )
    parser.add_argument(
        '--out',
        metavar='DIR',
        help='write a mask for every image, and for Cityscapes submission.zip',
    )
    parser.add_argument(
        '--show-dir', metavar='DIR', help='write an overlay for every image'
    )
    parser.add_argument('--show', action='store_true', help='show results in a window')
    parser.add_argument(
        '--wait-time', type=float, default=2, help='seconds to show each result'
    )
    parser.add_argument('--tta', action='store_true', help='average scales and flips')


def run_command(args: argparse.Namespace) -> None:
    os.environ.setdefault('LOCAL_RANK', str(args.local_rank))
    evaluate_model(
        args.config,
        args.checkpoint,
        data_root=args.data_root,
        work_dir=args.work_dir,
        overrides=args.cfg_options,
        split=args.split,
        mask_directory=args.out,
        overlay_directory=args.show_dir,
        tta=args.tta,
        show=args.show,
        wait_time=args.wait_time,
        launcher=args.launcher,
    )
