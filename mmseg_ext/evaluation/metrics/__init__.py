"""Segmentation metrics."""

from .base import AccumulatingMetric
from .iou import ExactIoUMetric

__all__ = ['AccumulatingMetric', 'ExactIoUMetric']
