"""Metrics, their results, and the report files."""

from .metrics import AccumulatingMetric, ExactIoUMetric
from .result import EvaluationResult

__all__ = ['AccumulatingMetric', 'EvaluationResult', 'ExactIoUMetric']
