"""Silence the exporter's and the quantizer's loggers."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def disable_logging(level: int) -> Iterator[None]:
    """Disable records up to `level`, then restore the caller's setting."""
    previous_level = logging.root.manager.disable
    logging.disable(max(level, previous_level))
    try:
        yield
    finally:
        logging.disable(previous_level)
