"""A sheet of a workbook. Its cells are read as text, so that the rules for text files hold for them too."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from functools import reduce
from typing import IO, Any
from xml.etree import ElementTree

from regsel_formula.errors import DataError, RegselWarning, listed, require, suggest
from regsel_formula.tables.detection import ReadPlan
from regsel_formula.tables.grid import SAMPLE_ROWS, Grid, Row, last_filled
from regsel_formula.tables.model import Chunk, time_text
from regsel_formula.tables.notation import PLAIN
from regsel_formula.tables.options import ReadOptions, spelt
from regsel_formula.tables.source import Source

calamine = require("python_calamine", "excel", "Reading a workbook")

# In the XML of an .xlsx sheet, the cells that calamine passes over: a formula whose result was never stored,
# or was stored as 0 by a program that cannot compute it; and empty text, as pandas writes for a missing value.
_FORMULA = re.compile(
    rb'<c r="([A-Z]+)(\d+)"([^>]*)><f\b(?:[^<>]*/>|[^<>]*>[^<]*</f>)(?:<v ?/>|<v>(0?)</v>)?</c>'
)
_EMPTY_TEXT = re.compile(rb'<c r="[A-Z]+(\d+)"[^>]* t="inlineStr"(?: ?/>|></c>)')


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
                self._unstored, height = (
                    _unread_cells(stream, sheet.name) if source.suffix in (".xlsx", ".xlsm") else ([], 0)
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
        self._values += [
            [""] * len(self._values[0]) for _ in range(len(self._values), height) if self._values
        ]
        self.find_header(_rows(self._values[: (options.skip or 0) + SAMPLE_ROWS], "."), options)
        self._merges = sheet.merged_cell_ranges if knows_merges else []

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
        notation = plan.notation or PLAIN
        names = dict(zip(self.places(plan), plan.request.names, strict=True))
        for line, place in self._unstored:
            if place in names and line > self.header_line:
                raise DataError(
                    f'Column "{names[place]}" has a formula without a stored value in {self.place(line)}. '
                    "Open the workbook in a spreadsheet program, and save it again."
                )
        rows = _rows(self._values, notation.decimal)
        # A label that is merged down over several rows belongs to each of them. A number is one value.
        for (top, left), (bottom, _) in self._merges:
            if self.header_line <= top < len(rows) and left in names:
                text = rows[top][1][left]
                is_label = names[left] in plan.request.as_factor or not notation.number.match(text.strip())
                for _, cells in rows[top + 1 : bottom + 1]:
                    cells[left] = text if is_label else ""
        rows = list(self.data_rows(rows))
        self.refuse_total(last_filled(rows))
        yield self.chunk_of(rows, plan)


def _unread_cells(stream: IO[bytes], name: str) -> tuple[list[tuple[int, int]], int]:
    """The row and the place of each formula without a value, and the last row that has empty text."""
    try:
        with zipfile.ZipFile(stream) as archive:
            book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
            links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
            sheet = next(sheet for sheet in book.iterfind(".//{*}sheet") if sheet.get("name") == name)
            key = next(value for label, value in sheet.items() if label.endswith("}id"))
            target = next(link.attrib["Target"] for link in links if link.get("Id") == key)
            xml = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    except zipfile.BadZipFile, KeyError:  # calamine goes by the contents, and reads other formats too
        return [], 0
    is_stale = book.find(".//{*}calcPr[@fullCalcOnLoad='1']") is not None
    formulas = [
        (int(row), reduce(lambda place, letter: 26 * place + letter - ord("A") + 1, letters, 0) - 1)
        for letters, row, attributes, zero in (_FORMULA.findall(xml) if b"<f" in xml else [])
        if (is_stale if zero else b't="str"' not in attributes)
    ]
    last = max(map(int, _EMPTY_TEXT.findall(xml, max(xml.rfind(b"<row"), 0))), default=0)
    return formulas, max([last, *(row for row, _ in formulas)])


def _rows(sheet: list[list[Any]], decimal: str) -> list[Row]:
    def text(value: Any) -> str:
        if isinstance(value, float):
            return str(int(value)) if value.is_integer() else repr(value).replace(".", decimal)
        return value if isinstance(value, str) else time_text(value)

    return [(line, [text(value) for value in values]) for line, values in enumerate(sheet, 1)]
