import json
import runpy
import time

from support import ROOT

run_stages = runpy.run_path(str(ROOT / 'benchmarks/gpu_suite.py'))['run_stages']


def test_suite_stops_at_time_limit_and_resumes(tmp_path):
    counter = tmp_path / 'counter'
    stages = dict(
        first=['-c', f'open({str(counter)!r}, "a").write("x")'],
        slow=['-c', 'import time; time.sleep(100)'],
        failing=['-c', 'raise SystemExit(2)'],
    )
    start = time.time()
    assert run_stages(stages, tmp_path, time_limit=17) == 3
    assert time.time() - start < 17
    assert run_stages(dict(stages, slow=['-c', 'pass']), tmp_path) == 1
    results = map(json.loads, (tmp_path / 'results.jsonl').read_text().splitlines())
    assert [(result['stage'], result['status']) for result in results] == [
        ('first', 'passed'),
        ('slow', 'stopped'),
        ('slow', 'passed'),
        ('failing', 'failed'),
    ]
    assert counter.read_text() == 'x'
