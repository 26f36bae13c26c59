"""The time limit of an exact search, which Ctrl-C can bring forward."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from regsel_formula import progress

# To bound what it missed, a search gets this share of its time again: at least, and after Ctrl-C at most, so long.
_OVERTIME_SHARE, _LEAST_OVERTIME, _MOST_AFTER_CTRL_C = 0.05, 0.05, 0.5


class Deadline:
    """So many seconds from now, or the end of the deadline that it is `within`.

    Attributes:
        is_interrupted: Whether Ctrl-C has ended it.
    """

    def __init__(self, seconds: float, within: Deadline | None = None) -> None:
        self._began, self._within = time.monotonic(), within
        self._seconds = self._limit = seconds
        self.is_interrupted = self._is_paused = False

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._began

    @property
    def left(self) -> float:
        own = max(self._seconds - self.elapsed, 0.0)
        return min(own, self._within.left) if self._within else own

    def restart(self) -> None:
        """Allow the whole time again, unless Ctrl-C has ended it."""
        self._began, self._seconds = time.monotonic(), 0.0 if self.is_interrupted else self._limit

    def extend(self) -> None:
        """Once it has passed, allow a little more time, in which the search bounds what it has missed."""
        extra = max(_OVERTIME_SHARE * self.elapsed, _LEAST_OVERTIME)
        self._seconds = self.elapsed + (min(extra, _MOST_AFTER_CTRL_C) if self.is_interrupted else extra)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For work that is not searching and cannot stop early, as compiling is."""
        elapsed, self._is_paused = self.elapsed, True
        yield
        self._began, self._is_paused = time.monotonic() - elapsed, False

    @contextmanager
    def ended_by_ctrl_c(self) -> Iterator[None]:
        """The first Ctrl-C ends the time, where it would have raised at some point that leaves the search in disorder.

        It still raises in a search so young that no one was waiting for it, as in a user's own loop of quick ones.
        """

        def interrupt(*_: Any) -> None:
            if self.is_interrupted or self._is_paused or self.elapsed < progress.PATIENCE_SECONDS:
                raise KeyboardInterrupt
            self.is_interrupted, self._seconds = True, 0.0

        is_main = threading.current_thread() is threading.main_thread()
        if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            yield
            return
        signal.signal(signal.SIGINT, interrupt)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)
