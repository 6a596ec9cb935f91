"""The paths of the inputs and outputs of a prediction run, and its overwrite checks."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

from ..errors import InputError
from ..io.discovery import iter_visible_files
from ..io.image_files import UNREAD_SUFFIXES
from ..io.images import IMAGE_SUFFIXES
from ..io.outputs import assign_output_names, require_replaceable
from ..io.pages import split_page
from ..io.provenance import Provenance, read_provenance
from ..io.video import VIDEO_SUFFIXES

_OUTPUT_SUFFIXES = dict(masks='.png', overlays='.jpg', probabilities='.npy')
#: Each is also the name of a subdirectory of the output directory.
OUTPUT_TYPES = tuple(_OUTPUT_SUFFIXES)


class OutputLayout:
    """Maps each source to `OUTPUT_DIRECTORY/OUTPUT_TYPE/NAME`.

    Args:
        sources: The image files, image pages and video files of one run.
    """

    def __init__(self, output_directory: Path, sources: Sequence[str]) -> None:
        self._output_directory = output_directory
        self._names = assign_output_names(sources)
        self._input_paths = {
            os.path.realpath(split_page(source)[0]) for source in sources
        }

    def get_path(
        self, output_type: str, source: str, frame_index: int | None = None
    ) -> Path:
        """Return the output path of an image, a video frame, or a video's overlay."""
        name, suffix = self._names[source], _OUTPUT_SUFFIXES[output_type]
        if frame_index is not None:
            name = f'{name}/{frame_index:06}'
        elif is_video(source):
            suffix = '.mp4'
        return self._output_directory / output_type / f'{name}{suffix}'

    def require_writable(self, output_types: Collection[str]) -> None:
        """Raise `InputError` if writing `output_types` would lose an existing file."""
        for source in self._names:
            for output_type in output_types:
                for path in self._list_existing_paths(output_type, source):
                    if os.path.realpath(path) in self._input_paths:
                        raise InputError(
                            f'{path} is an input, and would be overwritten. Choose '
                            'another output directory.'
                        )
                    require_replaceable(path, source)

    def delete_stale_outputs(
        self, video: str, output_types: Collection[str], frame_count: int
    ) -> None:
        """Delete the unmodified outputs of `video` that this run did not rewrite."""
        for output_type in OUTPUT_TYPES:
            for path in self._list_existing_paths(output_type, video):
                is_current = output_type in output_types and (
                    output_type == 'overlays' or int(path.stem) < frame_count
                )
                if not (
                    is_current
                    or path.is_symlink()
                    or os.path.realpath(path) in self._input_paths
                    or read_provenance(path, video) is not Provenance.REPLACEABLE
                ):
                    path.unlink()

    def _list_existing_paths(self, output_type: str, source: str) -> list[Path]:
        if is_video(source) and output_type != 'overlays':
            first_path = self.get_path(output_type, source, 0)
            candidates = first_path.parent.glob(f'??????*{first_path.suffix}')
            return [path for path in candidates if path.stem.isdecimal()]
        path = self.get_path(output_type, source)
        return [path] if os.path.lexists(path) else []


def is_video(path: str) -> bool:
    return path.lower().endswith(VIDEO_SUFFIXES)


def list_input_files(directory: Path, output_directory: Path) -> list[str]:
    """Return the images and videos under `directory`, except earlier outputs."""
    suffixes = (*IMAGE_SUFFIXES, *UNREAD_SUFFIXES, *VIDEO_SUFFIXES)
    excluded_directories = [
        excluded
        for excluded in ((output_directory / name).resolve() for name in OUTPUT_TYPES)
        if not directory.resolve().is_relative_to(excluded)
    ]
    return [
        file
        for file in iter_visible_files(directory)
        if file.lower().endswith(suffixes)
        and not any(
            map(Path(os.path.realpath(file)).is_relative_to, excluded_directories)
        )
        and not _is_earlier_output(Path(file), directory)
    ]


def _is_earlier_output(file: Path, directory: Path) -> bool:
    return (
        not set(OUTPUT_TYPES).isdisjoint(file.relative_to(directory).parts)
        and os.access(file, os.R_OK)
        and read_provenance(file) is not Provenance.FOREIGN
    )
