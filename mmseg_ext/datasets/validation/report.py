"""The result of dataset validation."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from ...errors import Issue


class SampleRecord(NamedTuple):
    """The identity of one sample's content."""

    image_path: str
    image_digest: str
    #: Empty for a sample without a readable mask.
    mask_digest: str
    #: (32, 32) uint8 grayscale. None if the image was not decoded.
    thumbnail: np.ndarray | None = None

    @property
    def is_blank(self) -> bool:
        """Whether the image is uniform. No-data tiles are equal, but not copies."""
        return self.thumbnail is not None and not np.ptp(self.thumbnail)


class PeakValue(NamedTuple):
    """The maximum pixel value of the 16-bit images, and the image that has it."""

    value: int
    image_path: str


@dataclass
class ValidationReport:
    """The statistics and the issues of some samples."""

    sample_count: int = 0
    #: The maximum height or width of any image.
    long_side: int = 0
    #: The errors. Each one stops training and testing.
    issues: list[Issue] = field(default_factory=list)
    unpaired_annotations: list[str] = field(default_factory=list)
    unlisted_images: list[str] = field(default_factory=list)
    #: Annotated images with an EXIF orientation that their size cannot verify.
    reoriented_images: list[str] = field(default_factory=list)
    #: The pixel count of each class id, and of the ignore index.
    pixel_counts: Counter[int] = field(default_factory=Counter)
    #: `pixel_counts` in the top half of each mask.
    upper_pixel_counts: Counter[int] = field(default_factory=Counter)
    records: list[SampleRecord] = field(default_factory=list)
    #: None if there is no 16-bit image.
    peak: PeakValue | None = None

    @classmethod
    def merge_reports(cls, reports: Iterable['ValidationReport']) -> Self:
        """Return a new report of all the samples in `reports`."""
        total = cls()
        for report in reports:
            total.sample_count += report.sample_count
            total.long_side = max(total.long_side, report.long_side)
            total.issues += report.issues
            total.unpaired_annotations += report.unpaired_annotations
            total.unlisted_images += report.unlisted_images
            total.reoriented_images += report.reoriented_images
            total.pixel_counts.update(report.pixel_counts)
            total.upper_pixel_counts.update(report.upper_pixel_counts)
            total.records += report.records
            if report.peak is not None:
                total.peak = max(total.peak or report.peak, report.peak)
        return total

    @property
    def image_paths(self) -> dict[str, str]:
        """One path for each distinct decoded image, by its digest."""
        return {
            record.image_digest: record.image_path
            for record in self.records
            if record.thumbnail is not None
        }

    def get_class_pixel_counts(self, class_count: int) -> np.ndarray:
        """Return the (`class_count`,) pixel counts, without the ignore index."""
        return np.array([self.pixel_counts[index] for index in range(class_count)])
