"""Merge concurrent calls from several threads into batches."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future


class RequestBatcher[Key: Hashable, Item, Result]:
    """Runs one batch at a time, of the items that arrived during the previous one.

    No call waits for a batch to fill, so a single caller gets no added latency.

    Args:
        process_batch: Returns one result per item, for items with the same key.
    """

    def __init__(
        self, process_batch: Callable[[Key, list[Item]], list[Result]]
    ) -> None:
        self._process_batch = process_batch
        self._pending: list[tuple[Key, Item, Future[Result]]] = []
        self._pending_lock = threading.Lock()
        #: Held while a batch runs.
        self.lock = threading.Lock()

    def submit_item(self, key: Key, item: Item, max_batch_size: int) -> Result:
        """Return the result for `item`, which this or another thread computes."""
        request = key, item, Future[Result]()
        with self._pending_lock:
            self._pending.append(request)
        with self.lock:
            while not request[2].done():
                self._run_batch(key, max_batch_size)
        return request[2].result()

    def _run_batch(self, key: Key, max_batch_size: int) -> None:
        with self._pending_lock:
            batch = [entry for entry in self._pending if entry[0] == key][
                :max_batch_size
            ]
            futures = [future for _, _, future in batch]
            self._pending = [e for e in self._pending if e[2] not in futures]
        try:
            results = self._process_batch(key, [item for _, item, _ in batch])
        # Each caller in the batch must raise it, even a KeyboardInterrupt.
        except BaseException as error:
            for future in futures:
                future.set_exception(error)
        else:
            for future, result in zip(futures, results, strict=True):
                future.set_result(result)
