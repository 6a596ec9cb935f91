from .backbones import CENet, ENet, TimmFeatures
from .data_preprocessor import BatchSegDataPreProcessor
from .decode_heads import (
    ENetHead,
    HANetAuxHead,
    HANetDeepLabHead,
    MAASPPHead,
    RAMAMHead,
)
from .losses import (
    HardPixelCrossEntropyLoss,
    MaskedDiceLoss,
    MaskedFocalLoss,
    WeightedCrossEntropyLoss,
)
from .necks import DAFMDecoder, RAMNeck
from .segmentors import HANetCascadeEncoderDecoder, HANetEncoderDecoder

__all__ = [
    'BatchSegDataPreProcessor',
    'CENet',
    'DAFMDecoder',
    'ENet',
    'ENetHead',
    'HANetAuxHead',
    'HANetCascadeEncoderDecoder',
    'HANetDeepLabHead',
    'HANetEncoderDecoder',
    'HardPixelCrossEntropyLoss',
    'MAASPPHead',
    'MaskedDiceLoss',
    'MaskedFocalLoss',
    'RAMAMHead',
    'RAMNeck',
    'TimmFeatures',
    'WeightedCrossEntropyLoss',
]
