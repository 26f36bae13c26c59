"""A sheet of a workbook. Its cells are read as text, so that the rules for text files hold for them too."""

import warnings
from collections.abc import Iterator
from typing import Any

from regsel_formula.errors import DataError, RegselWarning, listed, require, suggest
from regsel_formula.tables.columns import time_text
from regsel_formula.tables.detection import ReadPlan
from regsel_formula.tables.grid import SAMPLE_ROWS, Grid, Row
from regsel_formula.tables.model import Chunk, level_text
from regsel_formula.tables.notation import PLAIN
from regsel_formula.tables.options import ReadOptions, spelt
from regsel_formula.tables.source import Source

calamine = require("python_calamine", "excel", "Reading a workbook")


class Sheet(Grid):
    """One sheet of a workbook, held in memory whole."""

    line_word = "row"

    def __init__(self, source: Source, options: ReadOptions) -> None:
        self.source = source
        knows_merges = source.suffix != ".ods"
        try:
            with source.open() as stream:
                book = calamine.CalamineWorkbook.from_filelike(stream)
                names = self._candidates(book, options.sheet)
                sheet = self._choose(
                    [book.get_sheet_by_name(n, load_merged_cells=knows_merges) for n in names]
                )
        except calamine.CalamineError as error:
            raise DataError(
                f"Cannot read {source.name} as a workbook: {error}. Save it again without a password, "
                "or if it is text, give it a name that ends in .csv."
            ) from error
        self._values = [
            [value.value if isinstance(value, calamine.CellError) else value for value in values]
            for values in sheet.to_python(skip_empty_area=False, preserve_errors=True)
        ]
        self.find_header(_rows(self._values[: (options.skip or 0) + SAMPLE_ROWS], "."), options.skip)
        # A label that is merged down over several rows belongs to each of them.
        for (top, left), (bottom, _) in sheet.merged_cell_ranges if knows_merges else ():
            if top >= self.header_line:
                for values in self._values[top + 1 : bottom + 1]:
                    values[left : left + 1] = self._values[top][left : left + 1]

    def _candidates(self, book: Any, wanted: str | int | None) -> list[str]:
        """The sheet that was asked for, or else all that are not hidden."""
        sheets = [about for about in book.sheets_metadata if about.typ == calamine.SheetTypeEnum.WorkSheet]
        names = [about.name for about in sheets]
        shown = [
            about.name for about in sheets if about.visible == calamine.SheetVisibleEnum.Visible
        ] or names
        if wanted is None:
            return shown
        if str(wanted) in names:
            return [str(wanted)]
        if str(wanted).isdecimal() and 1 <= int(wanted) <= len(shown):
            return [shown[int(wanted) - 1]]
        advice = suggest(str(wanted), names, "sheets")
        raise DataError(f'{self.source.name} has no sheet "{wanted}". {advice}')

    def _choose(self, sheets: list[Any]) -> Any:
        """The first that holds a table, and not just notes."""
        tables = [sheet for sheet in sheets if sheet.height > 1 and sheet.width > 1]
        if len(tables) > 1:
            warnings.warn(
                f"{self.source.name} has tables on the sheets {listed(sheet.name for sheet in tables)}, "
                f"and the first was read. To choose, give {spelt('sheet', tables[1].name)}.",
                RegselWarning,
                stacklevel=2,
            )
        return tables[0] if tables else max(sheets, key=lambda sheet: sheet.height)

    def read(self, plan: ReadPlan) -> Iterator[Chunk]:
        rows = list(self.data_rows(_rows(self._values, (plan.notation or PLAIN).decimal)))
        if rows:
            self.refuse_total(rows[-1])
        yield self.chunk_of(rows, plan)


def _rows(sheet: list[list[Any]], decimal: str) -> list[Row]:
    def text(value: Any) -> str:
        if isinstance(value, float):
            return level_text(value).replace(".", decimal)
        return value if isinstance(value, str) else time_text(value)

    rows = ((line, [text(value) for value in values]) for line, values in enumerate(sheet, 1))
    return [(line, cells) for line, cells in rows if any(map(str.strip, cells))]
