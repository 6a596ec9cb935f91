"""Plain modules, which work in any PyTorch model."""

from .aspp import DenseASPP
from .bottleneck import (
    Bottleneck,
    DownsamplingBottleneck,
    InitialBlock,
    UpsamplingBottleneck,
)
from .cbam import CBAM
from .dafm import DAFM
from .height_gate import HeightGate
from .ram import RAM
from .sam import SAM
from .se import SE
from .upsampling_classifier import UpsamplingClassifier

__all__ = [
    'CBAM',
    'DAFM',
    'RAM',
    'SAM',
    'SE',
    'Bottleneck',
    'DenseASPP',
    'DownsamplingBottleneck',
    'HeightGate',
    'InitialBlock',
    'UpsamplingBottleneck',
    'UpsamplingClassifier',
]
