"""The base class of metrics that sum per-sample counts."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from mmengine.dist import all_gather_object, broadcast_object_list, get_dist_info
from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log
from torch import Tensor

from ...errors import InputError
from ..result import EvaluationResult


class AccumulatingMetric(BaseMetric):
    """A metric that sums one tensor of counts over all samples and ranks.

    A subclass implements `count_sample` and `compute_result`. Memory use does not
    grow with the dataset, and the result does not depend on the number of ranks.

    Args:
        require_labels: If false, a dataset without labeled pixels produces no
            metrics instead of an error.

    Attributes:
        last_result: The result of the latest `evaluate` call, on every rank.
    """

    _sample_count: int
    _previous_counts: Tensor | int
    #: Separate from the previous samples, because it may be the sampler's padding.
    _last_counts: Tensor | int

    def __init__(self, require_labels: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.require_labels = require_labels
        self.last_result: EvaluationResult | None = None
        self._reset_counts()

    @abstractmethod
    def count_sample(self, predictions: Tensor, labels: Tensor) -> Tensor:
        """Return the counts of one sample, in a shape that is the same for all.

        `predictions` and `labels` are integer class IDs of shape (1, H, W). The counts
        must be all zero if every pixel is ignored.
        """

    @abstractmethod
    def compute_result(self, counts: Tensor) -> EvaluationResult:
        """Compute the metrics from the summed `counts`, on the CPU of rank 0."""

    def process(
        self, data_batch: object, data_samples: Sequence[Mapping[str, Any]]
    ) -> None:
        for sample in data_samples:
            self._sample_count += 1
            self._previous_counts = self._previous_counts + self._last_counts
            self._last_counts = 0
            if 'gt_sem_seg' not in sample:
                continue
            try:
                self._last_counts = self.count_sample(
                    sample['pred_sem_seg']['data'], sample['gt_sem_seg']['data']
                )
            except InputError as error:
                raise InputError(f'{sample.get("seg_map_path")}: {error}') from error

    def compute_metrics(self, results: list[Tensor]) -> dict[str, float]:
        """Implement MMEngine's interface for a list of per-sample counts."""
        return self.compute_result(torch.stack(results).sum(0)).metrics

    def evaluate(self, size: int) -> dict[str, float]:
        """Return the metrics of a dataset of `size` samples, and reset the counts."""
        counts = self._gather_counts(size)
        self._reset_counts()
        result = self._broadcast_result(counts) if counts.any() else self._skip_result()
        self.last_result = result
        return dict(result.metrics)

    def _reset_counts(self) -> None:
        self._sample_count = 0
        self._previous_counts = self._last_counts = 0

    def _gather_counts(self, dataset_size: int) -> Tensor:
        rank, world_size = get_dist_info()
        # The sampler repeats samples, so that all ranks receive the same number.
        unique_count = len(range(rank, dataset_size, world_size))
        is_padded = world_size > 1 and self._sample_count > unique_count
        counts = self._previous_counts + (0 if is_padded else self._last_counts)
        rank_counts: list[Tensor] = all_gather_object(torch.as_tensor(counts).cpu())
        return sum(rank_counts, torch.tensor(0))

    def _broadcast_result(self, counts: Tensor) -> EvaluationResult:
        rank, _ = get_dist_info()
        results = [self.compute_result(counts) if rank == 0 else EvaluationResult({})]
        broadcast_object_list(results)
        prefix = f'{self.prefix}/' if self.prefix else ''
        (result,) = results
        metrics = {prefix + key: float(value) for key, value in result.metrics.items()}
        return replace(result, metrics=metrics)

    def _skip_result(self) -> EvaluationResult:
        if self.require_labels:
            raise InputError(
                'This split has no labeled pixel, so no metric can be computed. Check '
                'data_prefix.seg_map_path, or write predictions with mask_directory '
                '(--out).'
            )
        print_log('This split has no labels, so no metric is computed.', 'current')
        return EvaluationResult({})
