"""An order-preserving parallel `map` over a stream, with a bounded number of pending batches."""

import gc
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from more_itertools import constrained_batches

from tvtropes_books.errors import UserError

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_BATCH_SIZE = 24
_MAX_BATCH_BYTES = 2_000_000
_MAX_PENDING_BATCHES_PER_WORKER = 3
_MAX_DEFAULT_WORKERS = 8  # with more, the parent process is the bottleneck


def get_default_worker_count() -> int:
    """Return the number of CPU cores that this process may use, up to 8."""
    core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(core_count, _MAX_DEFAULT_WORKERS)


@contextmanager
def create_ordered_map(
    function: Callable[[Item], Result],
    get_size: Callable[[Item], int],
    worker_count: int,
    initializer: Callable[[], None],
) -> Iterator[Callable[[Iterable[Item]], Iterator[Result]]]:
    """Yield a callable that maps `function` over an iterable in `worker_count` processes.

    All calls use one pool, so the workers are forked while the parent's memory is still small. `get_size`
    returns an item's size in bytes, and each worker runs `initializer` once. With a `worker_count` of 1,
    `function` runs in the calling process.
    """
    if worker_count == 1:
        yield partial(map, function)
        return
    pool = ProcessPoolExecutor(worker_count, initializer=_initialize_worker, initargs=(initializer,))

    def map_in_pool(items: Iterable[Item]) -> Iterator[Result]:
        pending: deque[Future[list[Result]]] = deque()
        for batch in constrained_batches(items, _MAX_BATCH_BYTES, _MAX_BATCH_SIZE, get_size, strict=False):
            pending.append(pool.submit(_map_batch, function, batch))
            if len(pending) > _MAX_PENDING_BATCHES_PER_WORKER * worker_count:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()

    try:
        yield map_in_pool
    except BrokenProcessPool as error:
        raise UserError(
            "A worker process was terminated, possibly for lack of memory. Try fewer --workers."
        ) from error
    finally:
        pool.shutdown(cancel_futures=True)


def _map_batch(function: Callable[[Item], Result], batch: Iterable[Item]) -> list[Result]:
    return list(map(function, batch))


def _initialize_worker(initializer: Callable[[], None]) -> None:
    initializer()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    threading.Thread(target=_wait_for_parent_and_exit, daemon=True).start()
    gc.set_threshold(200_000)  # parsing allocates many small objects and few reference cycles


def _wait_for_parent_and_exit() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
