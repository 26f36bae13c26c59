"""Finding the files that a path or glob names, and opening them."""

import bz2
import glob
import gzip
import lzma
import os
import re
import shutil
import sys
import tempfile
import weakref
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from regsel_formula.errors import DataError, suggest

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


@dataclass(eq=False)
class Source:
    """A file, as it was when it was found.

    Attributes:
        name: What the user calls it.
        stamp: Its size and time of last change.
        is_copy: Whether it is a temporary copy of what came through a pipe, which goes when this object does.
    """

    name: str
    path: Path
    stamp: tuple[int, int]
    is_copy: bool = False

    @classmethod
    def of(cls, name: str) -> Source:
        with _reading(name):
            if name == "-":
                return cls._copied("standard input", sys.stdin.buffer)
            if os.path.isfile(name):
                return cls(name, Path(name).absolute(), _stamp(name))
            with open(name, "rb") as pipe:
                return cls._copied(name, pipe)

    @classmethod
    def _copied(cls, name: str, pipe: IO[bytes]) -> Source:
        with needing_room():
            handle, path = tempfile.mkstemp(prefix="regsel-")
            source = cls(name, Path(path), (0, 0), is_copy=True)
            weakref.finalize(source, source.path.unlink, missing_ok=True)
            with os.fdopen(handle, "wb") as file:
                shutil.copyfileobj(pipe, file)
        source.stamp = _stamp(path)
        return source

    @property
    def suffix(self) -> str:
        """The one that names the format: .csv for DATA.CSV.gz."""
        path = Path(self.name.lower())
        return (path.with_suffix("") if path.suffix in (*_OPENERS, ".gzip") else path).suffix

    @contextmanager
    def open(self, decompress: bool = True) -> Iterator[IO[bytes]]:
        """The bytes, decompressed. Libraries get this, never the name, which they might take for a URL."""
        self.check_unchanged()
        opener = _OPENERS.get(self.path.suffix.lower(), open) if decompress else open
        with _reading(self.name), opener(self.path, "rb") as stream:
            yield stream
        self.check_unchanged()

    def check_unchanged(self) -> None:
        with _reading(self.name):
            changed = _stamp(self.path) != self.stamp
        if changed:
            raise DataError(f"{self.name} has changed since it was first read. Fit the model again.")


def find(pattern: str) -> list[Source]:
    """The files of a path or glob, with part2 before part10."""
    if not pattern or "\0" in pattern or "\n" in pattern:
        raise DataError("The data must be a table or the path of a file. To read text, save it to a file.")
    if re.match(r"\w\w+://", pattern):
        raise DataError(
            f"{pattern} is a URL, and only local files are read. Download it, or read it with Dask."
        )
    path = _expanded(pattern)
    if os.path.isdir(path):
        example = os.path.join(pattern, "*.parquet")
        raise DataError(
            f'{pattern} is a folder. Name a file in it, or several with a glob such as "{example}".'
        )
    names = ["-"] if path == "-" else matching(pattern)
    if not names:
        folder = os.path.dirname(path)
        near = [os.path.join(folder, name) for name in sorted(glob.glob("*", root_dir=folder or None))]
        advice = suggest(path, near, "files there") if near else "Check the folder."
        raise DataError(
            f'No file {"matches" if re.search(r"[*?]", path) else "is named"} "{pattern}". {advice}'
        )
    return [Source.of(name) for name in sorted(names, key=_natural_order)]


def matching(pattern: str) -> list[str]:
    """The paths that would be read for a path or glob. None is opened."""
    if os.path.exists(path := _expanded(pattern)):
        return [path]
    # Excel keeps a lock file ~$name.xlsx beside a workbook that is open.
    return [n for n in glob.glob(path, recursive=True) if os.path.isfile(n) and Path(n).name[:2] != "~$"]


def _expanded(pattern: str) -> str:
    return pattern if os.path.lexists(pattern) else os.path.expanduser(pattern)


def catalog_beside(source: Source) -> Source | None:
    """The file in which SAS keeps a table's value labels: one of the same name, or else formats.sas7bcat."""
    if source.suffix != ".sas7bdat":
        return None
    with _reading(source.name):
        beside = {name.lower(): name for name in os.listdir(source.path.parent)}
    name = beside.get(f"{source.path.stem.lower()}.sas7bcat") or beside.get("formats.sas7bcat")
    return Source.of(os.path.join(os.path.dirname(source.name), name)) if name else None


def _natural_order(name: str) -> list[Any]:
    return [int(piece) if at % 2 else piece for at, piece in enumerate(re.split(r"([0-9]+)", name))]


def _stamp(path: str | Path) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        cause = str(getattr(error, "strerror", None) or error).strip().rstrip(".")
        raise DataError(
            f"Cannot read {name}: {cause}. Check that it is there, whole and readable."
        ) from error


@contextmanager
def needing_room() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(
            f"Cannot keep the data in a temporary file: {error.strerror}. "
            "Set TMPDIR to a folder with room, or save the data as Parquet, which needs one only for by()."
        ) from error
