"""Keep control characters in class and file names from reaching the terminal."""

import contextlib
import logging
import re
import sys
from typing import Any, TextIO

# C0 and C1 controls, bidirectional overrides, and the surrogates of non-UTF-8 names.
_CONTROLS = '\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff'
_CONTROL = re.compile(f'[{_CONTROLS}]')
_CONTROL_OR_BREAK = re.compile(f'[{_CONTROLS}\t\n]')
# MMEngine's log formatter colors the level name, and resets the color after it.
_COLORED_LEVEL = re.compile(
    r'((?<= - )(?:\x1b\[\d+m)+(?:DEBUG|INFO|WARNING|ERROR)\x1b\[0m)'
)


def escape_controls(text: str, *, multiline: bool = False) -> str:
    """Replace control characters with backslash escapes.

    With `multiline=True`, newlines and tabs are preserved.
    """
    pattern = _CONTROL if multiline else _CONTROL_OR_BREAK
    return pattern.sub(lambda match: match[0].encode('unicode_escape').decode(), text)


def escape_log_record(record: logging.LogRecord) -> bool:
    """Escape the message of `record` in place. Use it as a logging filter."""
    record.msg, record.args = escape_controls(record.getMessage(), multiline=True), ()
    return True


class _EscapingStream:
    def __init__(self, stream: TextIO) -> None:
        self.wrapped_stream = stream

    def write(self, text: str) -> int:
        segments = _COLORED_LEVEL.split(text)
        segments[::2] = [escape_controls(s, multiline=True) for s in segments[::2]]
        self.wrapped_stream.write(''.join(segments))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.wrapped_stream, name)


def escape_stdout() -> contextlib.AbstractContextManager[TextIO]:
    """Escape everything that is written to `sys.stdout` within the context."""
    stream: Any = _EscapingStream(sys.stdout)
    return contextlib.redirect_stdout(stream)


def get_raw_stdout() -> TextIO:
    """Return the stream under `escape_stdout`, for drawing a progress bar."""
    return getattr(sys.stdout, 'wrapped_stream', sys.stdout)
