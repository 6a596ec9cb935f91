"""The interface between the inference pipeline and the runtime of a model."""

from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

from torch import Tensor

from ...structures.metadata import ModelMetadata
from ...structures.scale import ResizeRule
from ..forward_spec import ForwardSpec


@dataclass(frozen=True, kw_only=True)
class BackendCapabilities:
    """The requests that a backend supports. The pipeline does the remaining work."""

    #: Whether a spec may request logits. If not, the pipeline resizes one-hot masks.
    returns_logits: bool = True
    #: Whether callers may request probabilities. The pipeline computes them from
    #: logits if it can, and otherwise sets `ForwardSpec.probabilities`.
    supports_probabilities: bool = True
    #: Whether a spec may have a `row_span`. If not, the tiles of a row-aware model
    #: span the image's height.
    accepts_row_spans: bool = False
    #: Whether a spec's `mask_size` may differ from its `input_size`.
    resizes_output: bool = False
    #: A resize that the backend always applies to its input.
    internal_resize: ResizeRule | None = None


@dataclass
class Workload:
    """The caller's pending work, from which a backend decides whether to compile."""

    #: None if the number is unknown.
    remaining_image_count: int | None = None


@dataclass(frozen=True, kw_only=True)
class BackendOptions:
    """The second argument of every backend's constructor."""

    #: A PyTorch device name, such as 'cpu' or 'cuda:1'.
    device: str = 'cpu'
    allow_reduced_precision: bool = True
    workload: Workload = field(default_factory=Workload)


@runtime_checkable
class Backend(Protocol):
    """Executes forward passes of one model. Its methods must be thread-safe."""

    metadata: ModelMetadata
    capabilities: BackendCapabilities

    @property
    def name(self) -> str:
        """The fastest execution mode that is ready, for `Predictor.engine`."""
        ...

    def prepare_shape(self, spec: ForwardSpec, images: Tensor) -> None:
        """Block until the fastest implementation of `spec` is ready.

        Calling it is optional. `images` is an example input, as for `run_batch`.
        """
        ...

    def run_batch(self, spec: ForwardSpec, images: Tensor) -> Tensor:
        """Run `spec`, and return a tensor that later calls do not modify.

        Args:
            images: RGB in [0, 255], as (N, *spec.input_size, 3), on any device and
                with any strides. The dtype is uint8, unless a transform in
                `metadata.test_pipeline` outputs floats.

        Returns:
            uint8 class ids as (N, *spec.mask_size) if that is set, and otherwise
            float32 logits or probabilities as (N, C, *spec.padded_size).
        """
        ...
