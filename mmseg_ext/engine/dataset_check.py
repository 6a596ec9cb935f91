"""Validate all the splits of a config without training, as `mmseg-ext check` does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.registry import init_default_scope
from mmseg.registry import DATASETS

from ..checkpoints.model_loading import build_model
from ..config.loading import require_keys
from ..config.traversal import iter_dataset_configs
from ..datasets import CheckedSegDataset
from ..datasets.upstream_adapter import find_checked_class, keep_repeated_samples
from ..datasets.validation.leakage import ALLOW_OVERLAP_KEY, check_overlap, find_overlap
from ..datasets.validation.report import ValidationReport
from ..datasets.validation.splits import check_inferred_classes, collect_split_warnings
from ..datasets.validation.validator import check_packing, validate_split
from ..errors import InputError, Issue, IssueCode
from ..models.class_count import validate_class_count
from ..visualization.sample_grid import draw_sample_grid

type _Splits = Mapping[str, Sequence[CheckedSegDataset]]


@dataclass
class DatasetCheckResult:
    """The result of `check_datasets`."""

    #: The report of each split that has samples: 'train', 'val' and 'test'.
    reports: dict[str, ValidationReport] = field(default_factory=dict)
    #: Every issue that would stop training or testing, including those in `reports`.
    errors: list[Issue] = field(default_factory=list)
    warnings: list[Issue] = field(default_factory=list)
    classes: tuple[str, ...] = ()
    #: The class id of each label in the annotations.
    class_ids: dict[int | str, int] = field(default_factory=dict)
    #: None if no image was written.
    sample_grid_path: Path | None = None


def check_datasets(
    cfg: Config, sample_grid_path: str | Path | None = None
) -> DatasetCheckResult:
    """Validate the datasets of `cfg`, and return all their issues without raising.

    Args:
        sample_grid_path: If given, write a PNG of augmented training samples there.

    Raises:
        InputError: If `cfg` has no valid model, or a dataset cannot be validated.
    """
    require_keys(cfg, 'checking', 'model', 'train_dataloader')
    init_default_scope('mmseg')
    model = build_model(cfg)
    splits, errors = {}, []
    for split, dataloader in _select_dataloaders(cfg).items():
        datasets, issues = _build_datasets(dataloader, split)
        errors += issues
        if datasets:
            splits[split] = datasets
            errors += check_packing(datasets[0], split)
    result = _validate_splits(splits, allow_overlap=bool(cfg.get(ALLOW_OVERLAP_KEY)))
    errors += result.errors
    if splits:
        try:
            validate_class_count(model, result.classes)
        except InputError as error:
            errors.append(Issue.from_error('', IssueCode.CLASS_MISMATCH, error))
    if sample_grid_path is not None and 'train' in splits:
        path = Path(sample_grid_path)
        try:
            if draw_sample_grid(splits['train'][0], model.data_preprocessor, path):
                result.sample_grid_path = path
        except InputError as error:
            errors.append(Issue.from_error(path, IssueCode.UNWRITABLE_OUTPUT, error))
    result.errors = list(dict.fromkeys(errors))
    return result


def _select_dataloaders(cfg: Config) -> dict[str, dict[str, Any]]:
    """Return each split's dataloader config, omitting a test set that equals val."""
    dataloaders = {
        split: dataloader
        for split in ('train', 'val', 'test')
        if (dataloader := cfg.get(f'{split}_dataloader')) and dataloader.get('dataset')
    }
    datasets = {split: config['dataset'] for split, config in dataloaders.items()}
    if datasets.get('test') == datasets.get('val'):
        dataloaders.pop('test', None)
    if 'train' in dataloaders:
        dataloaders['train'] = keep_repeated_samples(dataloaders['train'])
    return dataloaders


def _build_datasets(
    dataloader: dict[str, Any], split: str
) -> tuple[list[CheckedSegDataset], list[Issue]]:
    """Build the leaf datasets from their usable samples, and report those with none."""
    datasets, issues = [], []
    for dataset_config in iter_dataset_configs(dataloader):
        if (dataset_class := find_checked_class(dataset_config)) is None:
            raise InputError(
                f"The {split} dataset '{dataset_config.get('type')}' cannot be "
                'checked: it is not registered, or it has custom listing or loading.'
            )
        arguments = dict(dataset_config, type=dataset_class)
        try:
            index = DATASETS.build(dict(arguments, lazy_init=True)).discover_samples()
            # MMEngine cannot build an empty dataset.
            if index.samples:
                datasets.append(DATASETS.build(dict(arguments, sample_index=index)))
            else:
                issues += index.issues
        except InputError as error:
            issues.append(Issue.from_error('', IssueCode.INVALID_CONFIG, error))
    return datasets, issues


def _validate_splits(splits: _Splits, *, allow_overlap: bool) -> DatasetCheckResult:
    datasets = [dataset for group in splits.values() for dataset in group]
    if not datasets:
        return DatasetCheckResult()
    reports = {split: validate_split(group, split) for split, group in splits.items()}
    result = DatasetCheckResult(
        reports,
        errors=[issue for report in reports.values() for issue in report.issues],
        classes=tuple(datasets[0].metainfo['classes']),
        class_ids=datasets[0].label_mapping.class_ids,
    )
    result.errors += check_inferred_classes(datasets)
    train = reports.get('train', ValidationReport())
    for split, report in reports.items():
        if split == 'train':
            continue
        if not allow_overlap:
            overlap = find_overlap(train.records, report.records)
            result.errors += check_overlap(
                overlap, splits[split], split, 'the train split'
            )
        result.warnings += collect_split_warnings(train, report, split, result.classes)
    return result
