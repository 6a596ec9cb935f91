"""Measure the effective receptive field (Luo et al., 2016) from input gradients."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypedDict

import cv2
import numpy as np
import torch
from mmseg.models import BaseSegmentor
from torch import Tensor

from ..errors import InputError
from ..inference.forward_spec import ForwardSpec, compute_logits
from ..inference.model import InferenceModel
from ..inference.verification import create_probe_image
from ..structures.scale import Size
from .inputs import ImageSource, read_model_input, validate_input_size
from .receptive_field import LayerField, compute_layer_fields, compute_receptive_field

DEFAULT_IMAGE_COUNT = 8
_PERCENTAGES = (50, 90, 99)
# A field wider than this fraction of the shorter edge is truncated by the image.
_EDGE_FRACTION = 0.9


class ReceptiveFieldReport(TypedDict):
    """The content of `receptive-field.json`."""

    #: The theoretical receptive field, in pixels.
    height: int
    width: int
    #: The result of `compute_effective_sizes`.
    effective_sides: dict[str, int]
    size: Size
    layers: list[LayerField]
    reaches_the_edge: bool


class ReceptiveFieldAnalysis(NamedTuple):
    report: ReceptiveFieldReport
    #: The result of `compute_center_gradient`.
    gradient: np.ndarray


def compute_center_gradient(
    predict_logits: Callable[[Tensor], Tensor], images: Iterable[Tensor]
) -> np.ndarray:
    """Return the absolute input gradient of the center pixel's largest logit.

    Args:
        predict_logits: Maps one float image to (1, classes, H, W) logits.
        images: (1, H, W, channels) tensors of one size, which are weighted equally.

    Returns:
        float32 (H, W), normalized to a sum of 1.
    """
    total = torch.zeros(())
    for image in images:
        pixels = image.float().clone().requires_grad_()
        logits = predict_logits(pixels)
        center_logits = logits[0, :, logits.shape[2] // 2, logits.shape[3] // 2]
        (gradient,) = torch.autograd.grad(center_logits.max(), pixels)
        magnitudes = gradient[0].abs().sum(dim=2)
        total = total + magnitudes / magnitudes.sum().clamp(min=1e-30)
    if not (total.isfinite().all() and total.any()):
        raise InputError(
            "The gradient of the model's center output is zero or not finite. Use a "
            'trained checkpoint.'
        )
    return (total / total.sum()).numpy()


def compute_effective_sizes(gradient: np.ndarray) -> dict[str, int]:
    """Return the sizes of the central squares with 50, 90 and 99% of `gradient`."""
    rows, columns = (np.abs(np.arange(n) - n // 2) for n in gradient.shape)
    distances = np.maximum(rows[:, None], columns)
    cumulative = np.bincount(distances.ravel(), gradient.ravel()).cumsum()
    radii = np.searchsorted(cumulative, np.divide(_PERCENTAGES, 100) * cumulative[-1])
    return {
        str(percentage): 2 * int(radius) + 1
        for percentage, radius in zip(_PERCENTAGES, radii, strict=True)
    }


def _measure_gradient(
    model: BaseSegmentor, size: Size, images: Sequence[ImageSource]
) -> np.ndarray:
    height, width = size
    inference_model = InferenceModel(model)
    forward_spec = ForwardSpec(size, inference_model.compute_padded_size(size))

    def predict_logits(pixels: Tensor) -> Tensor:
        logits = compute_logits(inference_model, forward_spec, pixels)
        return logits[..., :height, :width]

    arrays = [
        cv2.resize(
            read_model_input(model, image),
            (width, height),
            interpolation=cv2.INTER_AREA,
        )
        for image in images
    ] or [create_probe_image(size, seed) for seed in range(DEFAULT_IMAGE_COUNT)]
    return compute_center_gradient(
        predict_logits, (torch.from_numpy(array)[None] for array in arrays)
    )


def analyze_receptive_field(
    model: BaseSegmentor, size: Size, images: Sequence[ImageSource] = ()
) -> ReceptiveFieldAnalysis:
    """Compute the theoretical and the effective receptive field of `model`.

    Args:
        model: A segmentor in eval mode on the CPU, as `load_model` returns it.
        size: The (height, width) at which the gradient is measured.
        images: Representative inputs, which are resized to `size`. Defaults to noise.
    """
    validate_input_size(size, 'Choose another size.')
    gradient = _measure_gradient(model, size, images)

    def run_model(inputs: Tensor) -> object:
        return model.encode_decode(inputs, [dict(img_shape=inputs.shape[2:])])

    height, width = compute_receptive_field(run_model)
    effective_sizes = compute_effective_sizes(gradient)
    report = ReceptiveFieldReport(
        height=height,
        width=width,
        effective_sides=effective_sizes,
        size=size,
        layers=compute_layer_fields(model, run_model),
        reaches_the_edge=max(effective_sizes.values()) > _EDGE_FRACTION * min(size),
    )
    return ReceptiveFieldAnalysis(report, gradient)
