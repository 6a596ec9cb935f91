"""Batches from a dataset's own pipeline."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from mmengine.dataset import BaseDataset

from ...structures.batch import SegBatch
from .batch_source import load_in_workers
from .collation import Padding, collate_samples
from .sampling import SamplingPlan


@dataclass(frozen=True)
class WorkerBatchSource:
    """Runs any pipeline on the CPU. With `pin_memory` it streams to a GPU."""

    dataset: BaseDataset
    plan: SamplingPlan
    padding: Padding
    #: Keyword arguments of `DataLoader`, such as `num_workers`.
    loader_options: Mapping[str, Any]

    def iter_batches(self, start_iteration: int) -> Iterator[SegBatch]:
        return load_in_workers(
            self.dataset.__getitem__,
            functools.partial(collate_samples, padding=self.padding),
            self.plan,
            start_iteration,
            self.loader_options,
        )
