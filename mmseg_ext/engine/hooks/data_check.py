"""Validate the datasets before training and testing."""

import os
from collections.abc import Mapping
from typing import Any

from mmengine.dataset import BaseDataset
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmseg.registry import HOOKS

from ...checkpoints.format import get_plugin_metadata
from ...datasets import CheckedSegDataset
from ...datasets.traversal import iter_leaf_datasets
from ...datasets.validation.checkpoint_overlap import find_trained_images
from ...datasets.validation.leakage import (
    ALLOW_OVERLAP_KEY,
    check_overlap,
    find_overlap,
)
from ...datasets.validation.report import ValidationReport
from ...datasets.validation.splits import check_inferred_classes, collect_split_warnings
from ...datasets.validation.validator import (
    check_packing,
    list_sample_records,
    validate_split,
)
from ...errors import Issue, raise_issues


@HOOKS.register_module()
class DataCheckHook(Hook):
    """Runs the validation of `mmseg-ext check`, and rejects data leakage."""

    priority = 'HIGH'

    def __init__(self) -> None:
        self._checkpoint_metadata: Mapping[str, Any] = {}

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        self._checkpoint_metadata = get_plugin_metadata(checkpoint)

    def before_train(self, runner: Runner) -> None:
        train = runner.train_dataloader.dataset
        if runner.val_loop is None:
            _validate_splits(runner, dict(train=train))
            return
        val = runner.val_dataloader.dataset
        reports = _validate_splits(runner, dict(train=train, val=val))
        if not runner.cfg.get(ALLOW_OVERLAP_KEY):
            overlap = find_overlap(list_sample_records(train), list_sample_records(val))
            leaves = iter_leaf_datasets(val)
            raise_issues(check_overlap(overlap, leaves, 'val', 'the train split'))
            self._reject_trained_images(val, 'val')
        if reports.keys() == {'train', 'val'}:
            for warning in collect_split_warnings(
                reports['train'], reports['val'], 'val', train.metainfo['classes']
            ):
                runner.logger.warning(warning.message)

    def before_test(self, runner: Runner) -> None:
        dataset = runner.test_dataloader.dataset
        for leaf in iter_leaf_datasets(dataset):
            runner.logger.info(f'Testing on {_describe_location(leaf)}')
        _validate_splits(runner, dict(test=dataset))
        if not runner.cfg.get(ALLOW_OVERLAP_KEY):
            self._reject_trained_images(dataset, 'test')

    def _reject_trained_images(self, dataset: BaseDataset, split: str) -> None:
        """Raise if the loaded checkpoint was trained on scored images of `dataset`."""
        if not self._checkpoint_metadata:
            return
        records = list_sample_records(dataset)
        overlap = find_trained_images(self._checkpoint_metadata, records)
        source = "the loaded checkpoint's training images"
        raise_issues(check_overlap(overlap, iter_leaf_datasets(dataset), split, source))


def _describe_location(dataset: BaseDataset) -> str:
    prefixes = getattr(dataset, 'data_prefix', {})
    paths = {
        'images in': prefixes.get('img_path'),
        'masks in': prefixes.get('seg_map_path'),
        'listed in': getattr(dataset, 'ann_file', None),
    }
    locate_path = getattr(dataset, 'locate_path', str)
    clauses = [
        f'{label} {os.path.abspath(locate_path(path))}'
        for label, path in paths.items()
        if path
    ]
    return f'{len(dataset)} samples: {", ".join(clauses)}'


def _validate_splits(
    runner: Runner, datasets: Mapping[str, BaseDataset]
) -> dict[str, ValidationReport]:
    """Return the report of each split that can be validated, or raise its issues."""
    if not runner.cfg.get('check_data', True):
        return {}
    reports = {}
    checked_datasets: list[CheckedSegDataset] = []
    issues: list[Issue] = []
    for split, dataset in datasets.items():
        leaves = list(iter_leaf_datasets(dataset))
        if leaves and all(isinstance(leaf, CheckedSegDataset) for leaf in leaves):
            reports[split] = validate_split(leaves, split)
            issues += [*reports[split].issues, *check_packing(leaves[0], split)]
            checked_datasets += leaves
        else:
            runner.logger.info(
                f'The {split} set has custom listing or loading, and is not checked'
            )
    raise_issues([*issues, *check_inferred_classes(checked_datasets)])
    return reports
