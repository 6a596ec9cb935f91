"""Stop a run whose loss or weights are no longer finite."""

from collections.abc import Mapping

import numpy as np
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmseg.registry import HOOKS

from ...checkpoints.format import Checkpoint
from ...checkpoints.work_directory import find_latest_checkpoint
from ...errors import InputError


@HOOKS.register_module()
class DivergenceHook(Hook):
    """Stop a diverged run before it overwrites a valid checkpoint.

    Args:
        max_nonfinite_steps: The number of consecutive nonfinite losses that stops the
            run. Mixed precision skips a step that overflows, so one is harmless.
    """

    def __init__(self, max_nonfinite_steps: int = 10) -> None:
        self.max_nonfinite_steps = max_nonfinite_steps

    def after_train_iter(
        self,
        runner: Runner,
        batch_idx: int,
        data_batch: object,
        outputs: Mapping[str, object],
    ) -> None:
        # FastTrainLoop copies the losses from a GPU only when they are logged.
        if 'loss' not in outputs:
            return
        history, _ = runner.message_hub.get_scalar('train/loss').data
        losses = history[-self.max_nonfinite_steps :]
        if len(losses) == self.max_nonfinite_steps and not np.isfinite(losses).any():
            raise _create_divergence_error(runner, 'loss')

    def before_save_checkpoint(self, runner: Runner, checkpoint: Checkpoint) -> None:
        statistics = (
            buffer
            for name, buffer in runner.model.named_buffers()
            if 'running_' in name
        )
        tensors = (*runner.model.parameters(), *statistics)
        if not all(tensor.isfinite().all() for tensor in tensors):
            raise _create_divergence_error(runner, 'weights')


def _create_divergence_error(runner: Runner, quantity: str) -> InputError:
    message = (
        f'Training diverged: nonfinite {quantity} at iteration {runner.iter + 1}. '
        'The most common cause is an excessive learning rate, so lower '
        'optim_wrapper.optimizer.lr.'
    )
    if checkpoint_path := find_latest_checkpoint(runner.work_dir):
        message += f' The last valid checkpoint is {checkpoint_path}'
    return InputError(message)
