"""Labels on the points of remarkable rows, which name them as error messages do."""

import re
from collections.abc import Iterable, Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import numpy as np

from regsel_formula.linalg.arrays import Floats
from regsel_formula.models.residuals import Residuals
from regsel_formula.report.plots.panel import RED, short

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_IN_A_FILE = re.compile(r"([a-z ]+ \d+) of (.+)", re.DOTALL)
# About the size of a letter, as shares of a panel's axes, and the height of those axes in points.
_LETTER_WIDTH, _LINE_HEIGHT, _POINTS_UP = 0.017, 0.055, 180
# The line from a label that has moved to its point. Matplotlib is slow to clip or shorten one, and neither shows.
_LEADER = {"arrowstyle": "-", "linewidth": 0.5, "shrinkA": 0, "shrinkB": 0, "patchA": None}


def largest(values: Floats, count: int) -> list[int]:
    """The positions of the largest values, the very largest first. NaN is none of them."""
    found = np.argpartition(-values, count)[:count] if len(values) > count else np.arange(len(values))
    return [int(row) for row in found[np.argsort(-values[found])] if not np.isnan(values[row])]


def row_names(residuals: Residuals, index: Any, rows: Iterable[int]) -> tuple[dict[int, str], str]:
    """The name of each of these positions in the index. A file that they all share is left to a note."""
    places = {row: residuals.source.scan.where_is(index[row]) for row in set(rows)}
    parts = {row: found for row, place in places.items() if (found := _IN_A_FILE.fullmatch(place))}
    files = {found[2] for found in parts.values()}
    if len(parts) == len(places) and len(files) == 1:
        note = f"Rows are named by their place in {short(PurePath(files.pop()).name, 60)}."
        return {row: found[1] for row, found in parts.items()}, note
    places |= {row: f"{found[1]} of {PurePath(found[2]).name}" for row, found in parts.items()}
    return {row: short(place) for row, place in places.items()}, ""


def label_points(axes: Axes, x: Floats, y: Floats, names: Sequence[str]) -> None:
    """Each label stands on the side that has room, and moves up or down to clear the other points and labels."""
    axes.plot(x, y, "o", color=RED, markersize=4.5, mew=0)
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    across, up = (x - left) / (right - left), (y - bottom) / (top - bottom)
    taken: list[tuple[float, ...]] = [(u, u, v, _LINE_HEIGHT / 4) for u, v in zip(across, up, strict=True)]
    for point, name in enumerate(names):
        u, v, width = across[point], up[point], _LETTER_WIDTH * (len(name) + 1)
        sides = [side for side in ((1, -1) if u < 0.7 else (-1, 1)) if 0 < u + side * width < 1] or [1]
        options = [
            (
                side,
                lines,
                (*sorted((u + side * 0.01, u + side * width)), v + lines * _LINE_HEIGHT, 0.8 * _LINE_HEIGHT),
            )
            for lines in (0, 1, -1, 2, -2, 3, -3)
            for side in sides
            if not lines or 0.02 < v + lines * _LINE_HEIGHT < 1
        ]
        side, lines, box = min(options, key=lambda option: sum(_touch(option[2], own) for own in taken))
        taken.append(box)
        axes.annotate(
            name,
            (x[point], y[point]),
            (side * (8 if lines else 4), lines * _LINE_HEIGHT * _POINTS_UP),
            textcoords="offset points",
            ha="left" if side > 0 else "right",
            va="center",
            fontsize=7.5,
            bbox={"color": "white", "alpha": 0.6, "pad": 0, "linewidth": 0},
            arrowprops=_LEADER | {"relpos": (side < 0, 0.5)} if lines else None,
        ).set_in_layout(False)


def _touch(a: tuple[float, ...], b: tuple[float, ...]) -> bool:
    """Each is a left end, a right end, a middle and a height."""
    return bool(a[0] <= b[1] and b[0] <= a[1] and abs(a[2] - b[2]) < (a[3] + b[3]) / 2)
