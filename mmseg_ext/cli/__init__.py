"""The `mmseg-ext` command."""

import argparse
import errno
import io
import os
import sys
import warnings
from collections.abc import Sequence

from ..compat.tracebacks import strip_worker_traceback
from ..config.exceptions import convert_config_errors
from ..errors import InputError
from ..runtime.terminal import escape_controls, escape_stdout
from ..version import __version__
from . import (
    analyze,
    benchmark,
    cache,
    check,
    convert_hanet,
    export,
    init,
    predict,
    test,
    train,
)

COMMANDS = {
    'init': init,
    'check': check,
    'train': train,
    'test': test,
    'predict': predict,
    'export': export,
    'benchmark': benchmark,
    'analyze': analyze,
    'cache': cache,
    'convert-hanet': convert_hanet,
}
_UNACTIONABLE_WARNINGS = (
    '``build_.*`` would be deprecated',
    'The draw is False',
    'This DataLoader will create',
    'For binary segmentation, we suggest',
    '.*torch.cuda.amp.*is deprecated',
)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, and return its exit status."""
    parser = argparse.ArgumentParser(prog='mmseg-ext')
    parser.add_argument('--version', action='version', version=__version__)
    commands = parser.add_subparsers(dest='command', required=True)
    for name, module in COMMANDS.items():
        summary = module.__doc__
        module.add_arguments(
            commands.add_parser(name, help=summary, description=summary)
        )
    args = parser.parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Class and file names may have characters outside the terminal's encoding.
        sys.stdout.reconfigure(errors='backslashreplace')
    for pattern in _UNACTIONABLE_WARNINGS:
        warnings.filterwarnings('ignore', message=pattern)
    try:
        with escape_stdout(), convert_config_errors():
            COMMANDS[args.command].run_command(args)
    except KeyboardInterrupt:
        print('Interrupted.', file=sys.stderr)
        return 130
    except (InputError, OSError) as error:
        if os.environ.get('MMSEG_EXT_TRACEBACK'):
            raise
        print(f'error: {_format_input_error(error)}', file=sys.stderr)
        return 1
    return 0


def _format_input_error(error: InputError | OSError) -> str:
    message = strip_worker_traceback(error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        message += '. Free disk space, then rerun the command.'
    return escape_controls(message, multiline=True)
