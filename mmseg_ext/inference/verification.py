"""Compare the output of a backend or an exported file with reference logits."""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..structures.scale import Size
from .forward_spec import ForwardSpec, compute_logits, run_eager_forward
from .model import InferenceModel
from .postprocessing import compute_class_ids

# Reduced precision may change the class only where logits are nearly tied.
_TIE_MARGIN = 0.1
_MAX_MISMATCH_FRACTION = 0.01
# The bound on the mean margin, relative to that of eager mode in the same dtype.
_MAX_MARGIN_RATIO = 4
_MARGIN_TOLERANCE = 1e-5


class MaskComparison(NamedTuple):
    """A mask's deviation from reference logits.

    A pixel's margin is the highest logit minus that of the mask's class, divided by
    the mean range of the logits.
    """

    #: The number of pixels that have the reference class.
    equal_count: int
    #: The fraction of pixels whose margin exceeds `tie_margin`.
    mismatch_fraction: float
    mean_margin: float


def create_probe_image(size: Size, seed: int = 0) -> NDArray[np.uint8]:
    """Return (*size, 3) RGB noise that has detail at several scales."""
    generator = np.random.default_rng(seed)
    octaves = (
        generator.uniform(0, 255, (length, length, 3)).astype(np.float32)
        for length in (4, 24, 160)
    )
    coarse, medium, fine = (cv2.resize(octave, size[::-1]) for octave in octaves)
    return np.asarray(0.6 * coarse + 0.3 * medium + 0.1 * fine).astype(np.uint8)


def compare_mask(
    mask: Tensor, logits: Tensor, threshold: float | None, tie_margin: float
) -> MaskComparison:
    """Compare the (N, H, W) class ids `mask` with (N, C, H, W) reference `logits`."""
    equal_count = int((mask == compute_class_ids(logits, threshold)).sum())
    if threshold is not None:
        logits = torch.cat([torch.full_like(logits, threshold).logit(), logits], dim=1)
    lowest, highest = logits.aminmax(dim=1)
    margins = highest - logits.gather(1, mask[:, None].long())[:, 0]
    margins /= (highest - lowest).mean().clamp(min=1e-12)
    return MaskComparison(
        equal_count, float((margins > tie_margin).float().mean()), float(margins.mean())
    )


@torch.no_grad()
def is_output_within_tolerance(
    reference_network: InferenceModel,
    network: InferenceModel,
    spec: ForwardSpec,
    images: Tensor,
    output: Tensor,
) -> bool:
    """Return whether `output` is as accurate as the dtype of `network` allows.

    Args:
        reference_network: The model in float32.
        output: The result of an optimized form of `network` for `spec` and `images`.
    """
    logits = compute_logits(reference_network, spec, images)
    threshold = reference_network.threshold
    actual, expected = (
        compare_mask(
            result if spec.mask_size else compute_class_ids(result, threshold),
            logits,
            threshold,
            _TIE_MARGIN,
        )
        for result in (output, run_eager_forward(network, spec, images))
    )
    max_mean_margin = _MAX_MARGIN_RATIO * expected.mean_margin + _MARGIN_TOLERANCE
    return (
        bool(output.isfinite().all())
        and actual.mismatch_fraction <= _MAX_MISMATCH_FRACTION
        and actual.mean_margin <= max_mean_margin
    )
