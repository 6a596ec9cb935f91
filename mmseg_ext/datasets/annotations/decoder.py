"""Decode masks through any registered reader, with keys for caching them."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ...errors import InputError
from ...io.array_cache import read_file_signature
from ...io.mask_decoding import DecodedMask
from ...runtime.exceptions import summarize_exception
from .registry import MASK_FILES, create_annotation_reader


@contextmanager
def _translate_errors(path: str, annotation_format: str) -> Iterator[None]:
    """Convert a reader's parsing errors to an `InputError` that names `path`."""
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, LookupError) as error:
        raise InputError(
            f'Cannot read {path} with annotation_format={annotation_format!r} '
            f'({summarize_exception(error)}). Fix or replace it.'
        ) from error


def infer_classes(annotation_format: str, paths: Sequence[str]) -> tuple[str, ...]:
    """Return the class names in the annotations `paths`, or () if they have none."""
    reader = create_annotation_reader(annotation_format)
    try:
        return tuple(reader.read_class_names(paths) or ())
    except (OSError, ValueError, LookupError):
        # Identify the invalid file.
        for path in paths:
            with _translate_errors(path, annotation_format):
                reader.read_class_names([path])
        raise


class MaskDecoder:
    """The reader of `annotation_format`, bound to a dataset's `class_names`."""

    def __init__(
        self, annotation_format: str = MASK_FILES, class_names: Sequence[str] = ()
    ) -> None:
        self._format = annotation_format
        self._reader = create_annotation_reader(annotation_format)
        self._class_names = tuple(class_names)
        # Editing the reader's module invalidates its cache entries.
        self._reader_version = read_file_signature(inspect.getfile(type(self._reader)))

    def decode_annotation(self, annotation_path: str, image_path: str) -> DecodedMask:
        """Return the stored labels (H, W). Any failure to parse is an `InputError`."""
        with _translate_errors(annotation_path, self._format):
            mask = self._reader.read_mask(
                annotation_path, image_path, self._class_names
            )
        if mask.values.ndim != 2 or mask.values.dtype.kind not in 'iu':
            raise InputError(
                f'The labels of {annotation_path} must be integers of shape (height, '
                f'width), got {mask.values.dtype} of shape {mask.values.shape}.'
            )
        return mask

    def get_cache_key(self, image_path: str) -> str:
        """Return all that determines a decoded mask, other than its annotation file."""
        if self._format == MASK_FILES:
            return f'{MASK_FILES} 1'
        # Vector formats depend on the class order, and may depend on the image size.
        image_version = image_path, read_file_signature(image_path)
        return repr(
            (self._format, self._reader_version, self._class_names, image_version)
        )
