"""A paper's table as LaTeX, Markdown, HTML or Word. Users' text stays text in each."""

import io
import re
from collections.abc import Callable
from html import escape

from regsel_formula.errors import require
from regsel_formula.report.paper_table import PaperTable

_LATEX = str.maketrans(
    {letter: f"\\{letter}" for letter in "&%$#_{}"}
    | {letter: f"{{{letter}}}" for letter in "[*"}  # after \\ they would be its arguments
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "`": r"\textasciigrave{}", '"': r"\texttt{\char34}"}
    | {
        "\N{SUPERSCRIPT TWO}": r"\textsuperscript{2}",
        "\N{MINUS SIGN}": "$-$",
        "≥": r"$\geq$",
        "≤": r"$\leq$",
        "≠": r"$\neq$",
    }
)
_NEGATIVE = re.compile(r"(?<![\w.])-(?=\d[\d.]*(e[+-]\d+)?(?![\w.]))")
_MARKDOWN = re.compile(r"[\\`*_\[\]|~^$@]|<(?![\d\s])|&(?! )")


def _laid_out(
    table: PaperTable, escaped: Callable[[str], str], style: str, notes: str, rule: str = ""
) -> str:
    """`notes` has a place for them, and `rule` goes before the statistics."""
    from tabulate import tabulate

    headings, *rows = ([escaped(cell) for cell in row] for row in [table.headings, *table.body, *table.foot])
    rows[len(table.body)][0] = rule * bool(table.body) + rows[len(table.body)][0]
    alignment = ["left", *["right"] * (len(headings) - 1)]
    below = notes.format(escaped(" ".join(table.notes))) if table.notes else ""
    return tabulate(rows, headings, style, disable_numparse=True, colalign=alignment) + below + "\n"


def as_latex(table: PaperTable) -> str:
    """It needs no package, and can stand in a `table` environment."""

    def escaped(text: str) -> str:
        return _NEGATIVE.sub("$-$", text.translate(_LATEX)).replace("--", "-{}-")

    return _laid_out(
        table, escaped, "latex_raw", "\n\n\\smallskip\\noindent{{\\footnotesize {}\\par}}", "\\hline "
    )


def as_markdown(table: PaperTable) -> str:
    def escaped(text: str) -> str:
        return _MARKDOWN.sub(r"\\\g<0>", text)

    # A note may begin with a model's name, which must not make it a heading or a list.
    return _laid_out(table, escaped, "pipe", "\n\nNotes. {}")


def as_html(table: PaperTable) -> str:
    return _laid_out(table, escape, "unsafehtml", "\n<p>{}</p>")


def as_docx(table: PaperTable) -> bytes:
    """Ruled as journals have it: above and below the headings, above the statistics, and at the end."""
    docx = require("docx", "docx", "A Word file")
    from docx.enum.section import WD_ORIENTATION
    from docx.enum.text import WD_ALIGN_PARAGRAPH
    from docx.oxml import parse_xml
    from docx.oxml.ns import nsdecls
    from docx.shared import Pt

    document, rows = docx.Document(), [table.headings, *table.body, *table.foot]
    grid = document.add_table(0, len(table.headings))
    # Word would give the columns equal widths, and so break the names.
    lengths, page = [max(map(len, column)) + 3 for column in zip(*rows, strict=True)], document.sections[0]
    if sum(lengths) > 90:
        page.orientation = WD_ORIENTATION.LANDSCAPE
        page.page_width, page.page_height = page.page_height, page.page_width
    letter = min(Pt(5.6), (page.page_width - page.left_margin - page.right_margin) / sum(lengths))
    for column, length in zip(grid.columns, lengths, strict=True):
        column.width = int(letter * length)
    for number, texts in enumerate(rows):
        sides = ["top"] * (number in (0, 1, len(table.body) + 1)) + ["bottom"] * (number == len(rows) - 1)
        for place, (cell, text) in enumerate(zip(grid.add_row().cells, texts, strict=True)):
            paragraph = cell.paragraphs[0]
            paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT if place else WD_ALIGN_PARAGRAPH.LEFT
            paragraph.paragraph_format.space_after = Pt(0)
            run = paragraph.add_run(text)
            run.bold, run.font.size = not number, Pt(10)
            if sides:  # python-docx has no borders, so they go into the cell's XML
                lines = "".join(f'<w:{side} w:val="single" w:sz="6"/>' for side in sides)
                borders = f"<w:tcBorders {nsdecls('w')}>{lines}</w:tcBorders>"
                cell._tc.get_or_add_tcPr().append(parse_xml(borders))
    document.add_paragraph().add_run(" ".join(table.notes)).font.size = Pt(9)
    document.core_properties.author = document.core_properties.comments = ""
    document.save(stream := io.BytesIO())
    return stream.getvalue()
