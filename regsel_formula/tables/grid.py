"""Finding the table among the rows of a text file or a sheet, which people lay out for the eye."""

import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from math import inf
from statistics import median_high

import pandas as pd
import pyarrow as pa

from regsel_formula.errors import DataError, RegselWarning, counted
from regsel_formula.tables.detection import ReadPlan
from regsel_formula.tables.first_row import could_be_names, extent, has_numbers, header_among, heads_numbers
from regsel_formula.tables.model import Chunk, Header, Request
from regsel_formula.tables.notation import PLAIN, Notation
from regsel_formula.tables.options import ReadOptions, spelt
from regsel_formula.tables.parts import Part
from regsel_formula.tables.source import Source

type Row = tuple[int, list[str]]  # the number of its first line, and its cells

SAMPLE_ROWS = 200
_REMARK = re.compile(r"#(?![A-Z/0]+[!?]?$)")  # but not #N/A or #REF!
_TOTAL = re.compile(r"(?:grand )?totals?:?|sum|summe|gesamt|合计|总计|合計|總計", re.IGNORECASE)


class Grid(Part):
    """A text file or a sheet: rows of cells, one of which may name the columns. Chunks are labelled by line.

    A mistake about which row that is cannot go unnoticed, as the formula's names would be unknown. Below
    it, no row with a value is ever passed over.
    """

    source: Source
    #: The line of the names; or if there are none, the line above the first row.
    header_line: int
    #: Each column's decimal mark, where its first rows leave no doubt.
    marks: Sequence[str | None] = ()
    #: What the user calls a row.
    line_word = "line"
    #: Whether spaces separate the cells, so that a line of spaces is no row of empty cells.
    is_aligned = False

    def find_header(self, sample: Sequence[Row], options: ReadOptions) -> list[list[str]]:
        """Name the columns from the first rows, and return the rows of data among those."""
        skip = options.skip
        rows = [(line, [cell.strip() for cell in cells]) for line, cells in sample if line > (skip or 0)]
        rows = [row for row in rows if any(row[1])]
        self._has_names = options.header is not False
        if not self._has_names:
            rows = [
                row
                for row in rows
                if not _REMARK.match(row[1][0]) or not (self.is_aligned or len(row[1]) == 1)
            ]
        if not rows:
            below = f" below {self.line_word} {skip}" if skip else ""
            below += ", or was already read" if self.source.is_copy else ""
            raise DataError(
                f"{self.source.name} is empty{below}. Give a file with column names and rows of data."
            )
        rows = self._take_names(rows, options) if self._has_names else self._make_names(rows, options)
        body, labels = [cells for _, cells in rows if not _is_comment(cells)], self.labels
        first_named = next(place for place, label in enumerate(labels) if label)
        self._nameless = [
            place
            for place in range(first_named, len(labels))
            if not labels[place] and any(cells[place] for cells in body if place < len(cells))
        ]
        self._first_total = next((line for line, cells in rows if _is_total(cells)), inf)
        return body

    def _take_names(self, rows: list[Row], options: ReadOptions) -> list[Row]:
        """Find the row of names, and return the rows below it."""
        at = 0 if options.skip is not None else header_among([cells for _, cells in rows])
        self.header_line, labels = rows[at]
        body = [cells for _, cells in rows[at + 1 :] if not _is_comment(cells)]
        missing = _missing(options)
        cure = f"give {spelt('header', False)}, and the columns are V1, V2 and so on"
        is_doubtful = has_numbers(labels) and not heads_numbers(labels, body, missing)
        if (
            is_doubtful
            and options.header is None
            and options.skip is None
            and not could_be_names(labels, body)
        ):
            raise DataError(
                f"{self.source.name} has no column names: {self.line_word} {self.header_line} looks like the "
                f"data below it. To read it so, {cure}. If these are the names, give {spelt('header', True)}."
            )
        if {len(cells) for cells in body} == {len(labels) + 1} and self.has_row_names(body):
            labels = ["", *labels]
        self.labels, self.width, self.header = labels, extent(labels), Header(labels, self.source.name)
        if options.header is None and "V1" not in labels:
            self.header.nameless_cure = f"If {self.place(self.header_line)} holds data and not names, {cure}."
            self.header.is_doubtful = is_doubtful
        return rows[at + 1 :]

    def _make_names(self, rows: list[Row], options: ReadOptions) -> list[Row]:
        """Name the columns by their places, and return the rows below any title."""
        table = [cells for _, cells in rows[len(rows) // 2 :]]
        self.width = median_high(map(extent, table))
        size, missing = self.width if self.is_aligned else median_high(map(len, table)), _missing(options)
        while options.skip is None and len(rows) > 1 and not has_numbers(cells := rows[0][1]):
            is_heading = heads_numbers(cells, [below for _, below in rows[1:]], missing)
            fits = self.width <= len(cells) and extent(cells) <= size
            if is_heading and fits and sum(map(bool, cells)) >= min(self.width, 2):
                raise DataError(
                    f"{spelt('header', False)} says that there are no names, but {self.place(rows[0][0])} has words "
                    f"above numbers. Leave the option out, or pass over them with {spelt('skip', rows[0][0])}."
                )
            if fits and not is_heading:
                break
            rows = rows[1:]
        self.header_line = rows[0][0] - 1
        self.labels = [f"V{place + 1}" for place in range(size)]
        filled = {place for _, cells in rows for place, cell in enumerate(cells) if cell}
        empty = [label for place, label in enumerate(self.labels) if place not in filled]
        if first := min(filled):  # a margin, or a variable without values, as the response of new data is
            warnings.warn(
                f"{self.source.name} begins with {counted(first, 'empty column')}, so its values begin at "
                f"V{first + 1}. If that should be V1, delete what stands before it.",
                RegselWarning,
                stacklevel=2,
            )
        self.header, self.width = Header(self.labels, self.source.name, empty), size
        return rows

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
                if len(cells) < self.width or extent(cells) > len(self.labels):
                    raise self.ragged(line, cells)
            yield line, cells

    def ragged(self, line: int, cells: list[str]) -> DataError:
        if len(cells) < self.width:
            cure = "Complete the row, with an empty cell for a missing value, or delete it."
        else:
            cure = "Delete the extra cells, or put quotes around a cell that holds the delimiter."
        if not self.is_aligned and len(" ".join(cells).split()) == self.width:
            cure += f" If spaces separate cells too, give {spelt('delimiter', 'space')}."
        if self._has_names:
            usual = f"line {self.header_line} names"
            cure += (
                " If it is the names that were misread, "
                f"give an option such as {spelt('delimiter', ';')} or {spelt('skip', 1)}."
            )
        else:
            usual = "the table has"
            cure += f" If it is a title, give {spelt('skip', line)}." if line == self.header_line + 1 else ""
        return DataError(
            f"The row in {self.place(line)} has {counted(len(cells), 'cell')}, but {usual} "
            f"{counted(self.width, 'column')}. {cure}"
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


def _missing(options: ReadOptions) -> set[str]:
    """What may stand for a missing number, though the last few are refused until `missing` names them."""
    return {*Notation.of(options, ".").missing, ".", "?", "-", "n/a", "N/A"}


def _is_comment(cells: list[str]) -> bool:
    return len(cells) == 1 and cells[0].startswith("#")


def _is_total(cells: list[str]) -> bool:
    return bool(_TOTAL.fullmatch(next(filter(None, map(str.strip, cells)), "")))
