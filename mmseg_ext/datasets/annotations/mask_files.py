"""Annotations stored as images, with one label per pixel."""

from collections.abc import Sequence

from ...io.images import MASK_SUFFIXES
from ...io.mask_decoding import DecodedMask, decode_mask
from ..samples import DatasetLayout, SampleIndex
from .pairing import pair_files


class MaskFileReader:
    """The `AnnotationReader` for one mask file, or one TIFF page, per image."""

    def list_samples(self, layout: DatasetLayout) -> SampleIndex:
        # `LabelMapping` decides whether a JPEG mask is usable.
        return pair_files(layout, MASK_SUFFIXES, fallback_extension='.jpg')

    def read_class_names(self, annotation_paths: Sequence[str]) -> None:
        return None

    def read_mask(
        self, annotation_path: str, image_path: str, class_names: Sequence[str]
    ) -> DecodedMask:
        return decode_mask(annotation_path)
