"""Drawing panels with matplotlib. pyplot and its list of open figures are left alone."""

import io
import textwrap
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cache
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager

from regsel_formula.report.plots.panel import Panel, footnote
from regsel_formula.report.plots.ticks import tidy

_STYLE = {
    # A name such as $x$ is text, not mathematics.
    "text.parse_math": False,
    "text.usetex": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titley": 1.0,  # or every drawing would measure all the labels to place the title
    "font.size": 9,
    "legend.fontsize": 8,
    "legend.title_fontsize": 8,
    "legend.edgecolor": "none",
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
}
# Text is left to the browser, which has fonts for every script. The salt makes a rerun give the same bytes.
_FOR_A_PAGE = {"svg.fonttype": "none", "svg.hashsalt": "regsel", "svg.image_inline": True}
# Of a footnote.
_LETTERS_PER_INCH, _LINE_INCHES = 16, 0.14
# Those of Linux, macOS and Windows.
_CJK_FONTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "Source Han Sans SC", "WenQuanYi Zen Hei"),
    *("PingFang SC", "Hiragino Sans", "Arial Unicode MS"),
    *("Microsoft YaHei", "Yu Gothic", "Malgun Gothic"),
)


class Picture(Figure):
    """A Figure that shows in a notebook, or in a window, though pyplot did not make it."""

    def _repr_png_(self) -> bytes:
        stream = io.BytesIO()
        self.savefig(stream, format="png")
        return stream.getvalue()

    def show(self, warn: bool = True) -> None:
        """Open it in a window, as `pyplot.show` does."""
        from matplotlib import pyplot

        canvas = pyplot.figure(figsize=tuple(self.get_size_inches()), dpi=self.dpi).canvas
        canvas.figure = self
        self.set_canvas(canvas)
        pyplot.show()


def figure(panels: Sequence[Panel]) -> Figure:
    across = len(panels) if len(panels) <= 3 else 2 if len(panels) == 4 else 3
    rows = [panels[start : start + across] for start in range(0, len(panels), across)]
    heights = [max(panel.height for panel in row) for row in rows]
    width = across * max(panel.width for panel in panels)
    foot = textwrap.wrap(footnote(panels), int(_LETTERS_PER_INCH * width))
    with _styled():
        picture = Picture((width, sum(heights) + _LINE_INCHES * len(foot)), layout="constrained")
        if foot:
            picture.supxlabel("\n".join(foot), x=0.05 / width, ha="left", fontsize=8, color="#444444")
        cells = picture.add_gridspec(len(rows), across, height_ratios=heights)
        for number, panel in enumerate(panels):
            axes = picture.add_subplot(cells[number])
            axes.set_title(panel.title)
            panel.draw(axes)
            tidy(axes.xaxis)
            tidy(axes.yaxis)
    return picture


def svg(panel: Panel) -> bytes:
    """Without its notes, which a page puts in the caption."""
    stream = io.BytesIO()
    with _styled(_FOR_A_PAGE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure([replace(panel, notes=())]).savefig(
            stream, format="svg", dpi=150, metadata={"Date": None, "Creator": None}
        )
    return stream.getvalue()


def _styled(more: dict[str, Any] | None = None) -> AbstractContextManager[None]:
    families = list(dict.fromkeys([*matplotlib.rcParams["font.family"], *_installed_cjk_fonts()]))
    style: Any = _STYLE | {"font.family": families} | (more or {})
    return matplotlib.rc_context(style)


@cache
def _installed_cjk_fonts() -> list[str]:
    installed = {font.name for font in fontManager.ttflist}
    return [name for name in _CJK_FONTS if name in installed]
