"""Evaluate a checkpoint, and write its predictions."""

import os
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from mmengine.config import Config
from mmseg.registry import RUNNERS

from ..compat.runner_state import isolate_global_instances
from ..config.evaluation_set import (
    add_missing_test_sections,
    mirror_val_overrides,
    select_split,
)
from ..config.exceptions import convert_config_errors
from ..config.loading import load_run_config, require_keys
from ..config.traversal import convert_to_list, get_type_name, iter_dataset_configs
from ..datasets.upstream_adapter import find_checked_class
from ..datasets.validation.leakage import ALLOW_OVERLAP_KEY
from ..errors import InputError
from ..evaluation import EvaluationResult
from .hooks.evaluation_report import list_results


def evaluate_model(
    config: str | Path,
    checkpoint: str | Path,
    *,
    data_root: str | Path | None = None,
    work_dir: str | Path | None = None,
    overrides: Mapping[str, object] | None = None,
    split: str | None = None,
    mask_directory: str | Path | None = None,
    overlay_directory: str | Path | None = None,
    tta: bool = False,
    show: bool = False,
    wait_time: float = 2,
    launcher: str = 'none',
) -> EvaluationResult:
    """Evaluate `checkpoint` on the test set of `config`, as `mmseg-ext test` does.

    Args:
        config: A config file, or the name of a packaged one.
        checkpoint: A checkpoint file, or the name of a shipped model.
        data_root: The dataset directory, if not the config's.
        work_dir: The directory for the log and the confusion matrix. Defaults to the
            config's, or else to `work_dirs/CONFIG`.
        overrides: Config values by dotted key.
        split: The split to read instead of val, such as 'test'.
        mask_directory: Write one mask per image here. With this or
            `overlay_directory`, the split may be unlabeled.
        overlay_directory: Write one overlay per image here.
        tta: Average the predictions over scales and flips.
        show: Display each prediction in a window.
        wait_time: The seconds to display each prediction.
        launcher: 'none', 'pytorch', 'slurm' or 'mpi'.

    Raises:
        InputError: The config, the data or the checkpoint is invalid.
    """
    cfg = load_run_config(
        config, overrides, data_root=data_root, work_dir=work_dir, launcher=launcher
    )
    add_missing_test_sections(cfg)
    require_keys(
        cfg, 'testing', 'model', 'test_dataloader', 'test_cfg', 'test_evaluator'
    )
    if not checkpoint:
        raise InputError("checkpoint must name a file such as iter_N.pth, got ''.")
    _reject_unused_overrides(mirror_val_overrides(cfg, overrides or {}))
    cfg.load_from, cfg.resume = str(checkpoint), False
    if split:
        _set_split(cfg, split)
    if tta:
        _enable_tta(cfg)
    if mask_directory or overlay_directory:
        _enable_prediction_writer(cfg, mask_directory, overlay_directory)
    if show:
        _enable_window(cfg, wait_time)
    with isolate_global_instances(), convert_config_errors():
        runner = RUNNERS.build(cfg)
        metrics = runner.test()
    classes = getattr(runner.test_dataloader.dataset, 'metainfo', {}).get('classes')
    for result in list_results(runner.test_evaluator):
        if result.confusion_matrix is not None:
            return replace(result, metrics=metrics)
    return EvaluationResult(metrics, tuple(classes or ()))


def _reject_unused_overrides(overrides: Mapping[str, object]) -> None:
    for key in overrides:
        test_key = f'test_{key.removeprefix("val_")}'
        is_val_key = key.startswith(('val_dataloader.dataset', 'val_evaluator'))
        if is_val_key and test_key not in overrides:
            raise InputError(
                f'Cannot override {key}: testing does not read it. Set {test_key}.'
            )


def _set_split(cfg: Config, split: str) -> None:
    if split == 'val':
        require_keys(cfg, "the split 'val'", 'val_dataloader')
        cfg.test_dataloader.dataset = cfg.val_dataloader.dataset
        return
    if split == 'train':
        # The overlap with the training set is intended.
        cfg[ALLOW_OVERLAP_KEY] = True
    for dataset in iter_dataset_configs(cfg.test_dataloader):
        select_split(dataset, split)


def _enable_tta(cfg: Config) -> None:
    require_keys(cfg, 'test-time augmentation', 'tta_pipeline', 'tta_model')
    for dataset in iter_dataset_configs(cfg.test_dataloader):
        dataset['pipeline'] = cfg.tta_pipeline
    cfg.model = dict(cfg.tta_model, module=cfg.model)


def _enable_prediction_writer(
    cfg: Config, mask_directory: str | Path | None, overlay_directory: str | Path | None
) -> None:
    writer = dict(
        type='PredictionWriterHook',
        mask_dir=str(mask_directory) if mask_directory else None,
        overlay_dir=str(overlay_directory) if overlay_directory else None,
    )
    cfg.custom_hooks = [*(cfg.get('custom_hooks') or ()), writer]
    # An unlabeled split now produces output, and so is valid.
    for dataset in iter_dataset_configs(cfg.test_dataloader):
        if find_checked_class(dataset) and cfg.get('check_data', True):
            dataset['require_masks'] = False
    for metric in convert_to_list(cfg.test_evaluator):
        if get_type_name(metric) == 'ExactIoUMetric':
            metric['require_labels'] = False


def _enable_window(cfg: Config, wait_time: float) -> None:
    has_display = 'DISPLAY' in os.environ or 'WAYLAND_DISPLAY' in os.environ
    if sys.platform == 'linux' and not has_display:
        raise InputError(
            'show (--show) requires a display, but DISPLAY is not set. Write overlays '
            'with overlay_directory (--show-dir) instead.'
        )
    cfg.setdefault('default_hooks', {})
    cfg.default_hooks['visualization'] = dict(
        type='SegVisualizationHook',
        draw=True,
        show=True,
        interval=1,
        wait_time=wait_time,
    )
