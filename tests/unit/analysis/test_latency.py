import functools

import pytest

from mmseg_ext import InputError
from mmseg_ext.analysis.benchmark import (
    BenchmarkCase,
    BenchmarkResult,
    format_benchmark_table,
    run_benchmark,
)
from mmseg_ext.analysis.latency import measure_round_robin


def test_round_robin_interleaves_timers_and_discards_cold_calls():
    order = []

    def time_case(name, call_count):
        order.append(name)
        return [9.0] + [1.0] * (call_count - 1)

    timers = {name: functools.partial(time_case, name) for name in 'ab'}
    assert measure_round_robin(timers, 6) == dict(a=[1.0] * 6, b=[1.0] * 6)
    assert ''.join(order) == 'ababab'


@pytest.mark.parametrize(
    ('mode', 'size', 'call_count', 'parameter'),
    [
        ('eager', (0, 4), 1, 'size'),
        ('eager', (4, 4), 0, 'call_count'),
        ('fast', (4, 4), 1, 'mode'),
    ],
)
def test_run_benchmark_rejects_invalid_argument(mode, size, call_count, parameter):
    with pytest.raises(InputError, match=f'^{parameter} '):
        run_benchmark([BenchmarkCase('enet-camvid', mode)], size, 'cpu', call_count)


def test_benchmark_table_reports_speed_relative_to_first_row():
    results = {
        BenchmarkCase(name, 'tuned'): BenchmarkResult('eager', None, None, ms, ms, 1, 0)
        for name, ms in (('slow.onnx', 10.0), ('fast.onnx', 4.0))
    }
    assert '2.50x' in format_benchmark_table(results)
