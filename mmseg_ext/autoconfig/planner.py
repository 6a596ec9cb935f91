"""Combine the decisions of `mmseg-ext init` into a plan, and write its files."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch

from ..config.traversal import MutableSection
from ..datasets import FolderDataset
from ..datasets.validation.leakage import find_overlap
from ..datasets.validation.report import ValidationReport
from ..datasets.validation.splits import collect_split_warnings
from ..datasets.validation.validator import validate_split
from ..errors import InputError, format_truncated_list, raise_issues
from ..io.images import infer_max_value
from ..io.masks import LabelMapping
from ..io.outputs import create_files, require_absent
from .dataset_scan import DatasetScan, read_image_sizes, scan_dataset
from .hyperparameters import Hyperparameters, choose_hyperparameters, choose_model
from .input_scale import ScaleChoice, choose_scale
from .label_mapping import LabelChoice, choose_labels
from .options import InitOptions
from .rendering import render_config
from .split_choice import SplitChoice, choose_split


@dataclass(frozen=True)
class InitPlan:
    """The decisions of `create_plan`, and the files that record them."""

    scan: DatasetScan
    labels: LabelChoice
    split: SplitChoice
    #: The validation report of the train split and of the val split.
    reports: dict[str, ValidationReport]
    #: The maximum pixel value, if the dataset has 16-bit images.
    image_max_value: int | None
    scale: ScaleChoice
    model: str
    device: str
    hyperparameters: Hyperparameters
    warnings: list[str]
    #: The text of the config and of any split lists, by path.
    files: dict[Path, str]


def create_plan(options: InitOptions) -> InitPlan:
    """Read and validate the dataset of `options`, and plan its config.

    No file is written. `InputError` reports invalid files, and any ambiguity that an
    option must resolve.
    """
    require_absent([options.out])
    model = choose_model(options.model, options.start_from)
    scan = scan_dataset(options)
    labels = choose_labels(scan.label_statistics, options)
    split = choose_split(scan, labels, options)

    dataset: MutableSection = dict(
        type='FolderDataset',
        data_root=str(scan.data_root),
        metainfo=labels.metadata._asdict(),
        class_ids=labels.class_ids,
    )
    image_max_value = None
    if scan.max_pixel_value is not None:
        image_max_value = options.image_max_value or infer_max_value(
            scan.max_pixel_value
        )
        dataset['image_max_value'] = image_max_value
    dataset |= split.shared_keys

    classes = labels.metadata.classes
    reports = _validate_splits(dataset, split)
    train_report = reports['train']
    issues = collect_split_warnings(train_report, reports['val'], 'val', classes)

    device = options.device or ('gpu' if torch.cuda.is_available() else 'cpu')
    scale = choose_scale(
        list(scan.indexes['train'].pairs.values()),
        LabelMapping(labels.class_ids),
        device,
        options.scale,
        options.short_side,
    )
    hyperparameters = choose_hyperparameters(
        read_image_sizes(train_report),
        train_report,
        len(classes),
        device,
        model,
        scale.policy,
    )
    dataset['input_scale'] = scale.policy.to_config()
    config_text = render_config(
        model, dataset, split.split_keys, hyperparameters, options.start_from
    )
    return InitPlan(
        scan=scan,
        labels=labels,
        split=split,
        reports=reports,
        image_max_value=image_max_value,
        scale=scale,
        model=model,
        device=device,
        hyperparameters=hyperparameters,
        warnings=[*labels.warnings, *map(str, issues)],
        files=split.list_files | {options.out: config_text},
    )


def write_plan(plan: InitPlan) -> list[str]:
    """Create all of `plan.files` or none, record the split, and return any warnings."""
    create_files({path: os.fsencode(text) for path, text in plan.files.items()})
    try:
        if plan.split.history:
            plan.split.history.save_assignments()
    except OSError as error:
        return [
            f'Cannot record the split ({error}). To keep it when you rerun init, pass '
            'the val list as --val-list.'
        ]
    return []


def _validate_splits(
    dataset: MutableSection, split: SplitChoice
) -> dict[str, ValidationReport]:
    """Validate each split as the config will define it, before its list exists."""
    reports = {}
    for name, index in split.indexes.items():
        arguments = dataset | split.split_keys[name]
        del arguments['type']
        reports[name] = validate_split(
            [FolderDataset(**arguments, sample_index=index)], name
        )
    raise_issues([issue for report in reports.values() for issue in report.issues])
    # A generated split, which has a history, keeps duplicates together.
    if split.history is None:
        _reject_overlap(reports)
    return reports


def _reject_overlap(reports: Mapping[str, ValidationReport]) -> None:
    if overlap := find_overlap(reports['train'].records, reports['val'].records):
        raise InputError(
            f'The val split overlaps the train split in {len(overlap)} of its images, '
            f'which inflates the validation metrics: {format_truncated_list(overlap)}. '
            'Remove them from one split, or let init choose the split.'
        )
