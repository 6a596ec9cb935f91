"""Capture a function of tensors as a CUDA graph, and replay it."""

import contextlib
import pickle
import random
import warnings
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from ..compat.pytree import flatten_tensors, map_tensors
from .exceptions import summarize_exception
from .transfer import move_to_device, pin_for_device


class CaptureError(Exception):
    """The function does something that a replay would not repeat."""


class GraphedFunction[Inputs]:
    """Replays the kernels that `function` launches for inputs of fixed shapes.

    Capturing executes no kernel, so a failure leaves every tensor unchanged. Call
    `function` on such inputs first: cuDNN and Triton tune kernels on first use.

    Args:
        example_inputs: A tensor, or nested dicts and lists of tensors.
        shares_memory_with: A graph that is never replayed at the same time.
        is_single_threaded: Enable checks that other threads' work would trip.

    Raises:
        CaptureError: `function` synchronizes, or draws host random numbers.
    """

    def __init__(
        self,
        function: Callable[[Inputs], Tensor],
        example_inputs: Inputs,
        device: torch.device,
        shares_memory_with: 'GraphedFunction[Inputs] | None' = None,
        *,
        is_single_threaded: bool = False,
    ) -> None:
        if device.type != 'cuda':
            raise CaptureError(f'the device is {device.type}')
        inputs = map_tensors(Tensor.clone, move_to_device(example_inputs, device))
        self._device = device
        self._inputs = flatten_tensors(inputs)
        self._graph = torch.cuda.CUDAGraph()
        pool = shares_memory_with._graph.pool() if shares_memory_with else None
        random_state = _serialize_host_random_state()
        try:
            with (
                _record_graph(self._graph, pool),
                _forbid_synchronization()
                if is_single_threaded
                else contextlib.nullcontext(),
            ):
                self._output = function(inputs)
        # Libraries reject a capture with many types of error.
        except Exception as error:
            _end_generator_capture(device)
            raise CaptureError(summarize_exception(error)) from error
        if is_single_threaded and random_state != _serialize_host_random_state():
            raise CaptureError('it draws random numbers on the host')

    def __call__(self, inputs: Inputs) -> Tensor:
        for static, new in zip(self._inputs, flatten_tensors(inputs), strict=True):
            static.copy_(pin_for_device(new, self._device), non_blocking=True)
        self._graph.replay()
        # The next replay overwrites the static output.
        return self._output.clone()


def _serialize_host_random_state() -> bytes:
    states = random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()
    return pickle.dumps(states)


@contextlib.contextmanager
def _record_graph(graph: torch.cuda.CUDAGraph, pool: object = None) -> Iterator[None]:
    # torch.cuda.graph does not restore the stream if the capture is invalidated.
    # The loader's thread pins memory meanwhile, which 'global' mode forbids.
    with (
        torch.cuda.stream(torch.cuda.current_stream()),
        torch.cuda.graph(graph, pool, capture_error_mode='thread_local'),  # type: ignore[arg-type]
    ):
        yield


@contextlib.contextmanager
def _forbid_synchronization() -> Iterator[None]:
    """Raise before a synchronizing call, which would invalidate the capture."""
    previous_mode = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action='ignore'):
        torch.cuda.set_sync_debug_mode('error')
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(previous_mode)


def _end_generator_capture(device: torch.device) -> None:
    """Complete a capture: an invalidated one leaves the generator in capture mode."""
    with _record_graph(torch.cuda.CUDAGraph()):
        torch.zeros(1, device=device)
