"""The functions that a formula can apply to a variable. A new one is an entry in TRANSFORMS."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from regsel_formula.errors import TooFewRows

# What each call of a transform has learned, by the call's text: {"scale(x)": {"mean": 3.0, "sd": 1.5}}.
State = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True, slots=True)
class Transform:
    """A function of one variable, which may learn numbers from the rows that the model is fitted to.

    Every fold and resample learns them afresh, and a saved model keeps them.

    Attributes:
        apply: Takes the values, and what was learned as keywords. Slopes are found by a complex step, so it
            must carry an imaginary part through.
        learn: Takes the call's text, the summary of its argument (a NumericSummary), and whether the rows are only
            a fold or a group, which must make do where the whole data would be refused.
    """

    apply: Callable[..., Any]
    learn: Callable[[str, Any, bool], Mapping[str, Any]] | None = None


def _learn_scale(call: str, summary: Any, is_part: bool) -> dict[str, float]:
    if summary.low == summary.high and not is_part:
        raise TooFewRows(f"{call} would divide by zero: it has one value in the rows used. Remove it.")
    return {"mean": summary.mean, "sd": summary.sd if summary.low < summary.high else 1.0}


TRANSFORMS = {
    **{name: Transform(getattr(np, name)) for name in ("log", "log2", "log10", "log1p", "exp", "sqrt")},
    "abs": Transform(lambda x: x * np.sign(x.real)),
    "sin": Transform(np.sin),
    "cos": Transform(np.cos),
    "scale": Transform(lambda x, mean, sd: (x - mean) / sd, _learn_scale),
    "I": Transform(lambda x: x),
}


def with_centers(state: State, centers: Mapping[str, float]) -> State:
    """A center is learned state too. No formula calls it: the design applies it to a variable in all its terms."""
    return {**state, **{f"center({name})": {"center": center} for name, center in centers.items()}}


def center_of(name: str, state: State) -> float | None:
    return state.get(f"center({name})", {}).get("center")
