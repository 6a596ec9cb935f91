"""Benchmark models, from an RGB array in memory to a mask."""

import functools
import multiprocessing
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import torch
from prettytable import PrettyTable

from ..errors import InputError
from ..inference.model_source import ModelFormat, resolve_model_source
from ..runtime.devices import describe_device, resolve_device
from ..structures.scale import Size
from .benchmark_worker import (
    BenchmarkCase,
    BenchmarkResult,
    initialize_worker,
    measure_in_worker,
    summarize_in_worker,
)
from .latency import measure_round_robin

#: MMSeg's `inference_model`, and `Predictor` with `compile` False and True.
BENCHMARK_MODES = ('stock', 'eager', 'tuned')


def create_benchmark_cases(
    models: Sequence[str], modes: Sequence[str]
) -> list[BenchmarkCase]:
    """Combine `models` with `modes`. An exported file gets one case, as 'tuned'."""
    cases = []
    for model in models:
        source = resolve_model_source(model, accept_config=True)
        model_modes = ['tuned'] if source.format is ModelFormat.EXPORTED else modes
        cases += [BenchmarkCase(model, mode) for mode in model_modes]
    return cases


def run_benchmark(
    cases: Sequence[BenchmarkCase],
    size: Size,
    device: str | None = None,
    call_count: int = 30,
) -> dict[BenchmarkCase, BenchmarkResult]:
    """Measure `cases` round-robin, each in a separate process.

    The processes are spawned, so a calling script requires a `__main__` guard.

    Args:
        cases: The models and modes to compare.
        size: The (height, width) of the input. Only an exported file resizes it.
        device: Defaults to a GPU if there is one. Exported files run on the CPU.
        call_count: The minimum number of timed calls of each case.
    """
    if min(size) < 1:
        raise InputError(f'size must be positive, got {size}.')
    if call_count < 1:
        raise InputError(f'call_count (--calls) must be positive, got {call_count}.')
    for case in cases:
        if case.mode not in BENCHMARK_MODES:
            raise InputError(
                f'mode must be one of {BENCHMARK_MODES}, got {case.mode!r}.'
            )
    device = resolve_device(device)
    context = multiprocessing.get_context('spawn')
    with ExitStack() as stack:
        workers = {
            case: stack.enter_context(ProcessPoolExecutor(1, context)) for case in cases
        }
        for case, worker in workers.items():
            worker.submit(initialize_worker, case, size, device).result()
        timers = {
            case: functools.partial(_request_latencies, worker)
            for case, worker in workers.items()
        }
        latencies = measure_round_robin(timers, call_count)
        return {
            case: worker.submit(summarize_in_worker, latencies[case]).result()
            for case, worker in workers.items()
        }


def describe_environment(device: str, size: Size) -> str:
    """Return a caption with the PyTorch version, the hardware and `size`."""
    hardware = describe_device(device)
    return f'torch {torch.__version__}, {hardware}, {size[0]}x{size[1]}, batch 1'


def format_benchmark_table(results: Mapping[BenchmarkCase, BenchmarkResult]) -> str:
    """Format `results` as a table, whose 'speed' is relative to the first row."""
    columns = 'M params', 'GMAC', 'ms', 'p95', 'speed', 'images/s', 'peak MB'
    table = PrettyTable(['model', 'engine', *columns], align='r')
    table.align['model'] = table.align['engine'] = 'l'
    baseline_ms = next(iter(results.values())).median_ms
    for case, result in results.items():
        table.add_row(
            [
                Path(case.model).name.removesuffix('.py'),
                result.engine,
                '' if result.parameters is None else f'{result.parameters / 1e6:.2f}',
                '' if result.macs is None else f'{result.macs / 1e9:.2f}',
                f'{result.median_ms:.1f}',
                f'{result.p95_ms:.1f}',
                f'{baseline_ms / result.median_ms:.2f}x',
                f'{result.per_second:.1f}',
                round(result.peak_bytes / 1e6),
            ]
        )
    return str(table)


def _request_latencies(worker: ProcessPoolExecutor, call_count: int) -> list[float]:
    return worker.submit(measure_in_worker, call_count).result()
