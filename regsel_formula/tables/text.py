"""CSV, TSV and other delimited text, read as Python's csv module reads it."""

import codecs
import csv
import io
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from regsel_formula.errors import DataError
from regsel_formula.parallel import ahead
from regsel_formula.tables.delimiters import UNDECODED, delimiter_of
from regsel_formula.tables.detection import ReadPlan
from regsel_formula.tables.grid import SAMPLE_ROWS, Grid, Row, last_filled
from regsel_formula.tables.model import Chunk, Labels
from regsel_formula.tables.notation import MISSING, PLAIN, decimal_mark
from regsel_formula.tables.options import SPACE, ReadOptions, spelt
from regsel_formula.tables.source import Source

BLOCK_CHARACTERS = 2_000_000
_SAMPLE_CHARACTERS = 250_000
_CONTROL = re.compile("[\x00-\x08\x0e-\x19]")
_WIDE_TEXT = {
    "utf-32": rb"\xff\xfe\0\0|\0\0\xfe\xff",
    "utf-16": rb"\xff\xfe|\xfe\xff",
    "utf-16-le": rb"(?:[\t-~]\0){4}",
    "utf-16-be": rb"(?:\0[\t-~]){4}",
}


class TextFile(Grid):
    """A file of delimited text, read in blocks of whole lines."""

    def __init__(self, source: Source, options: ReadOptions) -> None:
        self.source = source
        self.size_in_bytes = source.stamp[0]
        self._encoding = options.encoding
        first = (options.skip or 0) + 1
        with self._open(first) as text:
            lines = text.readlines(_SAMPLE_CHARACTERS)[:SAMPLE_ROWS]
            lines += islice(text, max(10 - len(lines), 0))
            if "\0" in "".join(lines[:1]) or len(set(_CONTROL.findall("".join(lines)))) > 3:
                raise self._not_text()
            delimiter = options.delimiter or delimiter_of(lines, options.thousands)
            self._tabs_are_spaces = delimiter == SPACE
            self._delimiter = " " if self._tabs_are_spaces else delimiter
            self.is_aligned = self._delimiter == " "
            lines = [*map(self._untabbed, lines)]
            self._quoted_lines = {at for at, line in enumerate(lines, first) if line.startswith('"')}
            # Read as far as the sample, but leave what is wrong below the header to be named in its turn.
            reader = csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True)
            sample, line = [], first
            with suppress(csv.Error):
                for cells in reader:
                    sample.append((line, cells))
                    line = first + reader.line_num
        body = self.find_header(sample, options)
        self._body_line = next((start for start, _ in sample if start > self.header_line), line)
        self._refuse_undecoded([(self.header_line, self.labels)], range(len(self.labels)))
        if self._delimiter != ",":
            self.marks = [
                decimal_mark([row[at] for row in body if at < len(row)]) for at in range(self.width)
            ]

    def has_row_names(self, body: list[list[str]]) -> bool:
        """R's write.table puts them in quotes. Without quotes, trust only row numbers in aligned text."""
        if not any(cells[-1] for cells in body):
            return False
        if {self.header_line, self.header_line + 1} <= self._quoted_lines:
            return True
        counts = [[str(start + row) for row in range(len(body))] for start in (0, 1)]
        return self._delimiter.isspace() and [cells[0] for cells in body] in counts

    def read(self, plan: ReadPlan) -> Iterator[Chunk]:
        places, line = self.places(plan), self._body_line
        parse = BlockParser(self._delimiter, len(self.labels), places, plan).parse
        last: list[Row] = []
        with (
            self._open(line) as text,
            closing(ahead(parse, map(self._untabbed, self._blocks(text)))) as blocks,
        ):
            for block, chunk in blocks:
                self.bytes_read = os.lseek(text.fileno(), 0, os.SEEK_CUR)
                if chunk is not None:
                    yield replace(chunk, index=chunk.index + line)
                    line += len(chunk.index)
                    last = self._last_filled(block, line) or last
                    continue
                for rows, following in self._parse_any(block, (later for later, _ in blocks), line):
                    self._refuse_undecoded(rows, places)
                    yield self.chunk_of(rows, plan)
                    line, last = following, last_filled(rows) or last
        self.refuse_total(last)

    def _untabbed(self, text: str) -> str:
        return text.replace("\t", " ") if self._tabs_are_spaces else text

    def _last_filled(self, block: str, line: int) -> list[Row]:
        """The last row with a value, in a block of one row to a line that ends before this `line`."""
        end = len(block) - 1
        while end > 0:
            start, line = block.rfind("\n", 0, end) + 1, line - 1
            if found := last_filled([(line, block[start:end].replace('"', "").split(self._delimiter))]):
                return found
            end = start - 1
        return []

    @contextmanager
    def _open(self, line: int) -> Iterator[TextIO]:
        """The text from that line on. Bytes that do not decode are refused only where they are needed."""
        with self.source.open() as stream:
            encoding = codecs.lookup(self._encoding or "utf-8").name
            text = io.TextIOWrapper(
                stream, "utf-8-sig" if encoding == "utf-8" else encoding, "surrogateescape"
            )
            try:
                deque(islice(text, line - 1), maxlen=0)
                yield text
            except UnicodeError as error:
                raise self._wrong_encoding(self.source.name) from error

    def _blocks(self, text: TextIO) -> Iterator[str]:
        """Whole lines, without any blank ones at the end, which would cost a block the quick parser."""
        size = BLOCK_CHARACTERS * min(1 + self.width // 100, 16)  # each column of each block has a fixed cost
        block = text.read(size) + text.readline()
        while following := text.read(size) + text.readline():
            yield block
            block = following
        block = block.removesuffix("\x1a")  # the mark that DOS put at the end of a file
        if len(self.labels) > 1:
            block = block.rstrip("\n\x1a")
        if block:
            yield block.removesuffix("\n") + "\n"

    def _parse_any(self, block: str, later: Iterator[str], line: int) -> Iterator[tuple[list[Row], int]]:
        """Parses a block with the csv module, and gives its rows with the number of the next line.

        Where a quoted cell runs on past the end of the block, `later` blocks are parsed too.
        """
        waiting = deque(io.StringIO(block))
        taken: list[str] = []

        def lines() -> Iterator[str]:
            while True:
                if not waiting:
                    waiting.extend(io.StringIO(next(later, "")))
                taken.append(waiting.popleft() if waiting else "")
                if not taken[-1]:  # a quote is still open at the end of the file
                    return
                yield taken[-1]

        parser = partial(csv.reader, delimiter=self._delimiter, skipinitialspace=True)
        reader = parser(lines())
        try:
            while waiting:
                rows, stop = [], line + len(waiting)
                while line < stop:
                    rows.append((line, next(reader)))
                    if len(taken) > 1:  # a stray quote would swallow rows, so such a row must be exact
                        next(parser(taken, strict=True))
                    line += len(taken)
                    taken.clear()
                yield list(self.data_rows(rows)), line
        except csv.Error as error:
            raise DataError(
                f"A quote that opens in {self.place(line)} is not closed properly, or a cell there is longer "
                f"than {csv.field_size_limit():,} characters. Close or remove the quote."
            ) from error

    def _refuse_undecoded(self, rows: list[Row], places: Iterable[int]) -> None:
        for place in places:
            if UNDECODED.search("".join(cells[place] for _, cells in rows)):
                line = next(line for line, cells in rows if UNDECODED.search(cells[place]))
                raise self._wrong_encoding(self.place(line))

    def _not_text(self) -> DataError:
        """Of all text, only UTF-16 and UTF-32 have zero bytes in their first line."""
        with self.source.open() as stream:
            start = stream.read(64)
        for encoding, begins in _WIDE_TEXT.items():
            if re.match(begins, start):
                return DataError(
                    f"{self.source.name} is not {self._encoding or 'UTF-8'} text. If it was saved as Unicode "
                    f"text, give {spelt('encoding', encoding)}."
                )
        return DataError(
            f"{self.source.name} is a binary file, and its name shows no kind that is read. Save the table as CSV "
            "or Parquet. If it is a workbook, or a Parquet, Stata, SPSS, SAS or gzipped file, end its name in "
            ".xlsx, .parquet, .dta, .sav, .sas7bdat or .gz."
        )

    def _wrong_encoding(self, place: str) -> DataError:
        return DataError(
            f"There are bytes in {place} that are not {self._encoding or 'UTF-8'}. Name the encoding: "
            f"{spelt('encoding', 'gbk')} for Chinese, say, or {spelt('encoding', 'cp1252')} for Western."
        )


class BlockParser:
    """Arrow's parser, for blocks on which it must agree with Python's csv module. It is many times faster.

    Such a block has one row to a line, each of `width` cells. Several threads may share one parser.
    """

    def __init__(self, delimiter: str, width: int, places: list[int], plan: ReadPlan) -> None:
        self._delimiter = delimiter
        self._keys = [str(place) for place in range(width)]
        self._wanted = {name: str(place) for name, place in zip(plan.request.names, places, strict=True)}
        self._notation = plan.notation or PLAIN
        self._as_text = plan.as_text
        # Arrow converts the other columns as it parses, which is quicker, until they turn out to hold words.
        self._wordy = frozenset(plan.as_text if self._notation == PLAIN else self._wanted)

    def parse(self, block: str) -> Chunk | None:
        """The block's rows, or None if it is not such a block."""
        if len(self._keys) == 1 or self._has_padding(block):
            return None
        quoted = '"' in block
        if quoted:  # add an empty row, which a quote left open would swallow, so that the count below fails
            block += self._delimiter * (len(self._keys) - 1) + "\n"
        data = block.encode(errors="surrogateescape")
        table = self._read(data, self._wanted.keys() - self._wordy) or self._read(data, set())
        if table is None or len(table) != np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")):
            return None
        rows = len(table) - quoted
        columns = {
            name: cells.to_numpy()[:rows]
            if cells.type == pa.float64()
            else self._notation.read(cells.chunk(0)[:rows], name in self._as_text)
            for name, cells in zip(self._wanted, table.columns, strict=False)
        }
        self._wordy |= {name for name, column in columns.items() if isinstance(column, Labels)}
        return Chunk(0, pd.RangeIndex(rows), columns)

    def _has_padding(self, block: str) -> bool:
        """Whether there are spaces that Arrow would take for part of a cell, or for an empty one."""
        if self._delimiter == " ":
            return "  " in block or "\n " in block or block[0] == " "
        padded_quote = f'(?:^|{re.escape(self._delimiter)}) +"'
        return '"' in block and ' "' in block and bool(re.search(padded_quote, block, re.MULTILINE))

    def _read(self, data: bytes, numeric: set[str]) -> pa.Table | None:
        types = {key: pa.float64() if name in numeric else pa.string() for name, key in self._wanted.items()}
        types = types or {"0": pa.binary()}  # to count the rows
        try:
            return arrow_csv.read_csv(
                pa.BufferReader(data),
                arrow_csv.ReadOptions(column_names=self._keys, use_threads=False, block_size=len(data) + 1),
                arrow_csv.ParseOptions(delimiter=self._delimiter),
                arrow_csv.ConvertOptions(
                    include_columns=list(types),
                    column_types=types,
                    null_values=MISSING,
                ),
            )
        except pa.ArrowInvalid:
            return None
