"""The specification of one forward pass, and its reference implementation."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..rows import RowSpan
from ..structures.scale import Size
from .model import InferenceModel
from .postprocessing import compute_class_ids


class ForwardSpec(NamedTuple):
    """The static shapes of a forward pass, by which backends cache compiled code."""

    input_size: Size
    #: `input_size` with the data preprocessor's padding.
    padded_size: Size
    #: Requests class ids of this size. None requests logits of `padded_size`.
    mask_size: Size | None = None
    #: The image rows that `padded_size` covers, if it is a tile or a window.
    row_span: RowSpan | None = None
    #: Requests probabilities instead of logits, from a backend that has no logits.
    probabilities: bool = False


def compute_logits(
    network: InferenceModel, spec: ForwardSpec, images: Tensor
) -> Tensor:
    """Return (N, C, H, W) logits of `spec.mask_size`, or else of `spec.padded_size`."""
    logits = network.compute_coarse_logits(images, spec.padded_size, spec.row_span)
    logits = network.upsample_logits(logits, spec.padded_size)
    if spec.mask_size:
        return network.crop_and_resize_logits(logits, spec.input_size, spec.mask_size)
    return logits.float()


@torch.no_grad()
def run_eager_forward(
    network: InferenceModel, spec: ForwardSpec, images: Tensor
) -> Tensor:
    """Return the output that `Backend.run_batch` specifies."""
    logits = compute_logits(network, spec, images)
    return compute_class_ids(logits, network.threshold) if spec.mask_size else logits
