"""A temporary file of chunks, for rows that must be passed over again and do not fit in memory."""

import pickle
import tempfile
import threading
import weakref
from functools import cached_property
from typing import IO

from regsel_formula.tables.model import Chunk
from regsel_formula.tables.source import needing_room


class Spool:
    """The file has no name, is made only once it is needed, and goes when this does."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def write(self, chunk: Chunk) -> int:
        """Gives the offset from which to read it. All are written before any is read."""
        with needing_room():
            offset = self._file.tell()
            pickle.dump(chunk, self._file, protocol=5)
            self._file.flush()
        return offset

    def read(self, offset: int) -> Chunk:
        with self._lock:
            self._file.seek(offset)
            return pickle.load(self._file)  # type: ignore[no-any-return]
