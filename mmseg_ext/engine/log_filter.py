"""Filter the log records on the terminal. The log file receives all of them."""

import logging

from mmengine.logging import MMLogger

_ROUTINE_PREFIXES = (
    'Config:',
    'System environment:',
    'Hooks will be executed',
    'Distributed training is not used',
    'Exp name:',
    'Checkpoints will be saved',
    'paramwise_options',
    'The prefix is not set in metric class',
    '"FileClient" will be deprecated',
    '"HardDiskBackend" is the alias',
)


def _should_display_record(record: logging.LogRecord) -> bool:
    return not str(record.msg).lstrip('\n-').startswith(_ROUTINE_PREFIXES)


def hide_routine_messages(logger: MMLogger) -> None:
    """Hide MMEngine's several hundred startup lines on the terminal."""
    for handler in logger.handlers:
        if not isinstance(handler, logging.FileHandler):
            handler.addFilter(_should_display_record)
