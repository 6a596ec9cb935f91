from .cross_entropy import WeightedCrossEntropyLoss
from .dice import MaskedDiceLoss
from .focal import MaskedFocalLoss
from .hard_pixels import HardPixelCrossEntropyLoss

__all__ = [
    'HardPixelCrossEntropyLoss',
    'MaskedDiceLoss',
    'MaskedFocalLoss',
    'WeightedCrossEntropyLoss',
]
