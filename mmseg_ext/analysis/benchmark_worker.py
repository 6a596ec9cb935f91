"""Measure one benchmark case, in a process that `run_benchmark` starts."""

import functools
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from mmseg.apis import inference_model
from mmseg.models import BaseSegmentor
from numpy.typing import NDArray

from ..config.inference import is_resize
from ..inference.model_source import ModelFormat, resolve_model_source
from ..inference.predictor import Predictor
from ..inference.verification import create_probe_image
from ..structures.scale import Size
from .cost import count_macs, count_parameters
from .latency import time_calls

_MIN_STREAM_LENGTH = 8


class BenchmarkCase(NamedTuple):
    """One row of a benchmark.

    Attributes:
        model: A checkpoint, a shipped model, an exported file, or a config, which
            gets random weights.
        mode: 'stock' runs `inference_model`. 'eager' and 'tuned' run `Predictor`,
            with `compile` False and True.
    """

    model: str
    mode: str


class BenchmarkResult(NamedTuple):
    """The measurements of a `BenchmarkCase`.

    Attributes:
        engine: `Predictor.engine`, or 'inference_model'.
        parameters: The parameter count. None for an exported file.
        macs: The multiply-accumulates per image. None for an exported file.
        median_ms: The median latency of a call.
        p95_ms: The 95th percentile of the latency.
        per_second: The throughput in images, with `Predictor.stream` if available.
        peak_bytes: The peak memory beyond that of the imports.
    """

    engine: str
    parameters: int | None
    macs: int | None
    median_ms: float
    p95_ms: float
    per_second: float
    peak_bytes: int


class _CaseRunner:
    """Runs one case. It has a process to itself, which isolates its memory."""

    def __init__(self, case: BenchmarkCase, size: Size, device: str) -> None:
        self._device, self._image = device, create_probe_image(size)
        self._baseline_bytes = _read_peak_bytes(device)
        source = resolve_model_source(case.model, accept_config=True)
        self._segmentor: BaseSegmentor | None = None
        self._predict: Callable[[NDArray[np.uint8]], object]
        if source.format is ModelFormat.EXPORTED:
            self._predict = Predictor(case.model, 'cpu')
        else:
            self._segmentor = source.load_segmentor()
            if case.mode == 'stock':
                self._predict = _create_upstream_predictor(self._segmentor, device)
            else:
                self._predict = Predictor(
                    self._segmentor, device, compile=case.mode == 'tuned', resize=False
                )
        if isinstance(self._predict, Predictor):
            self._predict.warmup(size)

    def measure_latencies(self, call_count: int) -> list[float]:
        return time_calls(functools.partial(self._predict, self._image), call_count)

    def summarize_latencies(self, latencies: list[float]) -> BenchmarkResult:
        peak_bytes = _read_peak_bytes(self._device) - self._baseline_bytes
        median_ms, p95_ms = (1e3 * np.percentile(latencies, [50, 95])).tolist()
        engine, per_second = 'inference_model', len(latencies) / sum(latencies)
        if isinstance(self._predict, Predictor):
            engine = self._predict.engine
            image_count = max(round(per_second), _MIN_STREAM_LENGTH)
            per_second = self._measure_throughput(self._predict, image_count)
        parameters = macs = None
        if self._segmentor is not None:
            self._segmentor.auxiliary_head = None
            parameters = count_parameters(self._segmentor)
            macs = count_macs(self._segmentor, self._image.shape[:2])
        return BenchmarkResult(
            engine, parameters, macs, median_ms, p95_ms, per_second, peak_bytes
        )

    def _measure_throughput(self, predictor: Predictor, image_count: int) -> float:
        def stream_images(count: int) -> None:
            for _ in predictor.stream([self._image] * count):
                pass

        stream_images(_MIN_STREAM_LENGTH // 2)
        (seconds,) = time_calls(functools.partial(stream_images, image_count), 1)
        return image_count / seconds


def _create_upstream_predictor(
    segmentor: BaseSegmentor, device: str
) -> Callable[[NDArray[np.uint8]], object]:
    segmentor.to(device)
    cfg = segmentor.cfg
    cfg.test_pipeline = [step for step in cfg.test_pipeline if not is_resize(step)]
    return lambda image: inference_model(segmentor, image).pred_sem_seg.data.cpu()


def _read_peak_bytes(device: str) -> int:
    if device.startswith('cuda'):
        is_initialized = torch.cuda.is_initialized()
        return torch.cuda.max_memory_allocated(device) if is_initialized else 0
    # getrusage would report the peak of the parent process.
    status_path = Path('/proc/self/status')
    status = status_path.read_text() if status_path.exists() else ''
    match = re.search(r'VmHWM:\s*(\d+)', status)
    return 1024 * int(match[1]) if match else 0


#: Set in worker processes only.
_runner: _CaseRunner


def initialize_worker(case: BenchmarkCase, size: Size, device: str) -> None:
    global _runner
    warnings.simplefilter('ignore')
    _runner = _CaseRunner(case, size, device)


def measure_in_worker(call_count: int) -> list[float]:
    return _runner.measure_latencies(call_count)


def summarize_in_worker(latencies: list[float]) -> BenchmarkResult:
    return _runner.summarize_latencies(latencies)
