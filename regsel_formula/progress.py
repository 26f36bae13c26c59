"""Progress bars for long work: on standard error, only where someone watches, and only after a second."""

import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from typing import Any

PATIENCE_SECONDS = 1.0
_inside_another: ContextVar[bool] = ContextVar("inside_another", default=False)


def is_watched() -> bool:
    """Whether standard error is a terminal or a notebook."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class Progress:
    """A count of the work done on one job, which becomes a progress bar once the job proves slow."""

    def __init__(self, label: str, total: float | None, unit: str, visible: bool) -> None:
        self._options: dict[str, Any] = {"desc": label, "total": total, "unit": f" {unit}"}
        self._due = time.monotonic() + PATIENCE_SECONDS if visible else float("inf")
        self._done = 0.0
        self._bar: Any = None

    def advance(self, amount: float = 1, note: str = "") -> None:
        self._done += amount
        if self._bar is not None:
            self._bar.set_postfix_str(note, refresh=False)
            self._bar.update(amount)
        elif time.monotonic() > self._due:
            from tqdm import tqdm

            self._bar = tqdm(**self._options, initial=self._done, unit_scale=True, leave=False, miniters=0)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


@contextmanager
def progress(
    label: str, total: float | None = None, unit: str = "rows", quiet: bool = False
) -> Iterator[Progress]:
    """Track one job. A job inside another stays silent, so resampling shows a single bar."""
    bar = Progress(label, total, unit, visible=not quiet and not _inside_another.get() and is_watched())
    with _inside_another.set(True), closing(bar):
        yield bar
