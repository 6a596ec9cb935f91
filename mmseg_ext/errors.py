"""Errors in user input, and the issues that dataset validation reports."""

import difflib
import enum
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

_MAX_LISTED_ISSUES = 10


class InputError(ValueError):
    """An invalid file, config or option, which the user can fix.

    The message names the file or key, the cause and the remedy. The commands
    print it without a traceback.
    """


class IssueCode(enum.StrEnum):
    """The category of an `Issue`."""

    INVALID_CONFIG = enum.auto()
    DUPLICATE_SAMPLE = enum.auto()
    MISSING_MASK = enum.auto()
    PAGE_COUNT_MISMATCH = enum.auto()
    UNKNOWN_LIST_ENTRY = enum.auto()
    UNREADABLE_IMAGE = enum.auto()
    UNREADABLE_MASK = enum.auto()
    SIZE_MISMATCH = enum.auto()
    UNKNOWN_LABEL = enum.auto()
    VALUE_OUT_OF_RANGE = enum.auto()
    MISSING_VALUE_RANGE = enum.auto()
    NO_LABELED_PIXELS = enum.auto()
    SINGLE_CLASS = enum.auto()
    CLASS_MISMATCH = enum.auto()
    SPLIT_OVERLAP = enum.auto()
    UNWRITABLE_OUTPUT = enum.auto()
    # These are warnings, and do not stop training.
    UNTRAINED_CLASS = enum.auto()
    UNPAIRED_MASK = enum.auto()
    UNLISTED_IMAGE = enum.auto()
    UNVERIFIED_ORIENTATION = enum.auto()


class Issue(NamedTuple):
    """One error or warning about a dataset."""

    #: The file or directory at fault, or '' if there is no single one.
    path: str
    code: IssueCode
    #: Complete sentences, which include the path and the remedy.
    message: str

    @classmethod
    def from_error(cls, path: object, code: IssueCode, error: InputError) -> Self:
        return cls(str(path), code, str(error))

    def __str__(self) -> str:
        return self.message


class DatasetError(InputError):
    """An `InputError` that carries every issue, even those that its message omits."""

    def __init__(self, message: str, issues: Sequence[Issue] = ()) -> None:
        super().__init__(message)
        self.issues = tuple(issues)


def raise_issues(issues: Iterable[Issue]) -> None:
    """Raise a `DatasetError` that lists the first few `issues`, if there are any."""
    unique_issues = list(dict.fromkeys(issues))
    if not unique_issues:
        return
    lines = [issue.message for issue in unique_issues[:_MAX_LISTED_ISSUES]]
    if len(unique_issues) > 1:
        lines.insert(0, f'The data has {len(unique_issues)} errors:')
    if len(unique_issues) > _MAX_LISTED_ISSUES:
        lines.append('mmseg-ext check lists them all.')
    raise DatasetError('\n  '.join(lines), unique_issues)


def format_truncated_list(items: Sequence[object], limit: int = 3) -> str:
    """Join the first `limit` of `items` with commas, and count the remainder."""
    text = ', '.join(str(item) for item in items[:limit])
    return text if len(items) <= limit else f'{text} and {len(items) - limit} more'


def suggest_closest_match(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the choice closest to `word`, or ''."""
    matches = difflib.get_close_matches(word, list(choices), n=1, cutoff=0.7)
    return f" Did you mean '{matches[0]}'?" if matches else ''
