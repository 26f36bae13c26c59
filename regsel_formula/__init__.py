"""Choose the variables, powers and interactions of a regression with one formula.

>>> rs.fit("y ~ (x1+x2+x3)^2 | select(Cp, method=backward)", cement).formula
'y ~ x1 + x2'

In all examples `rs` is this package, and `cement` a pandas table of docs/examples/cement.csv.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from regsel_formula.errors import DataError, FormulaError, ModelError, RegselError, RegselWarning

if TYPE_CHECKING:
    from regsel_formula.api import compare, fit, help, load, parse
    from regsel_formula.frontends.estimator import RegselClassifier as RegselClassifier
    from regsel_formula.frontends.estimator import RegselRegressor as RegselRegressor
    from regsel_formula.language.plan import Plan
    from regsel_formula.result import Comparison, GroupResults, Optimum, Result, Stability, Validation

__version__ = "0.2.0"
__all__ = [
    "Comparison",
    "DataError",
    "FormulaError",
    "GroupResults",
    "ModelError",
    "Optimum",
    "Plan",
    "RegselError",
    "RegselWarning",
    "Result",
    "Stability",
    "Validation",
    "compare",
    "fit",
    "help",
    "load",
    "parse",
]

# Not in __all__, since they need scikit-learn.
_ESTIMATORS = ["RegselClassifier", "RegselRegressor"]
# Loaded on first use, so that `regsel --help` waits for no numerical library.
_HOMES = {
    **dict.fromkeys(["compare", "fit", "help", "load", "parse"], "api"),
    **dict.fromkeys(["Comparison", "GroupResults", "Optimum", "Result", "Stability", "Validation"], "result"),
    "Plan": "language.plan",
    **dict.fromkeys(_ESTIMATORS, "frontends.estimator"),
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    """`help(rs)` fetches every name here, so one that cannot be loaded stays out."""
    return sorted([*__all__, "__version__", *_ESTIMATORS * bool(find_spec("sklearn"))])
