"""Name one page of a TIFF stack as a source string, such as `stack.tif#page=3`."""

import os
import re

_PAGE_SOURCE = re.compile(r'(.+)#page=([0-9]+)', re.DOTALL)


def join_page(path: str, page_index: int) -> str:
    """Return the source string of the zero-based page `page_index` of `path`."""
    return f'{path}#page={page_index}'


def split_page(source: str | os.PathLike[str]) -> tuple[str, int | None]:
    """Return the path in `source`, and its zero-based page index if it has one."""
    source = os.fspath(source)
    match = _PAGE_SOURCE.fullmatch(source)
    return (match[1], int(match[2])) if match else (source, None)
