"""One pair of axes, described without matplotlib, and what all plots share."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from regsel_formula.language.syntax import printable
from regsel_formula.models.estimate import Estimate
from regsel_formula.tables.model import level_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#8C6D31")
BLUE, RED, GREY = COLORS[0], COLORS[1], "#8A9099"
WIDTH, HEIGHT = 4.4, 3.3  # inches


@dataclass(frozen=True, slots=True)
class Panel:
    """A figure is a grid of these. A page gets each as a picture of its own, so that they can reflow.

    Attributes:
        caption: What a reader of a page needs to know to read it.
        notes: What any reader must be told, such as what is left out. A figure prints them at its foot.
        narrow: What a page shows in its place on a phone, if it is not enough to draw it narrower.
    """

    title: str
    draw: Callable[[Axes], None]
    caption: str = ""
    width: float = WIDTH
    height: float = HEIGHT
    notes: Sequence[str] = ()
    narrow: Panel | None = None


def footnote(panels: Iterable[Panel]) -> str:
    return " ".join(dict.fromkeys(note for panel in panels for note in panel.notes if note))


def short(name: object, most: int = 28) -> str:
    """Cut in the middle, since long names often differ only at one end."""
    text = printable(str(name))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def height_for(rows: int) -> float:
    return max(2.2, 1.0 + 0.2 * rows)


def name_rows(axes: Axes, names: Sequence[object], most: int = 28) -> None:
    """Label y = 0, 1, ... from the top down."""
    axes.set_yticks(range(len(names)), [short(name, most) for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)


def share_bars(axes: Axes, names: Sequence[object], shares: Sequence[float], color: str | list[str]) -> None:
    axes.bar_label(
        axes.barh(range(len(names)), shares, 0.7, color=color), fmt="{:.0%}", padding=3, fontsize=8
    )
    name_rows(axes, names)
    axes.set_xticks([0, 0.25, 0.5, 0.75, 1], ["0", "25%", "50%", "75%", "100%"])
    axes.set_xlim(0, 1.15)
    axes.spines["bottom"].set_bounds(0, 1)


def name_columns(axes: Axes, names: Sequence[object]) -> None:
    """Label x = 0, 1, ..., turned where the names would touch."""
    labels = [short(name, 22) for name in names]
    style: dict[str, Any] = {"fontsize": 8 if len(labels) <= 16 else 7}
    if len(labels) > 20:
        style["rotation"] = 90
    elif len(labels) * (max(map(len, labels)) + 1) > 44:
        style |= {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(range(len(labels)), labels, **style)
    axes.set_xlim(-0.5, len(labels) - 0.5)


def legend(axes: Axes, handles: Sequence[Any], labels: Iterable[str], **options: Any) -> None:
    # The labels go in afterwards, because matplotlib hides one that begins with "_".
    box = axes.legend(handles, [" "] * len(handles), **options)
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set_text(label)


def dots(axes: Axes, x: Any, y: Any, color: str = BLUE, among: int | None = None) -> None:
    """A cloud of points: the more there are, or `among` all clouds, the smaller and fainter."""
    count = among or len(x)
    size, alpha = (4.5, 0.8) if count <= 60 else (3.2, 0.45) if count <= 600 else (2.2, 0.3)
    axes.plot(x, y, "o", color=color, markersize=size, alpha=alpha, mew=0, rasterized=count > 600)


def mean_label(estimate: Estimate, scale: str | None = None) -> str:
    """What a fitted value is of."""
    response, coding = estimate.encoder.response.name, estimate.encoder.coding
    if scale == "link" or not estimate.family.is_binomial:
        return short(estimate.subject(scale), 40)
    if coding.classes:
        return f"P({short(f'{response} = {level_text(coding.classes[1])}')})"
    return f"P({short(response)})"


def date_axis(axis: Any) -> None:
    """For one in days since 1970, which is how matplotlib counts them too."""
    from matplotlib import dates

    axis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))  # type: ignore[no-untyped-call]
    axis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
