"""Intersection over union from exact pixel counts."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from mmseg.evaluation import IoUMetric
from mmseg.registry import METRICS
from torch import Tensor

from ..confusion_matrix import compute_confusion_matrix
from ..result import EvaluationResult
from .base import AccumulatingMetric


@METRICS.register_module()
class ExactIoUMetric(AccumulatingMetric, IoUMetric):
    """`IoUMetric` computed from an int64 confusion matrix that stays on the device.

    MMSeg's float32 counts saturate at 16,777,216 pixels per image.

    Args:
        require_labels: If false, a dataset without labeled pixels produces no
            metrics instead of an error.
        **kwargs: The arguments of `IoUMetric`.
    """

    # It takes class areas, and logs the per-class table.
    compute_metrics = IoUMetric.compute_metrics

    def __init__(self, require_labels: bool = True, **kwargs: Any) -> None:
        super().__init__(require_labels and not kwargs.get('format_only'), **kwargs)

    def process(
        self, data_batch: object, data_samples: Sequence[Mapping[str, Any]]
    ) -> None:
        if self.output_dir:
            mask_writer = copy.copy(self)
            mask_writer.format_only = True
            IoUMetric.process(mask_writer, data_batch, data_samples)
        if not self.format_only:
            super().process(data_batch, data_samples)

    def count_sample(self, predictions: Tensor, labels: Tensor) -> Tensor:
        class_count = len(self.dataset_meta['classes'])
        return compute_confusion_matrix(
            predictions, labels, class_count, self.ignore_index
        )

    def compute_result(self, counts: Tensor) -> EvaluationResult:
        # float64 represents the counts exactly.
        matrix = counts.double()
        intersection, predicted, labeled = matrix.diag(), matrix.sum(0), matrix.sum(1)
        union = predicted + labeled - intersection
        metrics = self.compute_metrics([(intersection, union, predicted, labeled)])
        return EvaluationResult(metrics, tuple(self.dataset_meta['classes']), counts)
