"""Validate the samples of a dataset, for `check`, `init`, training and testing."""

import weakref
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from mmengine.dataset import BaseDataset

from ...config.traversal import get_type_name
from ...errors import InputError, Issue, IssueCode
from ...io.images import infer_max_value, require_in_range
from ...io.masks import require_equal_sizes
from ..base import CheckedSegDataset
from ..parallel import map_across_ranks
from ..traversal import iter_leaf_datasets
from .file_statistics import (
    ImageStatistics,
    hash_file,
    read_image_statistics,
    read_mask_statistics,
)
from .report import PeakValue, SampleRecord, ValidationReport

# Sensors have at most 14 bits, so a larger value implies the full 16-bit range.
_MIN_FULL_RANGE_PEAK = 1 << 14
_reports = weakref.WeakKeyDictionary[BaseDataset, ValidationReport]()

_NON_PACKING_SUFFIXES = ('Reader', 'Resize', 'Scale', 'Crop', 'Flip', 'Distortion')


def validate_dataset(dataset: BaseDataset) -> ValidationReport:
    """Inspect each sample of a leaf `dataset`. All ranks must call this.

    The report is cached for the lifetime of `dataset`. If the images use the full
    16-bit range, that is recorded in its metainfo. For a class other than
    `CheckedSegDataset`, the report has only the digests of the files.
    """
    if not hasattr(dataset, 'get_data_info'):
        return ValidationReport()
    if dataset not in _reports:
        is_checked = isinstance(dataset, CheckedSegDataset)
        inspect = _inspect_sample if is_checked else _hash_sample_files
        report = ValidationReport.merge_reports(
            map_across_ranks(lambda i: inspect(dataset, i), len(dataset), 'Checking')
        )
        if report.peak and report.peak.value >= _MIN_FULL_RANGE_PEAK:
            dataset.record_full_range()
        _reports[dataset] = report
    return _reports[dataset]


def get_cached_report(dataset: BaseDataset) -> ValidationReport | None:
    """Return the result of an earlier `validate_dataset(dataset)`, if any."""
    return _reports.get(dataset)


def list_sample_records(dataset: object) -> list[SampleRecord]:
    """Return the records of `dataset`, which may be a wrapper, on all ranks."""
    leaves = iter_leaf_datasets(dataset)
    return [record for leaf in leaves for record in validate_dataset(leaf).records]


def validate_split(
    datasets: Sequence[CheckedSegDataset], split: str
) -> ValidationReport:
    """Validate the samples of `datasets`, then the split, such as 'train', overall."""
    total = ValidationReport.merge_reports(map(validate_dataset, datasets))
    for dataset in datasets:
        total.issues += dataset.sample_index.issues
        total.unlisted_images += dataset.sample_index.unlisted_images
        total.unpaired_annotations += dataset.sample_index.unpaired_annotations
        total.issues += _check_value_range(dataset)
    requires_masks = all(dataset.require_masks for dataset in datasets)
    if total.pixel_counts and requires_masks and not total.issues:
        total.issues += _check_present_classes(datasets[0], total.pixel_counts, split)
    return total


def check_packing(dataset: CheckedSegDataset, split: str) -> list[Issue]:
    """Report a pipeline whose last transform is known not to pack its results."""
    names = [get_type_name(step) for step in dataset.pipeline.transforms]
    if names and not names[-1].endswith(_NON_PACKING_SUFFIXES):
        return []
    message = (
        f"The {split} dataset's pipeline must end with a packing transform. Append "
        "dict(type='PackSegInputs')."
    )
    return [Issue('', IssueCode.INVALID_CONFIG, message)]


@contextmanager
def _record_issue(
    report: ValidationReport, path: str, code: IssueCode
) -> Iterator[None]:
    """Add an `InputError` from the block to `report`, and suppress it."""
    try:
        yield
    except InputError as error:
        report.issues.append(Issue.from_error(path, code, error))


def _inspect_sample(dataset: CheckedSegDataset, index: int) -> ValidationReport:
    data_info = dataset.get_data_info(index)
    image_path, mask_path = data_info['img_path'], data_info['seg_map_path']
    report = ValidationReport(sample_count=1)
    image, mask, digest = None, None, ''
    if dataset.has_default_image_reader:
        with _record_issue(report, image_path, IssueCode.UNREADABLE_IMAGE):
            image = read_image_statistics(image_path)
    if image is not None:
        report.long_side = max(image.height, image.width)
        if image.peak is not None:
            report.peak = PeakValue(image.peak, image_path)
            with _record_issue(report, image_path, IssueCode.VALUE_OUT_OF_RANGE):
                require_in_range(image.peak, dataset.image_max_value, image_path)
    if mask_path is not None:
        with _record_issue(report, mask_path, IssueCode.UNREADABLE_MASK):
            decoder = dataset.mask_reader.decoder
            mask = read_mask_statistics(mask_path, image_path, decoder)
    if mask is not None:
        digest = mask.digest
        if image is not None:
            with _record_issue(report, mask_path, IssueCode.SIZE_MISMATCH):
                require_equal_sizes(
                    image_path, image[:2], mask_path, mask[:2], image.orientation
                )
            if _has_unverifiable_orientation(image):
                report.reoriented_images.append(image_path)
        with _record_issue(report, mask_path, IssueCode.UNKNOWN_LABEL):
            ids = dataset.label_mapping.convert_to_class_ids(mask.labels, mask_path)
            rows = np.column_stack([ids, mask.counts, mask.upper_counts])
            for class_id, count, upper_count in rows.tolist():
                report.pixel_counts[class_id] += count
                report.upper_pixel_counts[class_id] += upper_count
    report.records.append(_create_record(image_path, image, digest))
    return report


def _has_unverifiable_orientation(image: ImageStatistics) -> bool:
    """Return whether the EXIF orientation moves pixels without changing the size."""
    is_transposed = image.orientation in (5, 6, 7, 8)
    return image.orientation in (2, 3, 4) or (
        is_transposed and image.height == image.width
    )


def _create_record(
    image_path: str, image: ImageStatistics | None, mask_digest: str
) -> SampleRecord:
    if image is None:
        return SampleRecord(image_path, hash_file(image_path), mask_digest)
    return SampleRecord(image_path, image.digest, mask_digest, image.thumbnail)


def _hash_sample_files(dataset: BaseDataset, index: int) -> ValidationReport:
    data_info = dataset.get_data_info(index)
    image_path, mask_path = data_info.get('img_path'), data_info.get('seg_map_path')
    report = ValidationReport(sample_count=1)
    if isinstance(image_path, str):
        mask_digest = hash_file(mask_path) if isinstance(mask_path, str) else ''
        report.records.append(_create_record(image_path, None, mask_digest))
    return report


def _check_value_range(dataset: CheckedSegDataset) -> list[Issue]:
    peak = validate_dataset(dataset).peak
    if peak is None or peak.value >= _MIN_FULL_RANGE_PEAK or dataset.image_max_value:
        return []
    message = (
        f'The 16-bit images, such as {peak.image_path}, have no value above '
        f"{peak.value}, and would be read as almost black. Set the dataset's "
        f'image_max_value to {infer_max_value(peak.value)}, or to 65535 if they are '
        'dark.'
    )
    return [Issue(peak.image_path, IssueCode.MISSING_VALUE_RANGE, message)]


def _check_present_classes(
    dataset: CheckedSegDataset, pixel_counts: Counter[int], split: str
) -> list[Issue]:
    classes = dataset.metainfo['classes']
    present = [classes[i] for i in pixel_counts if i != dataset.ignore_index]
    directory = str(dataset.data_prefix['seg_map_path'])
    subject = f'The {split} masks in {directory}'
    if not present:
        message = (
            f'{subject} have no labeled pixel: all are ignored. Check the directory '
            "and the dataset's class_ids, or test with --out to write predictions."
        )
        return [Issue(directory, IssueCode.NO_LABELED_PIXELS, message)]
    has_ignored_pixels = pixel_counts[dataset.ignore_index] > 0
    if len(present) > 1 or (split != 'train' and not has_ignored_pixels):
        return []
    remedy = (
        'Set reduce_zero_label=False, which keeps 0 as a class.'
        if dataset.reduce_zero_label
        else 'If their values are 0 and 255, then 255 is ignored: run mmseg-ext init, '
        "or set the dataset's class_ids={0: 0, 255: 1}."
    )
    message = (
        f"{subject} contain one class, '{present[0]}', besides the ignore index. "
        f'{remedy}'
    )
    return [Issue(directory, IssueCode.SINGLE_CLASS, message)]
