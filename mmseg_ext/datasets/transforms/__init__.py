"""Per-sample and per-batch transforms."""

from .color import BatchColorJitter, BatchGaussianBlur, BatchPhotoMetricDistortion
from .geometry import PackSegInputsWithRows, RandomScaleCrop
from .scale import InputScale

__all__ = [
    'BatchColorJitter',
    'BatchGaussianBlur',
    'BatchPhotoMetricDistortion',
    'InputScale',
    'PackSegInputsWithRows',
    'RandomScaleCrop',
]
