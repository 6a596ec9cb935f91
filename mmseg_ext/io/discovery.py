"""List the files in a directory tree, and derive sample names from their paths."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Self

from ..errors import Issue, IssueCode

_HIDDEN_PREFIXES = ('.', '__MACOSX')
_SUFFIX_ALIASES = {'.jpg': '.jpeg', '.jpeg': '.jpg', '.tif': '.tiff', '.tiff': '.tif'}


def iter_visible_files(directory: Path) -> Iterator[str]:
    """Yield the files below `directory` in sorted order, skipping hidden entries."""
    for parent, subdirectories, names in os.walk(directory, followlinks=True):
        # A symbolic link to an ancestor would be a cycle.
        ancestors = {os.path.realpath(p) for p in (Path(parent), *Path(parent).parents)}
        subdirectories[:] = sorted(
            name
            for name in subdirectories
            if not name.startswith(_HIDDEN_PREFIXES)
            and os.path.realpath(os.path.join(parent, name)) not in ancestors
        )
        for name in sorted(names):
            if not name.startswith(_HIDDEN_PREFIXES):
                yield os.path.join(parent, name)


def normalize_name(name: str) -> str:
    """Convert `name` to Unicode NFC, with forward slashes."""
    return unicodedata.normalize('NFC', name).replace('\\', '/')


def remove_subdirectory(path: str, subdirectory: str) -> str | None:
    """Remove the last component `subdirectory` from `path`. None if it has none."""
    if not subdirectory:
        return path
    before, match, after = f'/{path}'.rpartition(f'/{subdirectory}/')
    return f'{before}/{after}'[1:] if match else None


class FilePattern(NamedTuple):
    """The case-insensitive text before and after the sample name in a file name."""

    prefix: str = ''
    suffixes: tuple[str, ...] = ()
    #: A path component that every file has and the sample name omits.
    subdirectory: str = ''

    def add_suffix_aliases(self) -> Self:
        """Return a pattern that also accepts .jpeg for .jpg, .tiff for .tif, etc."""
        aliases = [
            suffix[: -len(extension)] + alias
            for suffix in self.suffixes
            for extension, alias in _SUFFIX_ALIASES.items()
            if suffix.lower().endswith(extension)
        ]
        return self._replace(suffixes=tuple(dict.fromkeys([*self.suffixes, *aliases])))

    def replace_extensions(self, extension: str) -> Self:
        """Return a pattern whose suffixes all end in `extension`, such as '.jpg'."""
        suffixes = (suffix.rpartition('.')[0] + extension for suffix in self.suffixes)
        return self._replace(suffixes=tuple(suffixes))

    def match_sample_name(self, relative_path: str) -> str | None:
        """Return the sample name in `relative_path`, or None if it does not match."""
        path = remove_subdirectory(normalize_name(relative_path), self.subdirectory)
        if path is None:
            return None
        directory, slash, name = path.rpartition('/')
        lowercase = name.lower()
        lengths = [len(s) for s in self.suffixes if lowercase.endswith(s.lower())]
        if not lengths or not lowercase.startswith(self.prefix.lower()):
            return None
        return directory + slash + name[len(self.prefix) : len(name) - max(lengths)]


def find_files(
    directory: Path, pattern: FilePattern, competing_pattern: FilePattern | None = None
) -> tuple[dict[str, str], list[Issue]]:
    """Return the path of each sample name, and an issue for each duplicate name.

    A file is skipped if `competing_pattern` matches more of its name than `pattern`.
    """
    paths: dict[str, str] = {}
    issues = []
    start = len(os.path.join(directory, ''))
    for path in iter_visible_files(directory):
        if (name := pattern.match_sample_name(path[start:])) is None:
            continue
        if competing_pattern is not None:
            competing_name = competing_pattern.match_sample_name(path[start:])
            if competing_name is not None and len(competing_name) < len(name):
                continue
        if paths.setdefault(name, path) != path:
            message = f'{paths[name]} and {path} name the same sample. Remove one.'
            issues.append(Issue(path, IssueCode.DUPLICATE_SAMPLE, message))
    return dict(sorted(paths.items())), issues
