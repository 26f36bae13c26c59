"""Learning the knots of splines, as R's `splines::ns` places them."""

import numpy as np

from regsel_formula.design.model_frame import ModelFrame
from regsel_formula.design.quantiles import quantiles
from regsel_formula.design.schema import Schema
from regsel_formula.design.summaries import NumericSummary
from regsel_formula.errors import TooFewRows, counted
from regsel_formula.language.transforms import State
from regsel_formula.language.variables import Variable


def learn_knots(frame: ModelFrame, schema: Schema, is_part: bool) -> State:
    """For each spline, its knots with the two ends. One that the rows leave no room for has none.

    That is refused where the formula names the variable, unless the rows are only a fold or a group.
    """
    formula = frame.formula
    splines = {name: (v, v.spline) for name, v in formula.variables.items() if v.spline}
    named = {
        name
        for term, tentative in formula.expansion.terms.items()
        if not tentative
        for name, _ in term.powers
    }
    possible, shares = {}, dict[str, set[float]]()
    for name, (variable, spline) in splines.items():
        summary = schema.summaries[variable.base.name]
        if isinstance(summary, NumericSummary) and summary.n_values > spline.df:
            possible[name] = summary
            if not spline.knots:
                shares.setdefault(variable.base.name, set()).update(np.arange(1, spline.df) / spline.df)
        elif name in named and not isinstance(summary, NumericSummary):
            raise variable.node.error(
                f"{variable.base.name} is categorical, so it has no spline.", f"Write {variable.base.text}."
            )
        elif name in named and not is_part:
            cure = f"Lower it to {summary.n_values - 1}, or write" if summary.n_values > 2 else "Write"  # type: ignore[union-attr]
            cause = (
                f"{name} needs {spline.df + 1} distinct values, and the rows used have {summary.n_values}."  # type: ignore[union-attr]
            )
            raise TooFewRows(f"{cause} {cure} C({variable.base.text}).")
    ordered = {name: np.array(sorted(own)) for name, own in shares.items()}
    found, state = quantiles(frame, schema, ordered), {name: {"knots": list[float]()} for name in splines}
    for name, summary in possible.items():
        (variable, spline), base = splines[name], splines[name][0].base.name
        wanted = (
            spline.knots or found[base][np.isin(ordered[base], np.arange(1, spline.df) / spline.df)].tolist()
        )
        inner = sorted({knot for knot in wanted if summary.low < knot < summary.high})
        if name in named and not is_part and len(inner) < max(len(spline.knots), 1):
            raise _no_room(variable, summary, len(wanted) - len(inner))
        state[name]["knots"] = [summary.low, *inner, summary.high] if inner else []
    return state


def _no_room(variable: Variable, summary: NumericSummary, count: int) -> TooFewRows:
    is_given = bool(variable.spline and variable.spline.knots)
    why = "" if is_given else ", as most rows have one value"
    return TooFewRows(
        f"{variable.name} has {counted(count, 'knot')} at or past the ends of {variable.base.name}, "
        f"{summary.low:g} and {summary.high:g}{why}. Give knots between those: ns({variable.base.text}, knots=[...])."
    )
