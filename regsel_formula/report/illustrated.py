"""The body of a report: the summary's sections, each followed by its pictures."""

import base64
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from html import escape
from typing import Any

from regsel_formula.directives.analysis import Analysis, GroupedAnalysis
from regsel_formula.errors import ModelError, RegselError, RegselWarning
from regsel_formula.report import html, plots
from regsel_formula.report.plots.panel import WIDTH, Panel, footnote
from regsel_formula.report.sections import Section

_PIXELS_PER_INCH = 105
_PHONE = "(max-width: 30rem)"


def illustrated(outcome: Analysis | GroupedAnalysis, sections: Iterable[Section], rank: int) -> Iterator[str]:
    waiting: dict[str, list[Any]] = defaultdict(list)
    try:
        plots.require_matplotlib()
    except RegselError as error:
        lack = f"The report has no plots. {error}"
        warnings.warn(lack, RegselWarning, stacklevel=4)
        yield html.section(Section("heading", notes=[lack]), rank)
    else:
        for kind, source in plots.sources(outcome):
            waiting[kind].append(source)
    for section in sections:
        yield html.section(section, rank)
        if waiting[section.kind]:
            source = waiting[section.kind].pop()
            drawn = (
                kind
                for kind in plots.KINDS.values()
                if kind.section == section.kind and kind.is_reported(source)
            )
            yield from (_figure(panels) for kind in drawn if (panels := list(kind.panels(source))))


def _figure(panels: Sequence[Panel]) -> str:
    caption = " ".join(filter(None, [*dict.fromkeys(panel.caption for panel in panels), footnote(panels)]))
    pictures = "\n".join(map(_picture, panels))
    return f"<figure><div>\n{pictures}\n</div><figcaption>{escape(caption)}</figcaption></figure>"


def _picture(panel: Panel) -> str:
    try:
        image = f'<img alt="{escape(panel.title)}" {_attributes(panel, "src")}>'
    except ModelError as error:
        return f'<p class="note">{escape(f"{panel.title} is not drawn. {error}")}</p>'
    if panel.narrow is None and panel.width <= WIDTH:
        return image
    narrow = panel.narrow or replace(panel, width=WIDTH)
    return f'<picture><source media="{_PHONE}" {_attributes(narrow, "srcset")}>{image}</picture>'


def _attributes(panel: Panel, source: str) -> str:
    from regsel_formula.report.plots.canvas import svg

    width, height = (round(inches * _PIXELS_PER_INCH) for inches in (panel.width, panel.height))
    content = base64.b64encode(svg(panel)).decode()
    return f'width="{width}" height="{height}" {source}="data:image/svg+xml;base64,{content}"'
