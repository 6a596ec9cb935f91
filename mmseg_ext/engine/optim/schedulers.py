"""Learning-rate schedules that follow the length of the run."""

from typing import Any

from mmengine.optim import OptimWrapper, _ParamScheduler
from mmseg.registry import PARAM_SCHEDULERS
from torch.optim import Optimizer

from ...compat.training_state import set_update_count
from ...errors import InputError


@PARAM_SCHEDULERS.register_module()
class WarmupPolyLR(_ParamScheduler):
    """A linear warm-up over the first `warmup` fraction of the run, then poly decay.

    With no `end` in the config, MMEngine sets it to `train_cfg.max_iters`.
    """

    def __init__(
        self,
        optimizer: Optimizer | OptimWrapper,
        warmup: float = 0.0,
        power: float = 0.9,
        **kwargs: Any,
    ) -> None:
        if kwargs.get('by_epoch', True) or not 0 <= warmup < 1:
            raise InputError(
                'WarmupPolyLR requires by_epoch=False and warmup in [0, 1), got '
                f'by_epoch={kwargs.get("by_epoch", True)} and warmup={warmup}.'
            )
        self.warmup = warmup
        self.power = power
        super().__init__(optimizer, param_name='lr', **kwargs)

    def _get_value(self) -> list[float]:
        length = self.end - self.begin
        warmup_steps = int(self.warmup * length)
        if self.last_step < warmup_steps:
            factor = (self.last_step + 1) / warmup_steps
        else:
            factor = ((length - self.last_step) / (length - warmup_steps)) ** self.power
        return [base * factor for base in self.base_values]

    def state_dict(self) -> dict[str, int]:
        # Only the position, so that a resumed run may be given another length.
        return dict(step=self._global_step)

    def load_state_dict(self, state_dict: dict[str, int]) -> None:
        self._global_step = min(state_dict['step'], self.end - 1) - 1
        self.last_step = max(self._global_step - self.begin, -1)
        set_update_count(self.optimizer, state_dict['step'])
        self.step()
