"""BLAS threads gain nothing on narrow matrices, and on a busy machine they can cost fifty times the work."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from threading import Lock
from typing import Any

# From this many rows a pass has threads of its own, which serve better for all but the widest matrices.
THREADED_ROWS = 8192
_NARROW, _WIDEST = 128, 1024
# Below this many cells BLAS uses one thread anyway.
_TINY = 2000


class _Limit:
    """The setting is the whole process's, so the first fit to start makes it and the last to end undoes it."""

    lock = Lock()
    holders = 0
    setting: Any = None


def threads_for(rows: int, width: int) -> AbstractContextManager[None]:
    is_wide = width >= (_WIDEST if rows >= THREADED_ROWS else _NARROW)
    return nullcontext() if is_wide or rows * width < _TINY else one_blas_thread()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    with _Limit.lock:
        if not _Limit.holders:
            _Limit.setting = _pools().limit(limits=1)
        _Limit.holders += 1
    try:
        yield
    finally:
        with _Limit.lock:
            _Limit.holders -= 1
            if not _Limit.holders:
                _Limit.setting.restore_original_limits()


@cache
def _pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
