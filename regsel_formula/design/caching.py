"""A cache that holds many small things, but only the last few large ones."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any

_LARGE, _LARGE_KEPT = 2000, 2


def cached[T](most: int, size: Callable[..., int]) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """As `lru_cache(most)`. From the same arguments, `size` counts the columns or levels that an entry keeps alive."""

    def decorate(work: Callable[..., T]) -> Callable[..., T]:
        small, large = lru_cache(most)(work), lru_cache(_LARGE_KEPT)(work)

        @wraps(work)
        def remembering(*arguments: Any) -> T:
            return (small if size(*arguments) < _LARGE else large)(*arguments)

        return remembering

    return decorate
