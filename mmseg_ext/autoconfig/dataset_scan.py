"""Locate and read a dataset's files, before its classes are known."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..config.traversal import MutableSection
from ..datasets.discovery import discover_samples
from ..datasets.parallel import map_in_threads
from ..datasets.samples import DatasetLayout, SampleIndex
from ..datasets.validation.file_statistics import (
    ImageStatistics,
    MaskStatistics,
    read_image_statistics,
    read_mask_statistics,
)
from ..datasets.validation.report import ValidationReport
from ..errors import InputError, Issue, IssueCode, raise_issues
from ..runtime.progress import track_progress
from .label_statistics import LabelStatistics
from .options import InitOptions
from .pairing import find_pairing, split_pattern


@dataclass(frozen=True)
class DatasetScan:
    """The files under `--images` as 'train', and under any `--val-images` as 'val'."""

    data_root: Path
    indexes: dict[str, SampleIndex]
    #: The `FolderDataset` arguments that locate and pair the files of each index.
    location_keys: dict[str, MutableSection]
    label_statistics: LabelStatistics
    #: The highest value in a 16-bit image, if the dataset has one.
    max_pixel_value: int | None
    #: The image path and mask path of every sample.
    pairs: list[tuple[str, str]]


def scan_dataset(options: InitOptions) -> DatasetScan:
    """Read every image and mask, and raise one `InputError` for all invalid files."""
    paths = dict(train=(options.images, options.masks))
    if options.val_images and options.val_masks:
        paths['val'] = (options.val_images, options.val_masks)
    parents = [split_pattern(p)[0].parent for pair in paths.values() for p in pair]
    data_root = Path(os.path.commonpath(parents))
    layouts = {
        split: _find_layout(data_root, *pair, options) for split, pair in paths.items()
    }
    # With only one list, the unlisted samples form the other split.
    list_files = (
        list(options.split_lists.values()) if len(options.split_lists) == 2 else []
    )
    indexes = {}
    for split, layout in layouts.items():
        index = discover_samples(layout, list_files=list_files)
        issues = [i for i in index.issues if not _is_unlabeled_test_image(i, options)]
        indexes[split] = replace(index, issues=tuple(issues))

    issues = [issue for index in indexes.values() for issue in index.issues]
    pairs = [pair for index in indexes.values() for pair in index.pairs.values()]
    label_statistics, max_values = LabelStatistics(), []
    results = track_progress(map_in_threads(_read_pair, pairs), len(pairs), 'Reading')
    for (_, mask_path), (image, mask) in zip(pairs, results, strict=True):
        if isinstance(image, Issue):
            issues.append(image)
        elif image.peak is not None:
            max_values.append(image.peak)
        if isinstance(mask, Issue):
            issues.append(mask)
        else:
            label_statistics.add_mask(mask_path, mask)
    raise_issues(issues)
    return DatasetScan(
        data_root=data_root,
        indexes=indexes,
        location_keys={s: _convert_to_keys(layout) for s, layout in layouts.items()},
        label_statistics=label_statistics,
        max_pixel_value=max(max_values, default=None),
        pairs=pairs,
    )


def _is_unlabeled_test_image(issue: Issue, options: InitOptions) -> bool:
    """Return whether `issue` is a missing mask in the test subdirectory."""
    subdirectory = Path(os.path.relpath(issue.path or '.', options.images)).parts[:1]
    return issue.code is IssueCode.MISSING_MASK and any(
        name.lower() in ('test', 'testing') for name in subdirectory
    )


def read_image_sizes(report: ValidationReport) -> np.ndarray:
    """Return the height and width of each distinct image in `report`, as (N, 2)."""
    images = map(read_image_statistics, report.image_paths.values())
    return np.array([(image.height, image.width) for image in images])


def _find_layout(
    data_root: Path, images: Path, masks: Path, options: InitOptions
) -> DatasetLayout:
    pairing = find_pairing(
        images, masks, options.image_suffix, options.mask_suffix, options.mask_prefix
    )
    return DatasetLayout(
        split_pattern(images)[0],
        pairing.image_pattern,
        split_pattern(masks)[0],
        pairing.mask_pattern,
        str(data_root),
    )


def _convert_to_keys(layout: DatasetLayout) -> MutableSection:
    """Return the `FolderDataset` arguments that are equivalent to `layout`."""
    keys: MutableSection = dict(data_prefix={})
    for name, directory, pattern in (
        ('img', layout.image_directory, layout.image_pattern),
        ('seg_map', layout.annotation_directory, layout.annotation_pattern),
    ):
        relative_path = os.path.relpath(str(directory), layout.data_root)
        keys['data_prefix'][f'{name}_path'] = relative_path
        if pattern.prefix:
            keys[f'{name}_prefix'] = pattern.prefix
        if pattern.subdirectory:
            keys[f'{name}_subdirectory'] = pattern.subdirectory
        suffixes = pattern.suffixes
        keys[f'{name}_suffix'] = suffixes[0] if len(suffixes) == 1 else suffixes
    return keys


def _read_pair(
    paths: tuple[str, str],
) -> tuple[ImageStatistics | Issue, MaskStatistics | Issue]:
    image_path, mask_path = paths
    image: ImageStatistics | Issue
    try:
        image = read_image_statistics(image_path)
    except InputError as error:
        image = Issue.from_error(image_path, IssueCode.UNREADABLE_IMAGE, error)
    try:
        return image, read_mask_statistics(mask_path)
    except InputError as error:
        return image, Issue.from_error(mask_path, IssueCode.UNREADABLE_MASK, error)
