"""A limit on the threads of BLAS, the library under NumPy's and SciPy's linear algebra.

Those threads wait for each other thousands of times in one factorization, and on a busy machine each wait can last
a time slice. So BLAS gets one thread, and large jobs are cut into parts for threads of our own.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any

# From this many rows, a pass over them is shared among threads.
THREADED_ROWS = 8192
# Below this many cells BLAS uses one thread anyway.
_TINY = 2000
_limiting = Lock()


@contextmanager
def threads_for(rows: int, width: int) -> Iterator[None]:
    """One BLAS thread, for work on a matrix of this shape. Enter it before starting threads that do that work.

    The limit can be the whole process's, and threadpoolctl lets only the thread that set it undo it. So the first
    to enter sets and restores it, and whoever enters meanwhile changes nothing.
    """
    if rows * width < _TINY or not _limiting.acquire(blocking=False):
        yield
        return
    try:
        with _pools().limit(limits=1):
            yield
    finally:
        _limiting.release()


@cache
def _pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
