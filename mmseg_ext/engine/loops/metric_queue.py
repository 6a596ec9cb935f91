"""Read training metrics from a GPU at the logging interval, not at every step."""

from collections import deque

import torch
from mmengine.logging import MessageHub
from torch import Tensor

from .executors import StepMetrics

# Running further ahead of the GPU gains nothing, and distorts the logged step time.
_MAX_STEPS_IN_FLIGHT = 3
# MMEngine copies a metric's entire history at each update.
_MIN_HISTORY_LENGTH = 2048


class _DeferredOutputs(dict[str, Tensor]):
    """Outputs that are empty to the logger, and stay on the device if indexed."""

    def __init__(self, metrics: StepMetrics) -> None:
        self._metrics = metrics

    def __missing__(self, name: str) -> Tensor:
        if name not in self._metrics.names:
            raise KeyError(name)
        return self._metrics.values[self._metrics.names.index(name)]


class MetricQueue:
    """Holds each step's metrics until they are logged.

    Args:
        window_size: The number of values that the logger averages. None is all.
    """

    def __init__(self, message_hub: MessageHub, window_size: int | None) -> None:
        self._message_hub = message_hub
        self._history_length = window_size and max(window_size, _MIN_HISTORY_LENGTH)
        self._pending: list[StepMetrics] = []
        self._events: deque[torch.Event] = deque()

    def add_step(self, metrics: StepMetrics, *, flush: bool) -> dict[str, Tensor]:
        """Return the `outputs` of `after_train_iter`. `flush` waits for the GPU."""
        self._pending.append(metrics)
        if metrics.values.is_cuda and not flush:
            self._events.append(torch.cuda.current_stream().record_event())
            if len(self._events) > _MAX_STEPS_IN_FLIGHT:
                self._events.popleft().synchronize()
            return _DeferredOutputs(metrics)
        names = [name for step in self._pending for name in step.names]
        values = torch.cat([step.values for step in self._pending]).cpu()
        self._pending.clear()
        # RuntimeInfoHook records the last step's values from the outputs.
        earlier_count = len(names) - len(metrics.names)
        for name, value in zip(names[:earlier_count], values.tolist(), strict=False):
            self._message_hub.update_scalar(f'train/{name}', value)
        if self._history_length:
            for history in self._message_hub.log_scalars.values():
                history.max_length = self._history_length
        return dict(zip(metrics.names, values[earlier_count:], strict=True))
