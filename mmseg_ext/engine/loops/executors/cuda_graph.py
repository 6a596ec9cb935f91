"""A training step that replays as one CUDA graph."""

import functools
from collections import Counter
from typing import NamedTuple

import torch
import torch.distributed as dist
from mmengine.optim import OptimWrapper
from torch import Tensor

from ....compat.training_state import count_backward_pass
from ....runtime.cuda_graph import CaptureError, GraphedFunction
from ....runtime.state_guard import StateGuard
from ....runtime.transfer import move_to_device
from ....structures.batch import SegBatch
from .base import StepMetrics
from .loss_function import LossFunction, get_batch_shapes
from .parameter_update import ParameterUpdate
from .snapshot import TrainingSnapshot

# The first steps create the optimizer's state and let cuDNN select its kernels.
_WARMUP_STEPS = 2
_MAX_GRAPHS = 8
_MAX_QUIET_INVALIDATIONS = 20
_MAX_LOSS_ERROR = 1e-3
# Ranks can capture in the first steps of each interval.
_AGREEMENT_STEPS, _AGREEMENT_INTERVAL = 16, 512

type _StepInputs = list[SegBatch | Tensor]


class _StepKey(NamedTuple):
    """Everything but tensor values that decides which kernels a step launches."""

    shapes: tuple[torch.Size, ...]
    loss_scale: float
    #: The index of each parameter group's learning rate. None omits the update.
    group_indices: tuple[int, ...] | None


class CudaGraphExecutor:
    """Captures color augmentation, both passes, the all-reduce and the optimizer.

    Every step is a real one: a new shape runs uncaptured until it has repeated, and
    so does every step after a failed capture or verification. Both forms issue the
    same collectives, so ranks need not agree on which they use.
    """

    def __init__(self, loss_function: LossFunction, wrapper: OptimWrapper) -> None:
        self._loss_function = loss_function
        self._device = loss_function.device
        self._wrapper = wrapper
        self._update = ParameterUpdate(wrapper)
        self._guard = StateGuard(loss_function, wrapper.optimizer)
        self._graphs: dict[_StepKey, GraphedFunction[_StepInputs]] = {}
        self._key_counts: Counter[_StepKey] = Counter()
        self._metric_names: dict[bool, tuple[str, ...]] = {}
        self._step_count = 0
        self._invalidation_count = 0
        self._has_capture_failed = False

    def run_step(self, batch: SegBatch) -> StepMetrics:
        loss_scale = self._wrapper.scale_loss(1.0)
        count_backward_pass(self._wrapper)
        is_update_due = self._wrapper.should_update()
        includes_update = is_update_due and self._update.is_capturable
        rates, group_indices = self._update.get_learning_rates()
        key = _StepKey(
            get_batch_shapes(batch),
            loss_scale,
            group_indices if includes_update else None,
        )
        inputs: _StepInputs = [batch, rates]
        should_capture = self._should_capture(key)
        if self._is_requested_by_any_rank(should_capture):
            values = self._run_capturing_step(
                key, inputs, should_capture=should_capture
            )
        else:
            values = self._replay_or_compute_step(key, inputs)
        if is_update_due and not includes_update:
            self._update.update_parameters(rates, group_indices)
        return StepMetrics(self._metric_names[includes_update], values)

    def release_memory(self) -> None:
        # A graph's pool is private, so nothing else can reuse its idle memory.
        if self._graphs and self._device.type == 'cuda':
            free_bytes, total_bytes = torch.cuda.mem_get_info(self._device)
            if free_bytes < total_bytes / 2:
                self._discard_graphs()

    def _compute_step(self, key: _StepKey, inputs: _StepInputs) -> Tensor:
        batch, rates = inputs
        assert isinstance(rates, Tensor)
        loss, metrics = self._loss_function(batch)
        names, values = StepMetrics(*metrics)
        (loss * key.loss_scale).backward()
        if key.group_indices is not None and (
            norms := self._update.update_parameters(
                move_to_device(rates, self._device), key.group_indices
            )
        ):
            names = (*names, *norms)
            values = torch.cat([values, torch.stack(list(norms.values()))])
        self._metric_names[key.group_indices is not None] = names
        return values

    def _replay_or_compute_step(self, key: _StepKey, inputs: _StepInputs) -> Tensor:
        graph = self._graphs.get(key)
        return graph(inputs) if graph else self._compute_step(key, inputs)

    def _should_capture(self, key: _StepKey) -> bool:
        self._step_count += 1
        if self._has_capture_failed:
            return False
        if self._guard.detect_change():
            self._discard_graphs()
            self._invalidation_count += 1
            if self._invalidation_count == _MAX_QUIET_INVALIDATIONS:
                self._loss_function.log_fallback(
                    'cuda_graph',
                    'a hook, scheduler or module keeps changing Python attributes',
                )
        if key in self._graphs:
            return False
        self.release_memory()
        self._key_counts[key] += 1
        return self._key_counts[key] > _WARMUP_STEPS and len(self._graphs) < _MAX_GRAPHS

    def _is_requested_by_any_rank(self, is_requested: bool) -> bool:
        """Agree on a capturing step, which issues every collective twice."""
        if not dist.is_initialized():
            return is_requested
        # Agreeing synchronizes, so it is rare after the first steps.
        if self._step_count % _AGREEMENT_INTERVAL > _AGREEMENT_STEPS:
            return False
        request_count = torch.tensor(int(is_requested), device=self._device)
        dist.all_reduce(request_count)
        return bool(request_count)

    def _run_capturing_step(
        self, key: _StepKey, inputs: _StepInputs, *, should_capture: bool
    ) -> Tensor:
        """Run the step uncaptured, and keep the graph only if it gives that result."""
        start = TrainingSnapshot(self._loss_function, self._wrapper.optimizer)
        with self._loss_function.fork_random_state():
            expected_values = self._compute_step(key, inputs)
        expected = TrainingSnapshot(self._loss_function, self._wrapper.optimizer)
        start.restore_state()
        if should_capture:
            self._capture_step(key, inputs)
        values = self._replay_or_compute_step(key, inputs)
        if key in self._graphs and not (
            # The first value is the total loss.
            torch.isclose(values[0], expected_values[0], rtol=_MAX_LOSS_ERROR)
            and expected.is_reproduced(start)
        ):
            self._disable_capture('a replay differs from the uncaptured step')
        expected.restore_state()
        return expected_values

    def _capture_step(self, key: _StepKey, inputs: _StepInputs) -> None:
        parameters = list(self._loss_function.parameters())
        gradients = [parameter.grad for parameter in parameters]
        try:
            self._graphs[key] = GraphedFunction(
                functools.partial(self._compute_step, key),
                inputs,
                self._device,
                shares_memory_with=next(iter(self._graphs.values()), None),
                is_single_threaded=True,
            )
        except CaptureError as error:
            self._disable_capture(str(error))
            # A partial capture leaves gradients that were never computed.
            for parameter, gradient in zip(parameters, gradients, strict=True):
                parameter.grad = gradient

    def _disable_capture(self, cause: str) -> None:
        self._has_capture_failed = True
        self._discard_graphs()
        self._loss_function.log_fallback('cuda_graph', cause)

    def _discard_graphs(self) -> None:
        self._graphs.clear()
        self._key_counts.clear()
