"""The steps between building a runner and its first training iteration."""

from pathlib import Path

from mmengine.device import get_device
from mmengine.dist import barrier, is_main_process
from mmengine.runner import Runner

from ..checkpoints.normalization import apply_pretrained_normalization
from ..checkpoints.work_directory import archive_checkpoints, select_initial_checkpoint
from ..compat.normalization import NORMALIZATION_KEYS
from ..compat.runner_state import (
    get_initial_checkpoint,
    has_loaded_checkpoint,
    set_initial_checkpoint,
)
from ..models.introspection import unwrap_model
from .config_copy import write_config_copy


def select_initial_state(runner: Runner) -> None:
    """Select the checkpoint to start from, or else the pretrained normalization."""
    if has_loaded_checkpoint(runner):
        return
    source, resume = select_initial_checkpoint(
        runner.work_dir, *get_initial_checkpoint(runner)
    )
    set_initial_checkpoint(runner, source, resume=resume)
    # A checkpoint keeps the normalization that it was trained with.
    if not source:
        apply_pretrained_normalization(unwrap_model(runner.model))


def begin_training(runner: Runner) -> None:
    """Prepare the work directory, and log a summary of the run."""
    if runner.iter == 0:
        _archive_previous_run(runner)
    _record_normalization(runner)
    write_config_copy(runner, replace=True)
    _log_summary(runner)


def _archive_previous_run(runner: Runner) -> None:
    # Every rank must have read its initial checkpoint, which may be archived.
    barrier()
    if not is_main_process():
        return
    prefix = f'before_{runner.timestamp}_'
    if directory := archive_checkpoints(Path(runner.work_dir), prefix):
        runner.logger.warning(f"Moved the previous run's checkpoints to {directory}")


def _record_normalization(runner: Runner) -> None:
    """Copy a mean and std that came with the weights into `runner.cfg`."""
    state_dict = unwrap_model(runner.model).state_dict()
    if NORMALIZATION_KEYS[0] not in state_dict:
        return
    mean, std = (state_dict[key].flatten().tolist() for key in NORMALIZATION_KEYS)
    runner.logger.info(f'Using the pretrained normalization: mean {mean}, std {std}')
    for section in (runner.cfg, runner.cfg.get('model', {})):
        if section.get('data_preprocessor'):
            section['data_preprocessor'].update(mean=mean, std=std)


def _log_summary(runner: Runner) -> None:
    if runner.iter >= runner.max_iters:
        runner.logger.info(f'The run is already complete, at iteration {runner.iter}')
        return
    parameters = unwrap_model(runner.model).parameters()
    parameter_count = sum(parameter.numel() for parameter in parameters)
    runner.logger.info(
        f'Training {parameter_count:,} parameters on {get_device()}, with '
        f'{len(runner.train_dataloader.dataset)} images, for {runner.max_iters} '
        f'iterations. Checkpoints and the full log are written to {runner.work_dir}'
    )
