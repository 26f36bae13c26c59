"""Sections as HTML: a fragment for a notebook, or a page that needs no other file. It holds no script."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from html import escape
from importlib.resources import files
from itertools import chain

from regsel_formula.report.cells import PrintedColumn
from regsel_formula.report.sections import Section

# A notebook would otherwise typeset a name such as $x$.
_CLASSES = "regsel tex2jax_ignore mathjax_ignore"
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_CODE_FACTS = ("Formula",)


def fragment(sections: Iterable[Section]) -> str:
    body = "\n".join(section(each, rank=4) for each in sections)
    return f'<div class="{_CLASSES}"><style>{_css("sections")}</style>\n{body}\n</div>'


def page(title: str, parts: Iterable[str]) -> str:
    """`parts` are HTML."""
    body = "\n".join(parts)
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>{escape(title)}</title>
<style>{_css("sections")}{_css("page")}</style>
</head>
<body>
<main class="{_CLASSES}">
<h1>{escape(title)}</h1>
{body}
</main>
</body>
</html>
"""


def section(content: Section, rank: int) -> str:
    """`rank` is that of its heading: 2 for h2."""
    parts = [f"<h{rank}>{escape(content.title)}</h{rank}>"] * bool(content.title)
    if content.facts:
        parts.append(f"<dl>{''.join(_fact(label, text) for label, text in content.facts)}</dl>")
    if content.table:
        parts.append(f'<div class="scroll" tabindex="0"><table>{"".join(_rows(content.table))}</table></div>')
    parts += [f'<p class="note">{escape(note)}</p>' for note in content.notes]
    parts += [f'<p class="warning"><b>Warning:</b> {escape(text)}</p>' for text in content.warnings]
    return "\n".join([f'<section class="{escape(content.kind)}">', *parts, "</section>"])


def _fact(label: str, text: str) -> str:
    shown = escape(text.strip())
    return f"<dt>{escape(label)}</dt><dd>{f'<code>{shown}</code>' if label in _CODE_FACTS else shown}</dd>"


def _rows(columns: Sequence[PrintedColumn]) -> Iterator[str]:
    cells = []
    for column in columns:
        is_long = max(map(len, column.cells), default=0) > 40
        style = "" if column.is_numeric else ' class="text long"' if is_long else ' class="text"'
        heading = f'<th scope="col"{style}>{escape(column.heading)}</th>'
        cells.append([heading, *(f"<td{style}>{escape(cell)}</td>" for cell in column.cells)])
    head, *body = (f"<tr>{''.join(row)}</tr>\n" for row in zip(*cells, strict=True))
    return chain(["<thead>", head, "</thead><tbody>"], body, ["</tbody>"])


@cache
def _css(name: str) -> str:
    return files("regsel_formula.report").joinpath(f"{name}.css").read_text(encoding="utf-8")
