"""Finding the table among the rows of a text file or a sheet, which people lay out for the eye."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from math import inf
from statistics import median_high

import pandas as pd
import pyarrow as pa

from regsel_formula.errors import DataError, counted
from regsel_formula.tables.detection import ReadPlan
from regsel_formula.tables.model import Chunk, Header, Request
from regsel_formula.tables.notation import PLAIN
from regsel_formula.tables.options import ReadOptions, spelt
from regsel_formula.tables.parts import Part
from regsel_formula.tables.source import Source

Row = tuple[int, list[str]]  # the number of its first line, and its cells

SAMPLE_ROWS = 200
_NUMBER = re.compile(r"\s*[-+−]?[\d.,]*\d[\d.,]*(?:[eE][-+]?\d+)?\s*")
_TOTAL = re.compile(r"(?:grand )?totals?:?|sum|summe|gesamt|合计|总计|合計|總計", re.IGNORECASE)


class Grid(Part):
    """A text file or a sheet: rows of cells, one of which names the columns. Chunks are labelled by line.

    A mistake about which row that is cannot go unnoticed, as the formula's names would be unknown. Below
    it, no row with a value is ever passed over.
    """

    source: Source
    #: Each column's decimal mark, where its first rows leave no doubt.
    marks: Sequence[str | None] = ()
    #: What the user calls a row.
    line_word = "line"
    #: Whether spaces separate the cells, so that a line of spaces is no row of empty cells.
    is_aligned = False

    def find_header(self, sample: Sequence[Row], skip: int | None) -> list[list[str]]:
        """Find the header among the first rows, and return the rows below it."""
        rows = [(line, [cell.strip() for cell in cells]) for line, cells in sample if line > (skip or 0)]
        rows = [row for row in rows if any(row[1])]
        if not rows:
            below = f" below {self.line_word} {skip}" if skip else ""
            below += ", or was already read" if self.source.is_copy else ""
            raise DataError(
                f"{self.source.name} is empty{below}. Give a file with column names and rows of data."
            )
        at = 0 if skip is not None else _header_among([cells for _, cells in rows])
        self.header_line, labels = rows[at]
        body = [cells for _, cells in rows[at + 1 :] if not _is_comment(cells)]
        if skip is None and all(_NUMBER.fullmatch(label) for label in labels if label):
            as_names = spelt("skip", self.header_line - 1)
            raise DataError(
                f"{self.source.name} has no column names: {self.line_word} {self.header_line} holds only "
                f"numbers. Add a row of names, or if these are the names give {as_names}."
            )
        if {len(cells) for cells in body} == {len(labels) + 1} and self.has_row_names(body):
            labels = ["", *labels]
        self.labels = labels
        self.width = _extent(labels)
        self.header = Header(labels, self.source.name)
        self._first_named = next(place for place, label in enumerate(labels) if label)
        self._nameless = [
            place
            for place in range(self._first_named, len(labels))
            if not labels[place] and any(cells[place] for cells in body if place < len(cells))
        ]
        self._first_total = next((line for line, cells in rows[at + 1 :] if _is_total(cells)), inf)
        return body

    def has_row_names(self, body: list[list[str]]) -> bool:
        """Whether rows that have one cell more than the header begin with their own label."""
        return False

    def place(self, line: int) -> str:
        return f"{self.line_word} {line} of {self.source.name}"

    def where_is(self, row: int) -> str:
        """The line of a row. It is found by reading again, so that nothing is kept for each row."""
        rest = row
        with suppress(DataError):  # the file may be gone by now
            for chunk in self.read(ReadPlan(Request(()), ReadOptions(), PLAIN)):
                if rest < len(chunk.index):
                    return self.place(chunk.index[rest])
                rest -= len(chunk.index)
        return f"data row {row + 1} of {self.source.name}"

    def places(self, plan: ReadPlan) -> list[int]:
        if self._nameless and plan.request.from_dot:
            raise DataError(
                f"Column {self._nameless[0] + 1} has values but no name in {self.place(self.header_line)}. "
                'Name it or delete it, or write the terms out in place of ".".'
            )
        return self.header.places(plan.request.names)

    def data_rows(self, rows: Iterable[Row]) -> Iterator[Row]:
        """The rows below the header, checked for their length, without comments or blank lines.

        A row of empty cells is a row. In a file of one column, that is what a blank line is.
        """
        for line, cells in rows:
            if line <= self.header_line:
                continue
            if len(cells) != len(self.labels) or len(cells) == 1:
                if not any(map(str.strip, cells)):
                    if len(self.labels) == 1 or (len(cells) > 1 and not self.is_aligned):
                        yield line, [""] * len(self.labels)
                    continue
                if self.width > 1 and _is_comment(cells):
                    continue
                if len(cells) < self.width or _extent(cells) > len(self.labels):
                    raise self.ragged(line, cells)
            yield line, cells

    def ragged(self, line: int, cells: list[str]) -> DataError:
        if len(cells) < self.width:
            cure = "Complete the row, with an empty cell for a missing value, or delete it."
        else:
            cure = "Delete the extra cells, or put quotes around a cell that holds the delimiter."
        return DataError(
            f"The row in {self.place(line)} has {counted(len(cells), 'cell')}, but line {self.header_line} "
            f"names {counted(self.width, 'column')}. {cure} If it is the names that were misread, "
            f"give an option such as {spelt('delimiter', ';')} or {spelt('skip', 1)}."
        )

    def refuse_total(self, rows: Sequence[Row]) -> None:
        """Refuses a last row of totals, which would be fitted as one more observation, and a huge one."""
        line, cells = rows[-1] if rows else (0, [])
        if _is_total(cells) and line <= self._first_total:  # else it is a level like any other
            raise DataError(
                f"The last row, {self.place(line)}, looks like a row of totals. "
                "Delete it, or if it is an observation, move it up."
            )

    def chunk_of(self, rows: Sequence[Row], plan: ReadPlan) -> Chunk:
        notation = plan.notation or PLAIN
        columns = {
            name: notation.read(pa.array([cells[at] for _, cells in rows], pa.string()), name in plan.as_text)
            for name, at in zip(plan.request.names, self.places(plan), strict=True)
        }
        return Chunk(0, pd.Index([line for line, _ in rows], dtype=int), columns)


def last_filled(rows: Sequence[Row]) -> list[Row]:
    """The last row that has a value, if any has."""
    return next(([row] for row in reversed(rows) if any(map(str.strip, row[1]))), [])


def _header_among(rows: list[list[str]]) -> int:
    """The first row that is as full as the table; or if that has numbers, the fullest one above it."""
    # The cell above an index column is empty, and R's write.table leaves it out.
    filled = [sum(map(bool, cells)) + (not cells[0]) for cells in rows]
    table = [at for at, cells in enumerate(rows) if not cells[0].startswith("#")] or [0]
    usual = median_high(filled[at] for at in table[len(table) // 2 :])
    full = next(at for at in table if filled[at] >= usual)
    above = max(reversed(range(full)), key=filled.__getitem__, default=full)
    has_numbers = any(_NUMBER.fullmatch(cell) for cell in rows[full])
    return above if has_numbers and 2 * filled[above] > usual else full


def _extent(cells: list[str]) -> int:
    """The number of cells, less the empty ones at the end."""
    return next((at for at in range(len(cells), 0, -1) if cells[at - 1].strip()), 0)


def _is_comment(cells: list[str]) -> bool:
    return len(cells) == 1 and cells[0].startswith("#")


def _is_total(cells: list[str]) -> bool:
    return bool(_TOTAL.fullmatch(next(filter(None, map(str.strip, cells)), "")))
