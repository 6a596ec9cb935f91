from mmseg_ext.datasets import parallel


def test_map_in_threads_preserves_order():
    assert list(parallel.map_in_threads(str, range(999))) == list(map(str, range(999)))


def test_map_across_ranks_computes_one_shard_and_interleaves_results(monkeypatch):
    monkeypatch.setattr(parallel, 'get_dist_info', lambda: (1, 2))
    monkeypatch.setattr(parallel, 'all_gather_object', lambda shard: ['abc', shard])
    assert parallel.map_across_ranks(str, 5, 'Testing') == list('a1b3c')
