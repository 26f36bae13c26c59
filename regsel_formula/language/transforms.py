"""The functions that a formula can apply to a variable. A new one is an entry in TRANSFORMS."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from regsel_formula.errors import TooFewRows

# What each call of a transform has learned, by the call's text: {"scale(x)": {"mean": 3.0, "sd": 1.5}}.
type State = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True, slots=True)
class Transform:
    """A function of one variable, which may learn numbers from the rows that the model is fitted to.

    Every fold and resample learns them afresh, and a saved model keeps them.

    Attributes:
        apply: Takes the values, and what was learned as keywords. Slopes are found by a complex step, so it
            must carry an imaginary part through.
        learn: Takes the call's text, the summary of its argument (a NumericSummary), and whether the rows are only
            a fold or a group, which must make do where the whole data would be refused.
        inverse: Takes the same keywords. A response that has one can be predicted in its own units.
        parameter: The keyword of a number that a call may give after the values, so that nothing is learned.
    """

    apply: Callable[..., Any]
    learn: Callable[[str, Any, bool], Mapping[str, Any]] | None = None
    inverse: Callable[..., Any] | None = None
    parameter: str | None = None


def _learn_scale(call: str, summary: Any, is_part: bool) -> dict[str, float]:
    if summary.low == summary.high and not is_part:
        raise TooFewRows(f"{call} would divide by zero: it has one value in the rows used. Remove it.")
    return {"mean": summary.mean, "sd": summary.sd if summary.low < summary.high else 1.0}


def boxcox(x: Any, power: float) -> Any:
    """It has no value at 0, whatever the power."""
    logs = np.log(x)
    return (np.expm1(power * logs) / power if power else logs) + 0 * logs


def _undo_boxcox(z: Any, power: float) -> Any:
    return np.exp(np.log1p(np.maximum(power * z, -1)) / power if power else z)


TRANSFORMS = {
    "log": Transform(np.log, inverse=np.exp),
    "log2": Transform(np.log2, inverse=np.exp2),
    "log10": Transform(np.log10, inverse=lambda z: 10.0**z),
    "log1p": Transform(np.log1p, inverse=np.expm1),
    "exp": Transform(np.exp, inverse=lambda z: np.log(np.maximum(z, 0))),
    "sqrt": Transform(np.sqrt, inverse=lambda z: np.maximum(z, 0) ** 2),
    "abs": Transform(lambda x: x * np.sign(x.real)),
    "sin": Transform(np.sin),
    "cos": Transform(np.cos),
    "scale": Transform(lambda x, mean, sd: (x - mean) / sd, _learn_scale, lambda z, mean, sd: mean + sd * z),
    # The power depends on the terms too, so the design replaces this first guess.
    "boxcox": Transform(boxcox, lambda call, summary, is_part: {"power": 0.0}, _undo_boxcox, "power"),
    "I": Transform(lambda x: x, inverse=lambda z: z),
}
# The other functions of a formula, which make terms.
TERM_FUNCTIONS = ("C", "factor", "poly", "quad", "ns", "offset")


def with_centers(state: State, centers: Mapping[str, float]) -> State:
    """A center is learned state too. No formula calls it: the design applies it to a variable in all its terms."""
    return {**state, **{f"center({name})": {"center": center} for name, center in centers.items()}}


def center_of(name: str, state: State) -> float | None:
    return state.get(f"center({name})", {}).get("center")
