"""The interface between a dataset and an annotation format."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from ...io.mask_decoding import DecodedMask
from ..samples import DatasetLayout, SampleIndex

#: The value that `read_mask` gives to pixels that training and metrics ignore.
IGNORE_LABEL = 255


@runtime_checkable
class AnnotationReader(Protocol):
    """Reads one annotation format.

    A reader is constructed without arguments, pickled into dataloader workers, and
    called from several threads. It needs no caching or validation code.
    """

    def list_samples(self, layout: DatasetLayout) -> SampleIndex:
        """Return every image in `layout`, each with its annotation path or None.

        With one annotation file per image, call `pairing.pair_files`. With one file
        for many images, address each record as `io.pages.join_page(path, index)`.
        """

    def read_class_names(self, annotation_paths: Sequence[str]) -> Sequence[str] | None:
        """Return the classes in a deterministic order, or None if the format has none.

        This is called only for a dataset whose config has no `metainfo.classes`.
        """

    def read_mask(
        self, annotation_path: str, image_path: str, class_names: Sequence[str]
    ) -> DecodedMask:
        """Return the integer (H, W) labels of one sample, at its upright image size.

        A format with named classes gives each pixel its index in `class_names`, or
        `IGNORE_LABEL`. The dataset then applies its `class_ids`.

        Raises:
            InputError: If the annotation is invalid. The message must name the file.
        """
