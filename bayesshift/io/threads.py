"""Work on every core. NumPy and Arrow let go of the interpreter's lock, so threads suffice."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice

from threadpoolctl import threadpool_limits

MOST_THREADS = 8  # each holds a piece of the work in memory
FEWEST_ITEMS = 3


def in_threads[S, T](function: Callable[[S], T], items: Iterable[S]) -> Iterator[T]:
    """`map`, in order. Unlike an executor's, it reads only a few items ahead."""
    items, threads = iter(items), min(os.cpu_count() or 1, MOST_THREADS)
    head = list(islice(items, FEWEST_ITEMS))
    few, items = len(head) < FEWEST_ITEMS, chain(iter(head), items)
    del head
    if few or threads == 1:
        yield from map(function, items)
        return
    running: deque[Future[T]] = deque()
    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > threads:
                yield running.popleft().result()
        yield from (future.result() for future in running)
