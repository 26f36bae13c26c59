"""One table from a file, or from the files of a glob."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from regsel_formula.errors import DataError, RegselError
from regsel_formula.tables.columns import cure
from regsel_formula.tables.detection import ReadPlan
from regsel_formula.tables.grid import Grid
from regsel_formula.tables.model import Header, Request, Scan, Table
from regsel_formula.tables.notation import Notation
from regsel_formula.tables.options import ReadOptions
from regsel_formula.tables.parquet import parquet_parts
from regsel_formula.tables.parts import Part, scan_parts
from regsel_formula.tables.source import Source, find
from regsel_formula.tables.text import TextFile


@dataclass(frozen=True)
class FileFormat:
    """A kind of file: what messages call it, the options that apply to it, and its reader."""

    name: str
    options: tuple[str, ...]
    parts: Callable[[Source, ReadOptions], Sequence[Part]]


def _sheet(source: Source, options: ReadOptions) -> list[Part]:
    from regsel_formula.tables.excel import Sheet

    return [Sheet(source, options)]


def _labelled(name: str, reader: str, *options: str) -> FileFormat:
    def parts(source: Source, given: ReadOptions) -> list[Part]:
        from regsel_formula.tables.labelled import LabelledFile

        return [LabelledFile(reader, source, given)]

    return FileFormat(name, (*options, "missing", "dates", "scheduler"), parts)


_OF_CELLS = ("decimal", "thousands", "skip", "header", "missing", "na", "dates", "scheduler")
_TEXT = FileFormat("a text file", ("encoding", "delimiter", *_OF_CELLS), lambda *args: [TextFile(*args)])
_WORKBOOK = FileFormat("a workbook", ("sheet", *_OF_CELLS), _sheet)
_PARQUET = FileFormat("a Parquet file", ("dates", "scheduler"), parquet_parts)
_FORMATS = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), _WORKBOOK),
    **dict.fromkeys((".parquet", ".parq", ".pq"), _PARQUET),
    **dict.fromkeys((".sav", ".zsav"), _labelled("an SPSS file", "read_sav", "encoding")),
    ".por": _labelled("an SPSS portable file", "read_por"),
    ".dta": _labelled("a Stata file", "read_dta", "encoding"),
    ".sas7bdat": _labelled("a SAS file", "read_sas7bdat", "encoding"),
    ".xpt": _labelled("a SAS transport file", "read_xport", "encoding"),
}


def open_files(pattern: str, options: ReadOptions) -> Table:
    sources = find(pattern)
    first, *others = [_FORMATS.get(source.suffix, _TEXT) for source in sources]
    for source, other in zip(sources[1:], others, strict=True):
        if other is not first:
            raise DataError(
                f"The files disagree: {sources[0].name} is {first.name} and {source.name} is {other.name}. "
                "Narrow the glob to one kind."
            )
    options.allow_only(first.options, first.name)
    if options.scheduler is not None and sources[0].is_copy:
        raise RegselError(
            f"The workers of a scheduler cannot read {sources[0].name}. Save it to a shared file."
        )
    return FileTable([part for source in sources for part in first.parts(source, options)], options)


class FileTable(Table):
    """A table made of the rows of each part in turn, with columns matched by name."""

    def __init__(self, parts: Sequence[Part], options: ReadOptions) -> None:
        self._parts = parts
        self._options = options
        first, *others = (part.header for part in parts)
        more = dict.fromkeys(name for other in others for name in other.names if name not in first)
        # Without names, these are the empty columns, and one that has values in any file is not empty.
        combine = frozenset.intersection if options.header is False else frozenset.union
        self.header = Header(
            [*first.names, *more], index=combine(*(part.header.index_names for part in parts))
        )
        self.header.nameless_cure, self.header.is_doubtful = first.nameless_cure, first.is_doubtful

    def scan(self, request: Request) -> Scan:
        self._refuse_absent(request)
        grids = [part for part in self._parts if isinstance(part, Grid)]
        notation = Notation.of(self._options, _decimal(grids, request)) if grids else None
        plan = ReadPlan(request, self._options, notation, as_text=request.as_factor)
        if self._options.scheduler is None:
            return scan_parts(self._parts, plan)
        from regsel_formula.tables.cluster import scan_on_cluster

        return scan_on_cluster(self._parts, plan, self._options.scheduler)

    def _refuse_absent(self, request: Request) -> None:
        for header in (part.header for part in self._parts):
            for name in request.names:
                if name not in header:
                    other = next(part.header for part in self._parts if name in part.header)
                    near = [own for own in header.names if own.casefold() == name.casefold()]
                    has = f'calls it "{near[0]}"' if near else "has none"
                    advice = header.cure_for(name) or cure(name, request, "give every file the same columns")
                    raise DataError(
                        f'The files disagree: {other.source} has a column "{name}", '
                        f"but {header.source} {has}. {advice}"
                    )


def _decimal(grids: Sequence[Grid], request: Request) -> str:
    """The decimal mark in most of the columns used; or if they leave it open, as 1.500 does, in the others."""
    used = set(request.names) - request.as_factor
    marks = [
        (label, mark) for grid in grids for label, mark in zip(grid.labels, grid.marks, strict=False) if mark
    ]
    votes = [mark for label, mark in marks if label in used] or [mark for _, mark in marks]
    return max(".,", key=votes.count)
