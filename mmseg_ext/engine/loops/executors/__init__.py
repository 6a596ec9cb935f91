"""Implementations of one training step."""

from .base import StepExecutor, StepMetrics
from .cuda_graph import CudaGraphExecutor
from .eager import EagerExecutor
from .loss_function import LossFunction

__all__ = [
    'CudaGraphExecutor',
    'EagerExecutor',
    'LossFunction',
    'StepExecutor',
    'StepMetrics',
]
