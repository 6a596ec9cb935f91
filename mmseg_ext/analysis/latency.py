"""Measure the latency of functions."""

import time
from collections.abc import Callable, Mapping

#: Makes the given number of calls, and returns the seconds that each took.
type LatencyTimer = Callable[[int], list[float]]

#: The number of initial calls to exclude from a measurement.
WARMUP_CALL_COUNT = 3
_CALLS_PER_ROUND = 3


def time_calls(function: Callable[[], object], call_count: int) -> list[float]:
    """Return the seconds of each call. `function` must wait for its device."""
    latencies = []
    for _ in range(call_count):
        start_time = time.perf_counter()
        function()
        latencies.append(time.perf_counter() - start_time)
    return latencies


def measure_round_robin[Key](
    timers: Mapping[Key, LatencyTimer], call_count: int
) -> dict[Key, list[float]]:
    """Return at least `call_count` latencies of each of `timers`, in seconds.

    The timers run round-robin, so that system load affects each equally.
    """
    for timer in timers.values():
        timer(WARMUP_CALL_COUNT)
    latencies: dict[Key, list[float]] = {key: [] for key in timers}
    for _ in range(0, call_count, _CALLS_PER_ROUND):
        for key, timer in timers.items():
            # The first call refills the CPU caches that the other timers evicted.
            latencies[key] += timer(1 + _CALLS_PER_ROUND)[1:]
    return latencies
