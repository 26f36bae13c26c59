"""A parallel map: threads work on the next few items, and the results come back in order."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from itertools import chain, islice

# Each thread holds an item, so this also bounds the memory.
_MOST_THREADS = 4
# True within the work that `ahead` gives to its threads, where the cores are already in use.
in_parallel: ContextVar[bool] = ContextVar("in_parallel", default=False)


def thread_count() -> int:
    return min(os.process_cpu_count() or 1, _MOST_THREADS)


def ahead[S, T](work: Callable[[S], T], items: Iterable[S]) -> Generator[tuple[S, T]]:
    """Each item with the result of `work` on it. Close it to stop early."""
    rest = iter(items)
    first = list(islice(rest, 2))
    if len(first) < 2:  # not worth starting a thread
        yield from ((item, work(item)) for item in first)
        return
    threads = thread_count()
    waiting: deque[tuple[S, Future[T]]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in chain(first, rest):
            context = copy_context()  # with NumPy's error state
            context.run(in_parallel.set, True)
            waiting.append((item, pool.submit(context.run, work, item)))
            if len(waiting) > threads:
                item, future = waiting.popleft()
                yield item, future.result()
        for item, future in waiting:
            yield item, future.result()
