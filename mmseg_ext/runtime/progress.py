"""Report the progress of long operations."""

import sys
import time
from collections.abc import Iterable, Iterator

from mmengine.dist import is_main_process
from rich.console import Console
from rich.markup import escape
from rich.progress import Progress

from .terminal import escape_controls, escape_stdout, get_raw_stdout

_LOG_INTERVAL_SECONDS = 10


def track_progress[Item](
    items: Iterable[Item], total: int, description: str
) -> Iterator[Item]:
    """Yield `items`, with a progress bar on a terminal and periodic lines otherwise.

    Only the main process reports. A `total` of 0 means that the length is unknown.
    """
    description = escape_controls(description)
    if not is_main_process():
        yield from items
    elif sys.stdout.isatty():
        progress = Progress(console=Console(file=get_raw_stdout()), transient=True)
        # `progress` replaces `sys.stdout` with a proxy that interprets escape codes.
        with progress, escape_stdout():
            yield from progress.track(
                items, total or None, description=escape(description)
            )
    else:
        last_log_time = time.monotonic()
        for item_count, item in enumerate(items, start=1):
            if time.monotonic() - last_log_time > _LOG_INTERVAL_SECONDS:
                print(f'{description}: {item_count} of {total}', flush=True)
                last_log_time = time.monotonic()
            yield item
