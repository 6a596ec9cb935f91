"""The input and the result of sample discovery."""

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from ..errors import Issue
from ..io.discovery import FilePattern


class DatasetLayout(NamedTuple):
    """The location and the naming of one split's files."""

    image_directory: Path
    image_pattern: FilePattern
    #: `data_prefix.seg_map_path`, or None for a split without annotations.
    annotation_directory: Path | None = None
    #: Without suffixes, the annotation reader uses the defaults of its format.
    annotation_pattern: FilePattern = FilePattern()
    #: The configured `data_root`, for error messages.
    data_root: str = ''


class Sample(NamedTuple):
    """The sources of one sample. Each is a path, or `PATH#page=INDEX`."""

    image_path: str
    annotation_path: str | None


@dataclass(frozen=True)
class SampleIndex:
    """The samples of one split, and the issues that excluded others."""

    samples: Mapping[str, Sample]
    issues: tuple[Issue, ...] = ()
    #: Annotations without an image, which may mean that images are missing.
    unpaired_annotations: tuple[str, ...] = ()
    #: Annotated images that the selection omits.
    unlisted_images: tuple[str, ...] = ()
    #: Keys of `samples` in dataset order, with repeats. None selects each key once.
    order: tuple[str, ...] | None = None

    @property
    def names(self) -> list[str]:
        """The sample name at each dataset index."""
        return list(self.samples if self.order is None else self.order)

    @property
    def pairs(self) -> dict[str, tuple[str, str]]:
        """The image path and the annotation path of each annotated sample."""
        return {
            name: (image_path, annotation_path)
            for name, (image_path, annotation_path) in self.samples.items()
            if annotation_path is not None
        }

    def select_samples(
        self, names: Iterable[str], *, keep_repeats: bool = False
    ) -> Self:
        """Return an index of `names`, which must be keys of `samples`, in order."""
        names = tuple(names)
        samples = {name: self.samples[name] for name in names}
        omitted = [pair[0] for name, pair in self.pairs.items() if name not in samples]
        return dataclasses.replace(
            self,
            samples=samples,
            unlisted_images=(*self.unlisted_images, *omitted),
            order=names if keep_repeats else None,
        )
