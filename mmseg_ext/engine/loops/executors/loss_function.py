"""An objective's total loss, eager or compiled, with the options that it supports."""

import contextlib
import logging
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from mmengine.optim import OptimWrapper
from torch import Tensor, nn

from ....compat.pytree import flatten_tensors
from ....runtime.compilation import compile_static
from ....runtime.exceptions import summarize_exception
from ....runtime.transfer import move_to_device
from ....structures.batch import SegBatch
from ...objectives.base import Objective
from .base import StepMetrics


def get_batch_shapes(batch: SegBatch) -> tuple[torch.Size, ...]:
    return tuple(tensor.shape for tensor in flatten_tensors(batch))


class _TrialResult(NamedTuple):
    loss: float
    gradient_norm: float

    def is_close(self, other: '_TrialResult') -> bool:
        """Allow for bfloat16, which fused kernels round at other points."""
        return math.isclose(self.loss, other.loss, rel_tol=0.03) and math.isclose(
            self.gradient_norm, other.gradient_norm, rel_tol=0.5
        )


class LossFunction(nn.Module):
    """Maps a prepared batch to the total loss and the metrics to log."""

    def __init__(self, objective: Objective, logger: logging.Logger) -> None:
        super().__init__()
        self.objective = objective
        self.logger = logger
        self.device = next(objective.parameters()).device
        self._compiled: Callable[[SegBatch], dict[str, Tensor]] = objective.forward
        self._compiled_shapes: tuple[torch.Size, ...] | None = None

    @property
    def is_compiled(self) -> bool:
        return self._compiled_shapes is not None

    def forward(self, batch: SegBatch) -> tuple[Tensor, StepMetrics]:
        batch = move_to_device(batch, self.device)
        # Compiling for each further shape would take another minute.
        if self.is_compiled and get_batch_shapes(batch) == self._compiled_shapes:
            terms = self._compiled(batch)
        else:
            terms = self.objective(batch)
        loss, logged = self.objective.segmentor.parse_losses(terms)
        values = torch.stack([value.detach().float() for value in logged.values()])
        return loss, StepMetrics(tuple(logged), values)

    def disable_unsupported_options(
        self, batch: SegBatch, wrapper: OptimWrapper
    ) -> None:
        """Try `batch`, and turn off the objective's options that the model rejects."""
        enabled = [
            name
            for name in ('channels_last', 'bfloat16')
            if getattr(self.objective, f'uses_{name}')
        ]
        first_error = None
        for disabled in ([], *([name] for name in enabled), enabled):
            for name in enabled:
                setattr(self.objective, f'uses_{name}', name not in disabled)
            try:
                self._run_trial_pass(batch, wrapper)
            except torch.OutOfMemoryError:
                raise
            except RuntimeError as error:
                first_error = first_error or error
                continue
            if first_error:
                self.log_fallback(
                    ' or '.join(disabled), summarize_exception(first_error)
                )
            return
        assert first_error is not None
        raise first_error

    def compile_for_batch(self, batch: SegBatch, wrapper: OptimWrapper) -> None:
        """Compile for the shapes of `batch`. On failure, log it and stay eager."""
        self.logger.info('Compiling the model, which can take a minute or two')
        expected = self._run_trial_pass(batch, wrapper)
        self._compiled = compile_static(self.objective.forward)
        self._compiled_shapes = get_batch_shapes(batch)
        try:
            actual = self._run_trial_pass(batch, wrapper)
            if actual.is_close(expected):
                return
            cause = f'it gives {actual}, and eager mode {expected}'
        # Tracing and compiling can raise anything.
        except Exception as error:
            cause = summarize_exception(error)
        self._compiled_shapes = None
        self.log_fallback('compile', cause)

    def log_fallback(self, option: str, cause: str) -> None:
        self.logger.info(f'This model trains without {option}: {cause}')

    def fork_random_state(self) -> contextlib.AbstractContextManager[None]:
        """Return a context that restores PyTorch's generators on exit."""
        devices = [self.device] if self.device.type == 'cuda' else []
        return torch.random.fork_rng(devices)

    def _run_trial_pass(self, batch: SegBatch, wrapper: OptimWrapper) -> _TrialResult:
        with self._preserve_state():
            with wrapper.optim_context(self):
                loss, _ = self(batch)
            loss.backward()
            gradients = flatten_tensors([p.grad for p in self.parameters()])
            return _TrialResult(loss.item(), nn.utils.get_total_norm(gradients).item())

    @contextlib.contextmanager
    def _preserve_state(self) -> Iterator[None]:
        """Restore the buffers, gradients and random generators on exit."""
        buffers = [(buffer, buffer.clone()) for buffer in self.buffers()]
        gradients = [(parameter, parameter.grad) for parameter in self.parameters()]
        self.zero_grad()
        try:
            with self.fork_random_state():
                yield
        finally:
            for parameter, gradient in gradients:
                parameter.grad = gradient
            for buffer, saved in buffers:
                buffer.copy_(saved)
