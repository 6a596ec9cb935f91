"""The base class of backends for the graph that `mmseg-ext export` writes."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...models.layers.resize import resize_to
from ..export_metadata import parse_export_metadata
from ..forward_spec import ForwardSpec
from .base import BackendCapabilities


class ExportedGraphBackend(ABC):
    """Implements `Backend` for a runtime that provides `name` and `compute_output`.

    Args:
        path: The model file, for error messages.
        properties: The file's JSON strings 'classes', 'palette' and 'mmseg_ext'.
        output_names: The graph's outputs. Files of release 0.1 have no 'logits'.
    """

    def __init__(
        self, path: Path, properties: Mapping[str, str], output_names: Collection[str]
    ) -> None:
        self.metadata, resize_rule = parse_export_metadata(properties, path)
        self.capabilities = BackendCapabilities(
            returns_logits='logits' in output_names,
            supports_probabilities='probabilities' in output_names,
            internal_resize=resize_rule,
        )

    @property
    @abstractmethod
    def name(self) -> str:
        """The name of the runtime."""

    @abstractmethod
    def compute_output(
        self, output_name: str, images: NDArray[np.uint8]
    ) -> NDArray[np.generic]:
        """Run the graph on contiguous (N, H, W, 3) `images`, and return a new array.

        Several threads may call it at once.

        Args:
            output_name: 'mask', 'logits' or 'probabilities'.
        """

    def prepare_shape(self, spec: ForwardSpec, images: Tensor) -> None:  # noqa: B027
        """Do nothing: the graph accepts any shape."""

    def run_batch(self, spec: ForwardSpec, images: Tensor) -> Tensor:
        pixels = images.cpu().contiguous().numpy()
        if spec.mask_size:
            return torch.from_numpy(self.compute_output('mask', pixels))
        output_name = 'probabilities' if spec.probabilities else 'logits'
        output = torch.from_numpy(self.compute_output(output_name, pixels))
        # A graph that resizes returns logits at its working resolution.
        return resize_to(output, spec.padded_size)
