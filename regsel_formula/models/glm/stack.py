"""Many models held as arrays with a row for each, so that one call serves them all."""

from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np


class Stack:
    """A dataclass whose arrays all have a row for each model."""

    def _arrays(self) -> Iterable[Any]:
        return vars(self).values()

    def __len__(self) -> int:
        return len(next(iter(self._arrays())))

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(*[None if array is None else array[rows] for array in self._arrays()])

    def assign(self, rows: Any, other: Self) -> None:
        for own, new in zip(self._arrays(), other._arrays(), strict=True):
            if own is not None:
                own[rows] = new

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        columns = zip(*(part._arrays() for part in parts), strict=True)
        return cls(*(None if column[0] is None else np.concatenate(column) for column in columns))


def slices(count: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, count, size))
