"""Process several images concurrently, in order and with bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import torch

#: The maximum number of threads that call one compiled library.
MAX_CALLERS = 8


def map_in_streams[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], *, on_cpu: bool
) -> Iterator[Result]:
    """Apply `function` to `items` in a thread pool with a bounded queue, in order.

    PyTorch's intra-op threads are divided between the workers. One image per core is
    faster than all cores per image, and overlaps file I/O with the forward pass.

    Args:
        on_cpu: Whether `function` runs its model on the CPU, which halves the limit
            on workers.
    """
    thread_count = torch.get_num_threads()
    worker_count = min(thread_count, MAX_CALLERS // 2 if on_cpu else MAX_CALLERS)

    def limit_intra_op_threads() -> None:
        # A thread's first parallel call would reset its count to the latest one set.
        torch.get_num_threads()
        torch.set_num_threads(thread_count // worker_count)

    pool = ThreadPoolExecutor(worker_count, initializer=limit_intra_op_threads)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            while len(pending) > 2 * worker_count or (pending and pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(thread_count)
