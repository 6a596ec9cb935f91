"""Read a split list: a text file with one sample name per line."""

import csv
import re
from collections.abc import Collection
from pathlib import Path

import ftfy

from ..errors import InputError, Issue, IssueCode
from ..io.discovery import normalize_name
from .annotations.pairing import PAGE_SEPARATOR


def read_split_list(
    path: Path, known_names: Collection[str]
) -> tuple[list[str], list[Issue]]:
    """Return the listed names, and an issue for each one not in `known_names`.

    The name of a stack selects all of its pages.

    Raises:
        InputError: If the file is unreadable or empty.
    """
    selections = _group_pages(known_names) | {name: [name] for name in known_names}
    names, issues = [], []
    for line_number, line in enumerate(_read_lines(path), start=1):
        name = line if line in selections else _strip_spreadsheet_syntax(line)
        if name in selections:
            names += selections[name]
        elif name:
            example = next(iter(known_names), '')
            message = (
                f'{path}, line {line_number}: there is no image named {name[:200]!r}. '
                f'List one name per line, such as {example!r}, with no suffix and no '
                'header.'
            )
            issues.append(Issue(str(path), IssueCode.UNKNOWN_LIST_ENTRY, message))
    if not names and not issues:
        raise InputError(f'The split list {path} is empty. List at least one image.')
    return names, issues


def _read_lines(path: Path) -> list[str]:
    try:
        text, _ = ftfy.guess_bytes(path.read_bytes())
    except FileNotFoundError as error:
        raise InputError(
            f'The split list {path.absolute()} does not exist. Create it with one '
            'sample name per line, select another split, or change ann_file.'
        ) from error
    except (OSError, UnicodeError) as error:
        raise InputError(
            f'Cannot read the split list {path.absolute()} ({error}). '
            'Set ann_file to a text file.'
        ) from error
    return re.split('\r\n|\r|\n', normalize_name(text.lstrip('\ufeff')))


def _group_pages(names: Collection[str]) -> dict[str, list[str]]:
    """Map the name of each stack to the names of its pages."""
    stacks: dict[str, list[str]] = {}
    for name in names:
        stack_name, _, page_index = name.rpartition(PAGE_SEPARATOR)
        if stack_name and page_index.isdigit():
            stacks.setdefault(stack_name, []).append(name)
    return stacks


def _strip_spreadsheet_syntax(line: str) -> str:
    """Remove the quotes and the empty cells of a one-column spreadsheet export."""
    line = line.strip().strip(',;\t').strip()
    if not line.startswith('"'):
        return line
    return next(csv.reader([line], delimiter='\x1f'), [''])[0].strip()
