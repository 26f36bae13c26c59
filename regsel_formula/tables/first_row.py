"""Telling titles, column names and data apart among the first rows of a text file or a sheet."""

import re
from collections.abc import Collection
from statistics import median_high

NUMBER = re.compile(r"\s*[-+−]?[\d.,]*\d[\d.,]*(?:[eE][-+]?\d+)?\s*")


def header_among(rows: list[list[str]]) -> int:
    """The first row that is as full as the table; or if that has numbers, the fullest one above it."""
    # The cell above an index column is empty, and R's write.table leaves it out.
    filled = [sum(map(bool, cells)) + (not cells[0]) for cells in rows]
    table = [at for at, cells in enumerate(rows) if not cells[0].startswith("#")] or [0]
    usual = median_high(filled[at] for at in table[len(table) // 2 :])
    full = next(at for at in table if filled[at] >= usual)
    above = max(reversed(range(full)), key=filled.__getitem__, default=full)
    return above if has_numbers(rows[full]) and 2 * filled[above] > usual else full


def extent(cells: list[str]) -> int:
    """The number of cells, less the empty ones at the end."""
    return next((at for at in range(len(cells), 0, -1) if cells[at - 1].strip()), 0)


def has_numbers(cells: list[str]) -> bool:
    return any(map(NUMBER.fullmatch, cells))


def heads_numbers(cells: list[str], body: list[list[str]], missing: Collection[str]) -> bool:
    """Whether the row has a word above a column of numbers, as a name or a title would."""

    def is_numeric(place: int) -> bool:
        column = [cell for cell in _column(body, place) if cell not in missing]
        return 2 * sum(bool(NUMBER.fullmatch(cell)) for cell in column) > len(column)

    words = (place for place, cell in enumerate(cells) if cell not in missing and not NUMBER.fullmatch(cell))
    return any(map(is_numeric, words))


def could_be_names(cells: list[str], body: list[list[str]]) -> bool:
    """Whether a row with numbers could be names such as `country, 2019, 2020`, or the wavelengths of a spectrum."""
    words = {place: cell for place, cell in enumerate(cells) if cell and not NUMBER.fullmatch(cell)}
    if not words or any(word in _column(body, place) for place, word in words.items()):
        return False
    numbers = [cell for cell in cells if NUMBER.fullmatch(cell)]
    if all(map(str.isdecimal, numbers)):
        return len(set(numbers)) == len(numbers)
    values = [float(number) for number in numbers if re.fullmatch(r"-?\d*\.?\d+", number)]
    return len(numbers) > 2 and len(set(values)) == len(numbers) and sorted(values) in (values, values[::-1])


def _column(rows: list[list[str]], place: int) -> list[str]:
    return [cells[place] for cells in rows if place < len(cells)]
