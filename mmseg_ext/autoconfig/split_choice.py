"""Choose the source of the train and val splits: directories, lists or `init`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ..config.traversal import MutableSection
from ..datasets.samples import SampleIndex
from ..datasets.split_lists import read_split_list
from ..datasets.validation.file_statistics import (
    read_image_statistics,
    read_mask_statistics,
)
from ..errors import InputError, format_truncated_list, raise_issues
from ..io.masks import LabelMapping
from ..io.pages import split_page
from .dataset_scan import DatasetScan
from .grouping import SampleSummary
from .label_mapping import LabelChoice
from .options import InitOptions
from .split import TRAIN, VAL, split_samples
from .split_history import SplitHistory

SPLITS = (TRAIN, VAL)
_TRAIN_DIRECTORIES = ('train', 'training')
_VAL_DIRECTORIES = ('val', 'valid', 'validation')


@dataclass(frozen=True)
class SplitChoice:
    """The samples of each split, and the dataset config keys that select them."""

    indexes: dict[str, SampleIndex]
    description: str
    #: The keys that differ between the splits, by split, and the keys that do not.
    split_keys: dict[str, MutableSection]
    shared_keys: MutableSection = field(default_factory=dict)
    #: The text of each list file to create, by path.
    list_files: dict[Path, str] = field(default_factory=dict)
    #: The assignments to record, if the split was generated.
    history: SplitHistory | None = None


def choose_split(
    scan: DatasetScan, labels: LabelChoice, options: InitOptions
) -> SplitChoice:
    """Use the split that `options` or the directory names specify, or generate one."""
    if options.val_images:
        return SplitChoice(scan.indexes, 'from --val-images', scan.location_keys)
    index, history = scan.indexes[TRAIN], None
    all_names = index.names
    if options.split_lists:
        names = _read_split_lists(options.split_lists, all_names)
        description = 'from your list'
    elif directories := _find_split_directories(all_names):
        names = {
            split: [name for name in all_names if name.startswith(f'{directory}/')]
            for split, directory in zip(SPLITS, directories, strict=True)
        }
        description = f'from the directories {" and ".join(directories)}'
    else:
        samples = _summarize_samples(index, labels)
        history = SplitHistory(options.images, options.val_share, options.seed)
        assignments, description = split_samples(
            samples, options.val_share, options.seed, history.get_assignments(samples)
        )
        history.add_assignments(samples, assignments)
        names = {s: [n for n in all_names if assignments[n] == s] for s in SPLITS}

    config = options.out.absolute()
    paths = {split: config.with_name(f'{config.stem}_{split}.txt') for split in SPLITS}
    paths |= options.split_lists
    return SplitChoice(
        indexes={split: index.select_samples(names[split]) for split in SPLITS},
        description=description,
        split_keys={split: dict(ann_file=str(paths[split])) for split in SPLITS},
        shared_keys=scan.location_keys[TRAIN],
        list_files={
            paths[split]: '\n'.join(names[split]) + '\n'
            for split in SPLITS
            if split not in options.split_lists
        },
        history=history,
    )


def _read_split_lists(
    paths: Mapping[str, Path], all_names: list[str]
) -> dict[str, list[str]]:
    """Return the names of each split. A split without a list has the unlisted ones."""
    names = {}
    for split, path in paths.items():
        names[split], issues = read_split_list(path, all_names)
        raise_issues(issues)
    listed = set().union(*names.values())
    unlisted = [name for name in all_names if name not in listed]
    if len(paths) == 1 and not unlisted:
        raise InputError(
            f'{format_truncated_list(list(paths.values()))} lists every image, so the '
            'other split would be empty. Remove some names from it.'
        )
    return {split: names.get(split, unlisted) for split in SPLITS}


def _find_split_directories(names: list[str]) -> tuple[str, str] | None:
    """Return the train and val subdirectories, if `names` has one of each."""
    directories = {name.partition('/')[0] for name in names if '/' in name}
    train, val = (
        [directory for directory in directories if directory.lower() in known]
        for known in (_TRAIN_DIRECTORIES, _VAL_DIRECTORIES)
    )
    if len(train) == len(val) == 1:
        return train[0], val[0]
    if train and 'test' in map(str.lower, directories):
        raise InputError(
            'The images are in train and test directories, with no val. Set --images '
            'and --masks to the train directories, and init holds out a val split.'
        )
    return None


def _summarize_samples(
    index: SampleIndex, labels: LabelChoice
) -> dict[str, SampleSummary]:
    mapping = LabelMapping(labels.class_ids)
    class_count = len(labels.metadata.classes)
    summaries = {}
    for name, (image_path, mask_path) in index.pairs.items():
        image, mask = read_image_statistics(image_path), read_mask_statistics(mask_path)
        class_ids = mapping.convert_to_class_ids(mask.labels, mask_path)
        pixel_counts = np.bincount(class_ids, mask.counts, class_count)[:class_count]
        summaries[name] = SampleSummary(
            split_page(image_path)[0],
            image.digest,
            image.thumbnail,
            pixel_counts.copy(),
        )
    return summaries
