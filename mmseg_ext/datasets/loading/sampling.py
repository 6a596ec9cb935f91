"""Sample indices and seeds that depend on the seed, rank and iteration alone."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from mmengine.dataset import InfiniteSampler

from ...compat.training_state import iter_global_indices, iter_rank_indices
from ...runtime.seeding import derive_seed

# Shard sizes differ by up to one sample, which biases a smaller shard's samples.
_MIN_SHARD_SIZE = 64


class SampleRequest(NamedTuple):
    #: The sample's index in the dataset.
    sample_index: int
    #: The seed of its augmentation.
    seed: int


@dataclass(frozen=True)
class SamplingPlan:
    """Assigns samples to one rank's iterations.

    With an `InfiniteSampler` and a large enough dataset, each rank draws from a
    fixed shard, so that it needs only that shard in memory.
    """

    batch_sampler: Any
    sample_count: int
    iteration_count: int
    seed: int
    rank: int = 0
    world_size: int = 1

    @property
    def shard(self) -> range:
        """The indices that this rank can draw."""
        if (
            isinstance(self.batch_sampler.sampler, InfiniteSampler)
            and self.sample_count >= _MIN_SHARD_SIZE * self.world_size
        ):
            return range(self.rank, self.sample_count, self.world_size)
        return range(self.sample_count)

    def iter_requests(self, start_iteration: int) -> Iterator[list[SampleRequest]]:
        """Yield each iteration's samples. Earlier iterations read no data."""
        batches = itertools.islice(
            self._iter_index_batches(), start_iteration, self.iteration_count
        )
        for iteration, indices in enumerate(batches, start_iteration):
            yield [
                SampleRequest(index, derive_seed(self.seed, self.rank, iteration, slot))
                for slot, index in enumerate(indices, 1)
            ]

    def _iter_index_batches(self) -> Iterator[list[int]]:
        sampler, shard = self.batch_sampler.sampler, self.shard
        # An `InfiniteSampler` continues where its last iterator stopped.
        if shard.step > 1:
            sampler.indices = (
                i for i in iter_global_indices(sampler) if i % shard.step == shard.start
            )
        elif isinstance(sampler, InfiniteSampler):
            sampler.indices = iter_rank_indices(sampler)
        for epoch in itertools.count():
            if hasattr(sampler, 'set_epoch'):
                sampler.set_epoch(epoch)
            yield from self.batch_sampler
