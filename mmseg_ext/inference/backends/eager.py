"""The reference backend: eager PyTorch in float32."""

import copy
import logging
import threading

from mmengine.logging import print_log
from mmseg.models import BaseSegmentor
from torch import Tensor

from ..forward_spec import ForwardSpec, run_eager_forward
from ..model import InferenceModel, extract_model_metadata
from .base import BackendCapabilities, BackendOptions

#: The number of calls with one spec after which a subclass may optimize it.
MIN_CALLS_BEFORE_TUNING = 3


class EagerBackend:
    """Runs a segmentor on any device. Optimizing backends fall back to it."""

    capabilities = BackendCapabilities(accepts_row_spans=True, resizes_output=True)

    def __init__(self, segmentor: BaseSegmentor, options: BackendOptions) -> None:
        self.options = options
        self.network = InferenceModel(segmentor).to(options.device)
        self.metadata = extract_model_metadata(segmentor)
        self._thread_state = threading.local()

    @property
    def name(self) -> str:
        return 'eager'

    def prepare_shape(self, spec: ForwardSpec, images: Tensor) -> None:
        """Do nothing: eager execution has no per-shape state."""

    def run_batch(self, spec: ForwardSpec, images: Tensor) -> Tensor:
        images = images.to(self.network.device)
        return run_eager_forward(self._get_thread_replica(), spec, images)

    def _get_thread_replica(self) -> InferenceModel:
        """Return this thread's copy of the modules, which references the same weights.

        Height gates keep state during a forward pass.
        """
        replica: InferenceModel | None = getattr(self._thread_state, 'replica', None)
        if replica is None:
            tensors = (*self.network.parameters(), *self.network.buffers())
            memo = {id(tensor): tensor for tensor in tensors}
            replica = self._thread_state.replica = copy.deepcopy(self.network, memo)
        return replica


def log_fallback(optimization: str, cause: str) -> None:
    """Warn that `optimization`, a past participle such as 'compiled', failed."""
    message = f'The model cannot be {optimization}, so it runs more slowly: {cause}'
    print_log(message, 'current', logging.WARNING)
