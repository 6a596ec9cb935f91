"""The arguments of the commands that load a config."""

import argparse
from collections.abc import Sequence

from mmengine.config import Config, DictAction

from ..config.loading import load_config_with_overrides, load_run_config

_PATH_KEY_SUFFIXES = (
    'load_from',
    'work_dir',
    'data_root',
    'ann_file',
    '_path',
    'cfg.checkpoint',
    '.teacher',
)


class _OverridesAction(DictAction):
    """Parse KEY=VALUE arguments as MMEngine does, but keep paths as strings."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: Sequence[str],
        option_string: str | None = None,
    ) -> None:
        for argument in values:
            key, _, value = argument.partition('=')
            if key.endswith(_PATH_KEY_SUFFIXES) and value != 'None':
                # MMEngine would parse a path with a comma or a bracket as a list.
                overrides = {**getattr(namespace, self.dest), key: value}
                setattr(namespace, self.dest, overrides)
                continue
            try:
                super().__call__(parser, namespace, [argument], option_string)
            except (ValueError, AssertionError):
                parser.error(
                    '--cfg-options requires KEY=VALUE with balanced brackets, got '
                    f"'{argument}'"
                )


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    """Add `config` and `--cfg-options`."""
    parser.add_argument('config', help='a config file, or the name of a packaged one')
    parser.add_argument(
        '--cfg-options',
        nargs='+',
        action=_OverridesAction,
        default={},
        metavar='KEY=VALUE',
        help='override settings, such as train_cfg.max_iters=500',
    )


def add_data_root_argument(parser: argparse.ArgumentParser) -> None:
    """Add `--data-root`."""
    parser.add_argument('--data-root', metavar='DIR', help='the dataset root directory')


def add_data_arguments(parser: argparse.ArgumentParser, outputs: str) -> None:
    """Add the model arguments, `--data-root`, and a `--work-dir` for `outputs`."""
    add_model_arguments(parser)
    add_data_root_argument(parser)
    parser.add_argument(
        '--work-dir',
        metavar='DIR',
        help=f'the directory for {outputs} (default: work_dirs/CONFIG)',
    )


def add_config_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the data arguments, `--launcher` and `--local-rank`."""
    add_data_arguments(parser, 'logs and checkpoints')
    parser.add_argument(
        '--launcher', choices=['none', 'pytorch', 'slurm', 'mpi'], default='none'
    )
    parser.add_argument(
        '--local_rank', '--local-rank', type=int, default=0, help='set by the launcher'
    )


def read_config(args: argparse.Namespace) -> Config:
    """Load the config that the arguments of `add_model_arguments` specify."""
    data_root = getattr(args, 'data_root', None)
    return load_config_with_overrides(args.config, args.cfg_options, data_root)


def load_config(args: argparse.Namespace) -> Config:
    """Load the run config that the arguments of `add_data_arguments` specify."""
    return load_run_config(
        args.config, args.cfg_options, data_root=args.data_root, work_dir=args.work_dir
    )
