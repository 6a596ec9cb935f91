"""Train a model from a config."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from mmengine.config import Config
from mmengine.runner import Runner
from mmseg.registry import RUNNERS

from ..checkpoints.work_directory import find_latest_checkpoint, lock_work_directory
from ..compat.runner_state import isolate_global_instances
from ..config.exceptions import convert_config_errors
from ..config.loading import load_run_config, require_keys
from ..config.traversal import get_type_name
from ..errors import InputError
from .distributed import initialize_process_group

_METRIC_NAMES = ('mIoU', 'mAcc', 'aAcc', 'mDice', 'mFscore')
_TIMER_KEYS = ('val/time', 'val/data_time')


@dataclass(frozen=True)
class TrainingResult:
    """The outcome of `train_model`.

    Attributes:
        work_dir: The directory of the logs and checkpoints.
        checkpoint: The latest checkpoint, or None if none was saved.
        metrics: The metrics of the last validation, such as `mIoU` in percent. It is
            empty if this call ran no validation.
    """

    work_dir: Path
    checkpoint: Path | None
    metrics: dict[str, float]


def train_model(
    config: str | Path,
    *,
    data_root: str | Path | None = None,
    work_dir: str | Path | None = None,
    overrides: Mapping[str, object] | None = None,
    resume: bool = False,
    amp: bool = False,
    auto_scale_lr: bool = False,
    launcher: str = 'none',
) -> TrainingResult:
    """Train the model of `config`, as `mmseg-ext train` does.

    Args:
        config: A config file, or the name of a packaged one.
        data_root: The dataset directory, if not the config's.
        work_dir: The directory for logs and checkpoints. Defaults to the config's,
            or else to `work_dirs/CONFIG`.
        overrides: Config values by dotted key, such as `{'train_cfg.max_iters': 500}`.
        resume: Continue from the latest checkpoint in `work_dir`, if there is one.
        amp: Use mixed precision.
        auto_scale_lr: Scale the learning rate with the total batch size.
        launcher: 'none', 'pytorch', 'slurm' or 'mpi'.

    Raises:
        InputError: The config, the data or a checkpoint is invalid, or training
            diverged.
        SystemExit: SIGTERM stopped the run after a checkpoint was saved. The code
            is 143.
    """
    overrides = overrides or {}
    cfg = load_run_config(
        config, overrides, data_root=data_root, work_dir=work_dir, launcher=launcher
    )
    require_keys(
        cfg, 'training', 'model', 'train_dataloader', 'train_cfg', 'optim_wrapper'
    )
    _validate_best_metric(cfg)
    if resume:
        # A config file's load_from names initial weights, and not a run to resume.
        cfg.resume = True if 'load_from' in overrides else 'latest'
    if auto_scale_lr:
        _enable_lr_scaling(cfg)
    if amp:
        _enable_mixed_precision(cfg)
    initialize_process_group(cfg.launcher, cfg.get('env_cfg') or {})
    # The lock precedes the runner, whose constructor creates the log files.
    with (
        lock_work_directory(cfg.work_dir),
        isolate_global_instances(),
        convert_config_errors(),
    ):
        runner = RUNNERS.build(cfg)
        runner.train()
        return TrainingResult(
            Path(runner.work_dir),
            find_latest_checkpoint(runner.work_dir),
            _get_validation_metrics(runner),
        )


def _validate_best_metric(cfg: Config) -> None:
    """Reject a miscapitalized `save_best`, which would fail at the first validation."""
    checkpoint_hook = (cfg.get('default_hooks') or {}).get('checkpoint') or {}
    actual = checkpoint_hook.get('save_best')
    for expected in _METRIC_NAMES:
        if actual != expected and str(actual).lower() == expected.lower():
            raise InputError(
                'default_hooks.checkpoint.save_best is case-sensitive, got '
                f"'{actual}'. Set it to '{expected}'."
            )


def _enable_lr_scaling(cfg: Config) -> None:
    if 'base_batch_size' not in (cfg.get('auto_scale_lr') or {}):
        raise InputError(
            'auto_scale_lr (--auto-scale-lr) requires auto_scale_lr.base_batch_size in '
            'the config. Set it to the total batch size that the learning rate is for.'
        )
    cfg.auto_scale_lr.enable = True


def _enable_mixed_precision(cfg: Config) -> None:
    wrapper_type = get_type_name(cfg.optim_wrapper) or 'OptimWrapper'
    if wrapper_type not in ('OptimWrapper', 'AmpOptimWrapper'):
        raise InputError(
            "amp (--amp) requires optim_wrapper.type='OptimWrapper', got "
            f"'{wrapper_type}'. Omit the option."
        )
    cfg.optim_wrapper.type = 'AmpOptimWrapper'


def _get_validation_metrics(runner: Runner) -> dict[str, float]:
    return {
        key.removeprefix('val/'): float(history.current())
        for key, history in runner.message_hub.log_scalars.items()
        if key.startswith('val/') and key not in _TIMER_KEYS
    }
