"""The interface between a dataset and a training loop."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol

from torch.utils.data import DataLoader, Dataset

from ...runtime.seeding import seed_host
from ...structures.batch import SegBatch
from .sampling import SampleRequest, SamplingPlan


class BatchSource(Protocol):
    """Yields training batches. Every source gives the same batches for one plan."""

    def iter_batches(self, start_iteration: int) -> Iterator[SegBatch]:
        """Yield the batch of each iteration from `start_iteration` to the last."""
        ...


class _SeededDataset[T](Dataset[T]):
    """Seeds each sample, so that none depends on a worker's state."""

    def __init__(self, load_sample: Callable[[int], T]) -> None:
        self._load_sample = load_sample

    def __getitem__(self, request: SampleRequest) -> T:
        seed_host(request.seed)
        return self._load_sample(request.sample_index)


def load_in_workers[Sample, Batch](
    load_sample: Callable[[int], Sample],
    collate: Callable[[list[Sample]], Batch],
    plan: SamplingPlan,
    start_iteration: int,
    loader_options: Mapping[str, Any],
) -> Iterator[Batch]:
    """Yield `collate` of each iteration's samples, from a `DataLoader`."""
    yield from DataLoader(
        _SeededDataset(load_sample),
        batch_sampler=plan.iter_requests(start_iteration),
        collate_fn=collate,
        **loader_options,
    )
