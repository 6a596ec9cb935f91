"""Annotation formats. Each is one `AnnotationReader` module and one registry line."""

from .base import IGNORE_LABEL, AnnotationReader
from .decoder import MaskDecoder, infer_classes
from .registry import ANNOTATION_READERS, MASK_FILES, create_annotation_reader

__all__ = [
    'ANNOTATION_READERS',
    'IGNORE_LABEL',
    'MASK_FILES',
    'AnnotationReader',
    'MaskDecoder',
    'create_annotation_reader',
    'infer_classes',
]
