"""The summary, for a terminal."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

from regsel_formula.language.syntax import printable, width
from regsel_formula.report.cells import PrintedColumn
from regsel_formula.report.sections import Section

_WIDTH = 100
# Text in a table is not wrapped to less than this.
_LEAST_ROOM = 20


def as_text(sections: Iterable[Section]) -> str:
    return "\n\n".join("\n".join(_lines(section)) for section in sections)


def _lines(section: Section) -> Iterator[str]:
    if section.title:
        yield from _wrapped(section.title, "", "    ")
    if section.kind == "group":
        yield "=" * width(printable(section.title))
    indent = max((len(label) for label, _ in section.facts), default=0) + 2
    for label, text in section.facts:
        for number, line in enumerate(text.splitlines()):
            yield from _wrapped(line, ("" if number else label).ljust(indent), " " * indent)
    yield from _table(section.table)
    remarks = [*section.notes, *(f"Warning: {warning}" for warning in section.warnings)]
    if remarks and section.kind == "criteria":
        yield ""
    for remark in remarks:
        yield from _wrapped(remark, "", "")


def _wrapped(text: str, first: str, rest: str, room: int = _WIDTH) -> list[str]:
    return textwrap.wrap(
        printable(text), room, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
    )


def _table(columns: Sequence[PrintedColumn]) -> Iterator[str]:
    """Where it is too wide, its longest text wraps; and if that is not enough, it goes on below with its labels."""
    rooms = [max(map(width, [column.heading, *column.cells])) for column in columns]
    if (excess := sum(rooms) + 2 * len(rooms) - _WIDTH) > 0:
        texts = [place for place, column in enumerate(columns) if not column.is_numeric]
        if texts and rooms[longest := max(texts, key=rooms.__getitem__)] - excess >= _LEAST_ROOM:
            rooms[longest] -= excess
        rooms = (
            [min(room, _WIDTH // 2 - 2) for room in rooms] if sum(rooms) + 2 * len(rooms) > _WIDTH else rooms
        )
    blocks, labels = [[0]] if columns else [], _labels(columns, rooms)
    for place in range(1, len(columns)):
        if sum(rooms[own] + 2 for own in [*blocks[-1], place]) > _WIDTH:
            blocks.append([own for own in labels if own < place])
        blocks[-1].append(place)
    for block in blocks:
        yield from [""] * (block is not blocks[0])
        for row in zip(*(_cells(columns[place], rooms[place]) for place in block), strict=True):
            for line in zip_longest(*row, fillvalue=""):
                cells = (cell or " " * rooms[place] for cell, place in zip(line, block, strict=True))
                yield ("  " + "  ".join(cells)).rstrip()


def _labels(columns: Sequence[PrintedColumn], rooms: Sequence[int]) -> range:
    """The columns that name a row: all those before the estimate, if they fit in half the width, or else the first."""
    count = next(
        (place for place, column in enumerate(columns) if column.heading in ("estimate", "ratio")), 1
    )
    return range(count if count and sum(rooms[:count]) + 2 * count <= _WIDTH // 2 else 1)


def _cells(column: PrintedColumn, room: int) -> Iterator[list[str]]:
    """The lines of each, padded."""
    for cell in [column.heading, *column.cells]:
        lines = [cell] if width(cell) <= room else _broken(cell, room * len(cell) // width(cell))
        gaps = (" " * (room - width(line)) for line in lines)
        yield [gap + line if column.is_numeric else line + gap for gap, line in zip(gaps, lines, strict=True)]


def _broken(cell: str, room: int) -> list[str]:
    """The name of an interaction breaks after a colon, and other text between words."""
    head, colon, _ = cell[:room].rpartition(":")
    if not head or " + " in cell:
        return _wrapped(cell, "", "  ", room)
    return [head + colon, *_wrapped(cell[len(head) + 1 :], "  ", "  ", room)]
