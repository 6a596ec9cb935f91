"""Train a model from a config."""

import argparse
import os

from ..engine.training import train_model
from .arguments import add_config_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    parser.add_argument(
        '--resume',
        action='store_true',
        help="continue from the work directory's latest checkpoint, if it has one",
    )
    parser.add_argument('--amp', action='store_true', help='use mixed precision')
    parser.add_argument(
        '--auto-scale-lr',
        action='store_true',
        help='scale the learning rate with the total batch size',
    )


def run_command(args: argparse.Namespace) -> None:
    os.environ.setdefault('LOCAL_RANK', str(args.local_rank))
    train_model(
        args.config,
        data_root=args.data_root,
        work_dir=args.work_dir,
        overrides=args.cfg_options,
        resume=args.resume,
        amp=args.amp,
        auto_scale_lr=args.auto_scale_lr,
        launcher=args.launcher,
    )
