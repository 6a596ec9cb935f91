"""Apply a function to many files in parallel."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from mmengine.dist import all_gather_object, get_dist_info

from ..runtime.progress import track_progress

_MAX_THREADS = 16
_QUEUED_ITEMS_PER_THREAD = 32


def map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Apply `function` to `items` in a thread pool with a bounded queue, in order."""
    thread_count = min(_MAX_THREADS, os.cpu_count() or 1)
    with ThreadPoolExecutor(thread_count) as pool:
        for chunk in itertools.batched(items, _QUEUED_ITEMS_PER_THREAD * thread_count):
            yield from pool.map(function, chunk)


def map_across_ranks[R](
    function: Callable[[int], R], count: int, activity: str
) -> list[R]:
    """Return `function` of each index below `count`, sharding the calls by rank.

    All ranks must call this, and each receives every result. `activity` labels the
    progress display.
    """
    rank, world_size = get_dist_info()
    indices = range(rank, count, world_size)
    results = track_progress(map_in_threads(function, indices), len(indices), activity)
    shards = all_gather_object(list(results))
    return [shards[index % world_size][index // world_size] for index in range(count)]
