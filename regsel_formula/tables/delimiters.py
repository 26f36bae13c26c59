"""Choosing what separates the cells of a text file, from its first lines."""

import re
from statistics import median_high

from regsel_formula.tables.first_row import NUMBER, extent
from regsel_formula.tables.options import SPACE

UNDECODED = re.compile("[\udc80-\udcff]")
_DELIMITERS = ",;\t|"
_WORD = re.compile(r'"[^"]*"|[^ \t\n]+')
_UNDELIMITED = re.compile(r'"[^"]*"|[^,;|]*|[-+−]?[\d.]+,\d+')


def delimiter_of(lines: list[str], thousands: str | None) -> str:
    if thousands != " " and _is_aligned(lines):
        return SPACE
    mark = _likeliest_mark(lines)
    return SPACE if mark == " " else mark


def _likeliest_mark(lines: list[str]) -> str:
    sample = "".join(line[:5000].rstrip("\n") + "\n" for line in lines[:50])
    candidates = [mark for mark in _DELIMITERS if mark in sample]
    if " " in sample and not any(mark in lines[0] for mark in candidates):
        candidates.append(" ")
    if len(candidates) < 2:  # nothing to choose, so spare the import
        return "".join(candidates) or ","
    from clevercsv import Detector

    dialect = Detector().detect(UNDECODED.sub("?", sample).replace("\0", "?"), delimiters=candidates)
    return str(dialect.delimiter) if dialect and dialect.delimiter else ","


def _is_aligned(lines: list[str]) -> bool:
    """Whether spaces and tabs cut all the lines below any title into as many cells, and tabs alone do not."""
    lines = [line for line in lines if line.strip(" \t\n\x1a") and not line.startswith("#")]
    rows = [_WORD.findall(line) for line in lines]
    width = median_high(map(len, rows)) if rows else 0
    start = next((at + 1 for at in reversed(range(len(rows))) if len(rows[at]) != width), 0)
    if width < 2 or 2 * start > len(rows) or any("\t" in line for line in lines[:start]):
        return False
    if not all(_UNDELIMITED.fullmatch(word) for row in rows[start:] for word in row):
        return False
    tabbed = [line.split("\t") for line in lines[start:]]
    if not all(extent(cells) <= extent(tabbed[0]) <= len(cells) for cells in tabbed):
        return True
    # Tabs alone make a table too, whose cells may hold spaces: "5 mg", but not "5 7". Nor "5 a" if the tabs
    # stand between other words in each line, since such cells would hardly always add up to one width.
    split = [[cell.split() for cell in cells] for cells in tabbed]
    phrases = [words for cells in split for words in cells if len(words) > 1]
    tabs_move = all(map(all, split)) and len({tuple(map(len, cells)) for cells in split}) > 1
    return any((any if tabs_move else all)(map(NUMBER.fullmatch, words)) for words in phrases)
