import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from mmseg_ext.runtime.batching import RequestBatcher


def test_batcher_groups_concurrent_items_by_key():
    batches = []

    def process_batch(key, items):
        batches.append((key, items))
        time.sleep(0.01)
        return [10 * item for item in items]

    batcher = RequestBatcher(process_batch)
    with ThreadPoolExecutor(12) as pool:
        results = pool.map(
            lambda item: batcher.submit_item(item % 2, item, 4), range(60)
        )
        assert list(results) == [10 * item for item in range(60)]
    assert sorted(item for _, items in batches for item in items) == list(range(60))
    assert all(item % 2 == key for key, items in batches for item in items)
    assert max(len(items) for _, items in batches) == 4


def test_batcher_raises_error_and_stays_usable():
    batcher = RequestBatcher(lambda key, items: [1 / item for item in items])
    with pytest.raises(ZeroDivisionError):
        batcher.submit_item(None, 0, 4)
    assert batcher.submit_item(None, 2, 4) == 0.5
