"""Fields that are computed when they are first read. Of a thousand groups, few have all their tables read."""

from collections.abc import Callable
from typing import Any, Self


class OnDemand[T]:
    """A field of a dataclass, which is given either its value or a function that gives that."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __set__(self, holder: object, value: T | Callable[[], T]) -> None:
        vars(holder)[self._name] = value

    def __get__(self, holder: object, owner: type) -> T:
        if holder is None:
            raise AttributeError(self._name)  # which tells `dataclass` that there is no default
        if callable(value := vars(holder)[self._name]):
            value = vars(holder)[self._name] = value()
        return value  # type: ignore[no-any-return]


class Deferring:
    """A dataclass with such fields."""

    def changed(self, **fields: Any) -> Self:
        """As `dataclasses.replace`, which would compute them all."""
        other = object.__new__(type(self))
        vars(other).update(vars(self), **fields)
        return other

    def settle(self) -> Self:
        """Compute them all now, before the rows can change."""
        for name in list(vars(self)):
            getattr(self, name)
        return self
