"""GPU inference: half precision, a CUDA graph per shape, and batches across threads."""

import functools
import math
from collections import Counter
from collections.abc import Callable

import torch
from mmseg.models import BaseSegmentor
from torch import Tensor

from ...io.private_cache import get_private_cache_directory
from ...runtime.batching import RequestBatcher
from ...runtime.compilation import compile_static, use_compilation_cache
from ...runtime.cuda_graph import CaptureError, GraphedFunction
from ...runtime.exceptions import summarize_exception
from ...runtime.transfer import move_to_device
from ..forward_spec import ForwardSpec, run_eager_forward
from ..model import InferenceModel
from ..verification import is_output_within_tolerance
from .base import BackendOptions
from .eager import MIN_CALLS_BEFORE_TUNING, EagerBackend, log_fallback

type _Forward = Callable[[Tensor], Tensor]

_MAX_TUNED_SHAPES = 8
_MAX_BATCH_SIZE = 8
_MAX_BATCH_PIXELS = 1 << 22
# Compiling blocks for about half a minute, and saves under a millisecond per image.
_MIN_IMAGES_TO_COMPILE = 100_000


class CudaGraphBackend(EagerBackend):
    """Tunes each shape that repeats. Every optimization is verified against float32."""

    def __init__(self, segmentor: BaseSegmentor, options: BackendOptions) -> None:
        super().__init__(segmentor, options)
        self._device = self.network.device
        self._reduced_network = (
            self.network.copy_with_dtype(torch.float16)
            if options.allow_reduced_precision
            else self.network
        )
        self._batcher = RequestBatcher(self._run_requests)
        self._call_counts: Counter[ForwardSpec] = Counter()
        #: The fastest verified function for each spec, and the network that it runs.
        self._forwards: dict[ForwardSpec, tuple[_Forward, InferenceModel]] = {}
        self._compiled_specs: set[ForwardSpec] = set()
        #: By spec and batch size. A failed capture stores the function itself.
        self._graphs: dict[tuple[ForwardSpec, int], _Forward] = {}

    @property
    def name(self) -> str:
        return 'CUDA graph' if self._find_captured_graph() else 'eager'

    def prepare_shape(self, spec: ForwardSpec, images: Tensor) -> None:
        if images.dtype == torch.uint8:
            image = move_to_device(images[:1], self._device)
            with self._batcher.lock, torch.cuda.device(self._device):
                self._tune_spec(spec, image, compile=True)

    def run_batch(self, spec: ForwardSpec, images: Tensor) -> Tensor:
        # Graphs are captured for uint8, and a custom transform may output floats.
        if images.dtype != torch.uint8:
            return super().run_batch(spec, images)
        if len(images) > 1:
            return torch.cat([self.run_batch(spec, image) for image in images.split(1)])
        images = move_to_device(images, self._device)
        if (self.options.workload.remaining_image_count or 0) >= _MIN_IMAGES_TO_COMPILE:
            with self._batcher.lock, torch.cuda.device(self._device):
                self._tune_spec(spec, images, compile=self._is_repeated(spec))
        return self._batcher.submit_item(spec, images, self._get_max_batch_size(spec))

    def _get_max_batch_size(self, spec: ForwardSpec) -> int:
        # Rounding depends on the batch size, which depends on thread timing.
        if not self.options.allow_reduced_precision:
            return 1
        pixel_count = max(math.prod(spec.padded_size), math.prod(spec.mask_size or ()))
        return min(max(_MAX_BATCH_PIXELS // pixel_count, 1), _MAX_BATCH_SIZE)

    def _is_repeated(self, spec: ForwardSpec) -> bool:
        return self._call_counts[spec] > MIN_CALLS_BEFORE_TUNING

    def _run_requests(self, spec: ForwardSpec, items: list[Tensor]) -> list[Tensor]:
        """Run the one-image `items` of concurrent calls as one batch."""
        self._call_counts[spec] += len(items)
        with torch.cuda.device(self._device):
            if self._is_repeated(spec):
                self._tune_spec(spec, items[0], compile=False)
            if spec not in self._forwards:
                return [run_eager_forward(self.network, spec, item) for item in items]
            # Padding to a power of two limits the number of graphs.
            padding = [items[0]] * ((1 << (len(items) - 1).bit_length()) - len(items))
            batch = torch.cat(items + padding) if len(items) > 1 else items[0]
            outputs = self._get_graph(spec, batch)(batch)
        return list(outputs.split(1)[: len(items)])

    def _tune_spec(self, spec: ForwardSpec, images: Tensor, *, compile: bool) -> None:
        forward: _Forward
        if spec not in self._forwards:
            if len(self._forwards) >= _MAX_TUNED_SHAPES:
                return
            for network in (self._reduced_network, self.network):
                forward = functools.partial(run_eager_forward, network, spec)
                self._forwards[spec] = forward, network
                if network is self.network or self._verify_forward(
                    'run in half precision', forward, spec, images
                ):
                    break
        if compile and spec not in self._compiled_specs:
            self._compiled_specs.add(spec)
            use_compilation_cache(get_private_cache_directory() / 'inductor')
            forward, network = self._forwards[spec]
            compiled = functools.partial(_map_images, compile_static(forward))
            if self._verify_forward('compiled', compiled, spec, images):
                self._forwards[spec] = compiled, network
                self._graphs = {
                    key: graph for key, graph in self._graphs.items() if key[0] != spec
                }
            self._get_graph(spec, images)

    def _find_captured_graph(self) -> GraphedFunction[Tensor] | None:
        graphs = list(self._graphs.values())
        return next((g for g in graphs if isinstance(g, GraphedFunction)), None)

    def _get_graph(self, spec: ForwardSpec, images: Tensor) -> _Forward:
        key = spec, len(images)
        if key not in self._graphs:
            self._graphs[key] = forward = self._forwards[spec][0]
            # cuDNN selects its kernels in this pass.
            forward(images)
            optimization = 'captured as a CUDA graph'
            try:
                graph = GraphedFunction(
                    forward, images, self._device, self._find_captured_graph()
                )
            except CaptureError as error:
                log_fallback(optimization, str(error))
            else:
                if self._verify_forward(optimization, graph, spec, images):
                    self._graphs[key] = graph
        return self._graphs[key]

    def _verify_forward(
        self, optimization: str, forward: _Forward, spec: ForwardSpec, images: Tensor
    ) -> bool:
        """Return whether `forward` matches float32. If not, log the cause."""
        network = self._forwards[spec][1]
        try:
            if is_output_within_tolerance(
                self.network, network, spec, images, forward(images)
            ):
                return True
            cause = 'its output differs from that in float32'
        except RuntimeError as error:
            cause = summarize_exception(error)
        log_fallback(optimization, cause)
        return False


@torch.no_grad()
def _map_images(forward: _Forward, images: Tensor) -> Tensor:
    """Apply a function that is compiled for one image to each of `images`."""
    return torch.cat([forward(image.clone()) for image in images.split(1)])
