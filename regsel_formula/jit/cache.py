"""A checksum over numba's disk cache, so that stale or damaged machine code is never loaded.

numba by itself notices a change only in the cached function's own file, though its callees and the
constants that it imports are compiled into it. And it runs whatever bytes it finds.
"""

import hashlib
import re
import sys
from pathlib import Path
from typing import Any

import numba

_IMPORT = re.compile(r"from (regsel_formula[\w.]*) import (\([^)]*\)|.*)")


def source_digest(module: str) -> bytes:
    """A digest of a module's source, and of all that it imports from this package, directly or not."""
    digest, names = hashlib.sha256(numba.__version__.encode()), [module]
    for name in names:  # the list grows meanwhile
        if file := getattr(sys.modules.get(name), "__file__", None):
            source = sys.modules[name].__loader__.get_data(file)  # type: ignore[union-attr]
            digest.update(source)
            for parent, members in _IMPORT.findall(source.decode(errors="replace")):
                imported = [parent, *(f"{parent}.{member}" for member in re.findall(r"\w+", members))]
                names += [other for other in imported if other in sys.modules and other not in names]
    return digest.digest()


class CheckedCache:
    """One function's files in numba's cache, and beside them a checksum of those files and of the sources."""

    def __init__(self, dispatcher: Any, sources: bytes) -> None:
        self._dispatcher, self._sources = dispatcher, sources
        name, python = dispatcher.py_func.__name__, f"py{sys.version_info.major}{sys.version_info.minor}"
        self._pattern = f"*.{name}-*.{python}*.nb[ic]"
        self._checksum_file = Path(dispatcher.stats.cache_path, f"{name}.{python}.sha256")

    def is_intact(self) -> bool:
        return self._checksum_file.exists() and self._checksum_file.read_bytes() == self._checksum()

    def clear(self) -> None:
        for file in self._files():
            file.unlink(missing_ok=True)
        self._dispatcher.recompile()  # empties numba's index, whatever its name; nothing is compiled yet

    def record_checksum(self) -> None:
        if not self.is_intact():
            self._checksum_file.write_bytes(self._checksum())

    def _files(self) -> list[Path]:
        return sorted(self._checksum_file.parent.glob(self._pattern))

    def _checksum(self) -> bytes:
        return hashlib.sha256(b"".join([self._sources, *map(Path.read_bytes, self._files())])).digest()
