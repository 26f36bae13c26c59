"""How numbers and missing values are written, and reading cells of text accordingly."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from regsel_formula.errors import RegselError
from regsel_formula.tables.model import Column, Labels
from regsel_formula.tables.options import ReadOptions

MISSING = ("", "NA", "NaN", "nan", "#N/A")
_GROUP_MARKS = {" ": "[ \u00a0\u202f\u2009]", "'": "['’]", ".": r"\.", ",": ","}
# A mark that could as well stand between thousands.
AMBIGUOUS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
_MARKED = re.compile(r"[-+−]?\d*([.,])\d+(?:[eE][-+]?\d+)?")
_ONE_OR_TWO = re.compile(r"(?:^|,)\s*(-?\d+),(\d+)\s*(?:,|$)")


class Text(Labels):
    """A column of text whose type is not yet detected: it may be numbers with a stray cell, or dates."""

    __slots__ = ()


@dataclass(frozen=True)
class Notation:
    """The spelling of numbers and of missing values in a text file or workbook."""

    decimal: str = "."
    thousands: str | None = None
    missing: tuple[str, ...] = MISSING

    @classmethod
    def of(cls, options: ReadOptions, decimal: str) -> Notation:
        """`decimal` holds unless the options say otherwise."""
        decimal = options.decimal or {".": ",", ",": "."}.get(options.thousands or "", decimal)
        if decimal == "," and (doubt := _ONE_OR_TWO.search(options.missing or "")):
            whole, rest = doubt.groups()
            raise RegselError(
                f"With decimal commas, {whole},{rest} in the option missing could be one number or two. "
                f'Write "{whole}.{rest}" for one, or "{whole}, {rest}" for two.'
            )
        more = (word.strip() for word in (options.missing or "").split(","))
        return cls(decimal, options.thousands, (*MISSING, *filter(None, more)))

    @cached_property
    def number(self) -> re.Pattern[str]:
        """Matches a number, in the syntax that Python and Arrow share."""
        whole, point = "[0-9]+", re.escape(self.decimal)
        if self.thousands:
            whole = f"(?:[1-9][0-9]{{0,2}}(?:{_GROUP_MARKS[self.thousands]}[0-9]{{3}})+|[0-9]+)"
        digits = f"(?:{whole}(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][-+]?[0-9]+)?"
        return re.compile(f"^[-+−]?(?:{digits}|(?i:inf|infinity))$")

    def read(self, cells: pa.Array, as_text: bool) -> Column:
        """Numbers if every cell is one, unless `as_text`. In text, NA stays until the whole column is known."""
        numbers = None if as_text else self.numbers(cells)
        if numbers is not None:
            return numbers
        coded = _trimmed(cells, [word for word in self.missing if word != "NA"]).dictionary_encode()
        levels: dict[str, int] = {}
        places = [levels.setdefault(tidied(text), len(levels)) for text in coded.dictionary.to_pylist()]
        return Text(np.array([*places, -1], np.int32)[coded.indices.fill_null(-1).to_numpy()], tuple(levels))

    def numbers(self, cells: pa.Array) -> NDArray[np.float64] | None:
        """None if some cell is neither a number nor missing."""
        numbers = _cast(cells) if self.decimal == "." and self.missing == MISSING else None
        if numbers is not None:
            return numbers
        cells = _trimmed(cells, self.missing)
        if self.thousands or self.decimal != ".":
            if not pc.all(pc.match_substring_regex(cells, self.number.pattern), min_count=0).as_py():
                return None
            if self.thousands:
                cells = pc.replace_substring_regex(cells, _GROUP_MARKS[self.thousands], "")
            cells = pc.replace_substring(cells, self.decimal, ".")
        numbers = _cast(cells)
        if numbers is None:
            numbers = _cast(pc.replace_substring(cells, "−", "-"))
        if numbers is not None and self._missing_numbers:
            return np.where(np.isin(numbers, self._missing_numbers), np.nan, numbers)
        return numbers

    @cached_property
    def _missing_numbers(self) -> list[float]:
        """Codes such as -999, which a file may spell -999.0."""
        return [float(word) for word in self.missing if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", word)]


PLAIN = Notation()


def _trimmed(cells: pa.Array, missing: Sequence[str]) -> pa.Array:
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.is_in(cells, pa.array(missing)), None, cells)


def tidied(text: str) -> str:
    """One spelling for text that looks the same, despite accents, no-break spaces and NUL padding."""
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ").replace("\0", "")


def _cast(cells: pa.Array) -> NDArray[np.float64] | None:
    try:
        if len(cells) > 1000:  # Arrow words an error for every cell that fails, so try a few first
            cells[:20].cast(pa.float64())
        return np.asarray(cells.cast(pa.float64()).to_numpy(zero_copy_only=False))
    except pa.ArrowInvalid:
        return None


def decimal_mark(cells: Sequence[str]) -> str | None:
    """The mark of the first number that leaves no doubt, as 1,5 does and 1,500 does not."""
    for cell in cells:
        if (match := _MARKED.fullmatch(cell)) and not AMBIGUOUS.fullmatch(cell):
            return match[1]
    # Whoever writes 950 without decimals hardly writes 1.2 as 1.200, so that point must not pass unasked.
    has_padded = any(re.fullmatch(r"-?[1-9]\d{0,2}\.\d\d0", cell) for cell in cells)
    return "," if has_padded and any(re.fullmatch(r"-?[1-9]\d{1,2}", cell) for cell in cells) else None
