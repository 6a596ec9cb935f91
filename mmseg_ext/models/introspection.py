"""Inspect the structure of a segmentor."""

from typing import Protocol, runtime_checkable

from mmengine.model import BaseTTAModel, is_model_wrapper
from mmseg.models import BaseSegmentor
from torch import nn

#: The settings of each module, by module name. Checkpoints store it.
Geometry = dict[str, list[int] | list[str]]


@runtime_checkable
class GeometryProvider(Protocol):
    """A segmentor whose weights depend on settings other than its convolutions'."""

    def get_geometry(self) -> Geometry:
        """Return the settings that must match those of a loaded checkpoint."""
        ...


def get_model_geometry(model: nn.Module) -> Geometry:
    """Return the settings that affect the weights of `model` but not their shapes.

    These are the stride and dilation of each convolution in which either exceeds 1,
    and the entries that a `GeometryProvider` declares.
    """
    segmentor = unwrap_model(model)
    geometry: Geometry = {
        name: [*conv.stride, *conv.dilation]
        for name, conv in segmentor.named_modules()
        if isinstance(conv, nn.Conv2d) and max(*conv.stride, *conv.dilation) > 1
    }
    if isinstance(segmentor, GeometryProvider):
        geometry.update(segmentor.get_geometry())
    return geometry


def unwrap_model(model: nn.Module) -> BaseSegmentor:
    """Return the segmentor inside distributed and test-time augmentation wrappers."""
    segmentor: BaseSegmentor = model
    while is_model_wrapper(segmentor) or isinstance(segmentor, BaseTTAModel):
        segmentor = segmentor.module
    return segmentor


def is_classifier(key: str) -> bool:
    """Return whether the state dict `key` belongs to a head's per-class layer."""
    return 'conv_seg' in key.split('.')
