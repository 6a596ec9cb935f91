"""The annotation formats that a dataset's `annotation_format` can select."""

import importlib

from ...errors import InputError, suggest_closest_match
from .base import AnnotationReader

#: The default format.
MASK_FILES = 'mask_files'

#: 'MODULE:CLASS' of each format. A module is imported on first use, so it may have
#: optional dependencies. A leading dot means this package.
ANNOTATION_READERS: dict[str, str] = {
    MASK_FILES: '.mask_files:MaskFileReader',
}


def create_annotation_reader(annotation_format: str) -> AnnotationReader:
    """Instantiate the reader that is registered as `annotation_format`."""
    if annotation_format not in list(ANNOTATION_READERS):
        suggestion = suggest_closest_match(str(annotation_format), ANNOTATION_READERS)
        raise InputError(
            f'annotation_format must be one of {sorted(ANNOTATION_READERS)}, got '
            f'{annotation_format!r}.{suggestion}'
        )
    module_name, _, class_name = ANNOTATION_READERS[annotation_format].partition(':')
    module = importlib.import_module(module_name, __package__)
    reader: AnnotationReader = getattr(module, class_name)()
    return reader
