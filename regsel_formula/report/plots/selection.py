"""Pictures of a search: its steps, or its table of models."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from regsel_formula.directives.analysis import Columns, ResultTable
from regsel_formula.models.criteria import CRITERIA
from regsel_formula.report.plots.numbers import distinct_numbers
from regsel_formula.report.plots.panel import (
    BLUE,
    GREY,
    RED,
    WIDTH,
    Panel,
    dots,
    height_for,
    legend,
    name_columns,
    name_rows,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NAMED_STEPS = 30
_MOST_COMPARED, _MOST_TERMS = 20, 40


def steps(table: ResultTable) -> Iterator[Panel]:
    columns, criterion = table.columns, table.facts["criterion"]
    moves = [
        f"{'+' if action == 'add' else '−'} {term}"
        for action, term in zip(columns["action"], columns["term"], strict=True)
    ]
    has_value = CRITERIA[criterion].error_kind != "test"

    def draw(axes: Axes) -> None:
        if has_value:
            values, names = np.array([table.facts["start"], *columns[criterion]], float), ["start", *moves]
        else:
            values, names = np.maximum(np.array(columns["p_value"], float), 1e-300), moves
            axes.set_yscale("log")
        is_named = len(moves) <= _MOST_NAMED_STEPS
        places = np.arange(len(values)) + (0 if is_named or has_value else 1)
        drops = np.array([False] * has_value + [action == "drop" for action in columns["action"]])
        axes.plot(places, values, color=GREY, linewidth=1)
        for chosen, color, marker in [(~drops, BLUE, "o"), (drops, RED, "v")]:
            axes.plot(places[chosen], values[chosen], marker, color=color, markersize=5.5 if is_named else 3)
        if is_named:
            name_columns(axes, names)
        else:
            axes.set_xlabel("step")
        axes.set_ylabel(criterion if has_value else "p-value of the move")
        axes.grid(axis="y", alpha=0.25)

    if moves:
        title = f"{table.facts['method'].capitalize()} selection by {criterion}"
        yield Panel(title, draw, width=WIDTH if len(moves) <= 12 else 1.5 * WIDTH)


def subsets(table: ResultTable) -> Iterator[Panel]:
    criterion, count = table.facts["criterion"], table.facts["rows"]
    columns = table.in_full()
    shown = len(columns["p"])
    models = f"the best {shown:,} of {count:,} models" if shown < count else "the models listed"
    for name in dict.fromkeys([criterion, "Cp"]) if count > 1 else ():
        if name in columns and np.isfinite(columns[name]).any():
            caption = "A model with little bias lies near the line Cp = p, or below it." * (name == "Cp")
            draw = partial(_against_size, columns, name, table.facts["winner"])
            yield Panel(f"{name} of {models}", draw, caption)


def _winner(columns: Columns) -> str:
    """An average weighs its models, and chooses none."""
    return "best" if "weight" in columns else "chosen"


def _against_size(columns: Columns, name: str, winner: int, axes: Axes) -> None:
    p, values = np.asarray(columns["p"]), np.asarray(columns[name], float)
    sizes, best_of = np.unique(p), np.fmax if CRITERIA[name].complement else np.fmin
    axes.plot(sizes, [best_of.reduce(values[p == size]) for size in sizes], color=BLUE, linewidth=1)
    # A model that lacks a needed term has a Cp in the hundreds, which would flatten the rest.
    top = max(4 * p.max(), 2 * values[winner]) if name == "Cp" else np.inf
    beyond = values > top
    dots(axes, p[~beyond], values[~beyond])
    keys = {
        _winner(columns): axes.plot(p[winner], values[winner], "o", color=RED, ms=10, mfc="none", mew=1.6)[0]
    }
    if name == "Cp":
        ends = [p.min() - 0.3, p.max() + 0.3]
        keys["Cp = p"] = axes.plot(ends, ends, "--", color=GREY, linewidth=1)[0]
        if beyond.any():
            axes.set_ylim(min(0, values.min() - 1), 1.08 * top)
            height = np.full(beyond.sum(), 1.04 * top)
            keys["off the scale"] = axes.plot(p[beyond], height, "^", color=GREY, markersize=5)[0]
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    axes.set(xlabel="p, the number of coefficients", ylabel=name)
    legend(axes, list(keys.values()), keys)


def terms(table: ResultTable) -> Iterator[Panel]:
    columns, criterion = table.columns, table.facts["criterion"]
    values = np.asarray(columns[criterion], float)
    order = np.argsort(-values if CRITERIA[criterion].complement else values, kind="stable")[:_MOST_COMPARED]
    models = [columns["terms"][row] for row in order]
    counts = Counter(term for model in models for term in model)
    names = [name for name, _ in counts.most_common(_MOST_TERMS)]

    def draw(axes: Axes) -> None:
        for column, (row, model) in enumerate(zip(order, models, strict=True)):
            rows = [place for place, name in enumerate(names) if name in model]
            color = RED if row == table.facts["winner"] else BLUE
            axes.plot([column] * len(rows), rows, "s", color=color, markersize=8)
        name_rows(axes, names)
        name_columns(axes, distinct_numbers(values[order].tolist(), 5))
        axes.set_xlabel(f"{criterion} of each model, the best first")
        axes.grid(axis="y", alpha=0.25)

    if len(models) > 1:
        which = f"The {len(names)} commonest terms" if len(names) < len(counts) else "Terms"
        note = f"Each column is a model. The {_winner(columns)} one is orange."
        width = WIDTH if len(models) <= 12 else 1.5 * WIDTH
        yield Panel(
            f"{which} in {len(models)} models",
            draw,
            width=width,
            height=height_for(len(names) + 2),
            notes=[note],
        )
