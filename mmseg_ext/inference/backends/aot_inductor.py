"""CPU inference that starts eagerly, and switches to AOTInductor libraries."""

import functools
import hashlib
import threading
import time
from collections import Counter, defaultdict
from pathlib import Path

import torch
from mmseg.models import BaseSegmentor
from torch import Tensor

from ...compat.inductor import CompiledLibrary
from ...io.private_cache import get_private_cache_directory
from ...runtime.exceptions import summarize_exception
from ..forward_spec import ForwardSpec
from .aot_compiler import (
    BuildRequest,
    BuildThread,
    compute_model_fingerprint,
    load_library,
)
from .base import BackendOptions
from .eager import MIN_CALLS_BEFORE_TUNING, EagerBackend, log_fallback

# Compiling takes about half a minute of one core. It starts once a spec has run for
# the first duration or, if the workload is known, when the second one remains.
_MIN_ELAPSED_SECONDS = 5
_MIN_REMAINING_SECONDS = 100


class AotInductorBackend(EagerBackend):
    """Compiles frequent shapes in a subprocess, and caches the libraries on disk.

    Libraries are specific to a thread count, for which oneDNN packs the weights.
    With fewer threads than it was compiled for, a library can be half as fast.
    """

    def __init__(self, segmentor: BaseSegmentor, options: BackendOptions) -> None:
        super().__init__(segmentor, options)
        self._default_thread_count = torch.get_num_threads()
        self._lock = threading.Lock()
        #: By spec and thread count.
        self._libraries: dict[tuple[ForwardSpec, int], CompiledLibrary] = {}
        self._call_counts: Counter[ForwardSpec] = Counter()
        self._elapsed_seconds: dict[ForwardSpec, float] = defaultdict(float)
        self._build: BuildThread | None = None
        self._is_compilation_disabled = False

    @property
    def name(self) -> str:
        return 'compiled' if self._libraries else 'eager'

    def prepare_shape(self, spec: ForwardSpec, images: Tensor) -> None:
        if images.dtype == torch.uint8:
            self._update_libraries(spec, images[:1], blocking=True)

    def run_batch(self, spec: ForwardSpec, images: Tensor) -> Tensor:
        # Libraries are compiled for uint8, and a custom transform may output floats.
        if images.dtype != torch.uint8:
            return super().run_batch(spec, images)
        if len(images) > 1:
            return torch.cat([self.run_batch(spec, image) for image in images.split(1)])
        self._update_libraries(spec, images, blocking=False)
        if library := self._libraries.get((spec, torch.get_num_threads())):
            return library(images)
        start_time = time.perf_counter()
        library = self._libraries.get((spec, self._default_thread_count))
        output = library(images) if library else super().run_batch(spec, images)
        self._elapsed_seconds[spec] += time.perf_counter() - start_time
        self._call_counts[spec] += 1
        return output

    def _update_libraries(
        self, spec: ForwardSpec, images: Tensor, *, blocking: bool
    ) -> None:
        """Load the cached library for `spec`, or start to build it if that is due."""
        thread_count = torch.get_num_threads()
        if (spec, thread_count) in self._libraries:
            return
        with self._lock:
            self._collect_build(blocking=blocking)
            if self._load_library(spec, thread_count):
                return
            is_due = blocking or self._should_compile_shape(spec)
            if is_due and not self._is_compilation_disabled and self._build is None:
                self._start_build(spec, images, thread_count)
                self._collect_build(blocking=blocking)
                self._load_library(spec, thread_count)
            if thread_count != self._default_thread_count:
                self._load_library(spec, self._default_thread_count)

    def _should_compile_shape(self, spec: ForwardSpec) -> bool:
        if self._call_counts[spec] < MIN_CALLS_BEFORE_TUNING:
            return False
        elapsed_seconds = self._elapsed_seconds[spec]
        remaining_count = self.options.workload.remaining_image_count
        if remaining_count is None:
            return elapsed_seconds > _MIN_ELAPSED_SECONDS
        seconds_per_image = elapsed_seconds / self._call_counts.total()
        return remaining_count * seconds_per_image > _MIN_REMAINING_SECONDS

    @functools.cached_property
    def _cache_directory(self) -> Path:
        return get_private_cache_directory()

    @functools.cached_property
    def _fingerprint(self) -> str:
        settings = self.options.allow_reduced_precision
        return compute_model_fingerprint(self.network, settings)

    def _get_library_path(self, spec: ForwardSpec, thread_count: int) -> Path:
        key = f'{self._fingerprint}{spec}{thread_count}'
        digest = hashlib.sha256(key.encode()).hexdigest()
        return self._cache_directory / f'{digest[:32]}.so'

    def _load_library(self, spec: ForwardSpec, thread_count: int) -> bool:
        """Load a library if it is cached, and return whether it is available."""
        key, path = (spec, thread_count), self._get_library_path(spec, thread_count)
        if key not in self._libraries and path.exists():
            try:
                self._libraries[key] = load_library(path)
            except OSError as error:
                path.unlink(missing_ok=True)
                self._disable_compilation(summarize_exception(error))
        return key in self._libraries

    def _start_build(
        self, spec: ForwardSpec, images: Tensor, thread_count: int
    ) -> None:
        request = BuildRequest(
            network=self.network,
            spec=spec,
            images=images.clone(),
            allow_reduced_precision=self.options.allow_reduced_precision,
            thread_count=thread_count,
            output_path=self._get_library_path(spec, thread_count),
        )
        self._build = BuildThread(request)
        self._build.start()

    def _collect_build(self, *, blocking: bool) -> None:
        if self._build and blocking:
            self._build.join()
        if self._build and not self._build.is_alive():
            if self._build.failure_cause:
                self._disable_compilation(self._build.failure_cause)
            self._build = None

    def _disable_compilation(self, cause: str) -> None:
        self._is_compilation_disabled = True
        log_fallback('compiled', cause)
