"""The summary, for a terminal."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence

from regsel_formula.language.syntax import printable, width
from regsel_formula.report.outline import PrintedColumn, Section

_WIDTH = 100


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


def _wrapped(text: str, first: str, rest: str) -> list[str]:
    return textwrap.wrap(
        printable(text),
        _WIDTH,
        initial_indent=first,
        subsequent_indent=rest,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _table(columns: Sequence[PrintedColumn]) -> Iterator[str]:
    padded = []
    for column in columns:
        cells = [column.heading, *column.cells]
        widths = [width(cell) for cell in cells]
        room = max(widths)
        gaps = (" " * (room - used) for used in widths)
        padded.append(
            [gap + cell if column.is_numeric else cell + gap for gap, cell in zip(gaps, cells, strict=True)]
        )
    return (("  " + "  ".join(row)).rstrip() for row in zip(*padded, strict=True))
