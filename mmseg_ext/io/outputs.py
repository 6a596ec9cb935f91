"""The output policy: writes are atomic, and replace only an unmodified result."""

import os
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ..errors import InputError, format_truncated_list
from .pages import split_page
from .provenance import Provenance, add_record, embed_record, read_provenance

_REFUSAL_CAUSES = {
    Provenance.FOREIGN: 'is not an earlier result of mmseg_ext',
    Provenance.MODIFIED: 'was modified after mmseg_ext wrote it',
    Provenance.OTHER_SOURCE: 'is the result of an input other than {source}',
}


@contextmanager
def write_atomically(
    path: Path, suffix: str = '.tmp', *, sync: bool = True
) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the block succeeds.

    This replaces any file: use it directly only for caches and a run's internal state.
    With `sync=False` the write is atomic under SIGKILL, but not under power loss.
    """
    temporary = path.with_name(f'.{path.name[:40]}.{uuid.uuid4().hex[:8]}{suffix}')
    try:
        yield temporary
        if sync:
            with temporary.open('rb+') as file:
                os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        # A failed write() names no file, and a failed open() the temporary one.
        if error.errno and error.filename in (None, str(temporary)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        with suppress(OSError):
            temporary.unlink()


def require_directory(directory: Path) -> None:
    """Raise `InputError` unless `directory` is writable or can be created."""
    existing = next(filter(os.path.lexists, (directory, *directory.absolute().parents)))
    if not existing.is_dir():
        raise InputError(f'{existing} is a file. Choose a directory for the output.')
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f'{existing} is not writable. Choose another output path.')


def require_replaceable(path: Path, source: str | None = None) -> None:
    """Raise `InputError` if writing `path` would lose data. Call it early.

    Args:
        source: The input file or page that `path` is named after. With None, the
            unmodified result of any source may be replaced.
    """
    if not os.path.lexists(path):
        require_directory(path.parent)
    elif cause := _find_refusal_cause(path, source):
        raise InputError(
            f'{path} {cause}, and would be overwritten. Move or delete it, or choose '
            'another output path.'
        )


def _find_refusal_cause(path: Path, source: str | None) -> str | None:
    if path.is_symlink():
        return 'is a symbolic link'
    if path.is_file() and not path.stat().st_size:
        # A placeholder, as from `tempfile`, holds no data.
        return None
    cause = _REFUSAL_CAUSES.get(read_provenance(path, source))
    return cause and cause.format(source=source)


@contextmanager
def _replace_output(path: Path, source: str | None, *, sync: bool) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path, sync=sync) as temporary:
        yield temporary
        # The file may have appeared or changed since the caller's check.
        require_replaceable(path, source)


def write_output(path: Path, content: bytes, source: str | None = None) -> None:
    """Write `content`, an encoded file of the type of `path`'s suffix, as a result.

    Encode in memory: Pillow's JPEG encoder ignores a short write to a file.
    """
    with _replace_output(path, source, sync=False) as temporary:
        temporary.write_bytes(embed_record(content, path.suffix, source))


@contextmanager
def stage_output(
    path: Path, source: str | None = None, *, sync: bool = True
) -> Iterator[Path]:
    """Yield a temporary path for a large result, and commit it to `path` on success."""
    with _replace_output(path, source, sync=sync) as temporary:
        yield temporary
        add_record(temporary, path.suffix, source)


def require_absent(paths: Iterable[Path]) -> None:
    """Raise `InputError` unless each of `paths` can be created as a new file."""
    paths = list(paths)
    if existing := [path for path in paths if os.path.lexists(path)]:
        raise InputError(
            f'{format_truncated_list(existing)} already exists, and would be '
            'overwritten. Move or delete it, or choose another output path.'
        )
    for path in paths:
        require_directory(path.parent)


def create_files(contents: Mapping[Path, bytes]) -> None:
    """Create all the files of `contents` or, if one exists or fails, none of them."""
    require_absent(contents)
    with ExitStack() as rollback:
        for path, content in contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with write_atomically(path) as temporary:
                temporary.write_bytes(content)
                require_absent([path])
            rollback.callback(path.unlink)
        rollback.pop_all()


def assign_output_names(sources: Sequence[str]) -> dict[str, str]:
    """Name each source's results: by its file's stem, and `STEM/000000` for a page."""
    pages = {source: split_page(source) for source in sources}
    names = _name_files([file for file, _ in pages.values()])
    return {
        source: names[file] if index is None else f'{names[file]}/{index:06}'
        for source, (file, index) in pages.items()
    }


def _name_files(paths: Sequence[str]) -> dict[str, str]:
    """Name files uniquely, ignoring case. Equal stems get their relative paths."""
    absolute_paths = {path: os.path.abspath(path) for path in paths}
    names = {path: Path(path).stem for path in absolute_paths}
    stem_counts = Counter(name.casefold() for name in names.values())
    colliding_paths = [
        path for path in absolute_paths if stem_counts[names[path].casefold()] > 1
    ]
    used_names = {stem for stem, count in stem_counts.items() if count == 1}
    directories = [os.path.dirname(absolute_paths[path]) for path in colliding_paths]
    root = os.path.commonpath(directories or ['.'])
    for path in colliding_paths:
        name = os.path.relpath(absolute_paths[path], root)
        while name.casefold() in used_names:
            name += '_'
        used_names.add(name.casefold())
        names[path] = name
    return names
