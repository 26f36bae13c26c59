"""robust: its options."""

import re

from regsel_formula.language.options import Directive, Option, Signature, one_of
from regsel_formula.language.plan import Plan
from regsel_formula.language.syntax import Node
from regsel_formula.language.variables import read_row_value
from regsel_formula.models import leverage

# The kinds of sandwich, clubSandwich, statsmodels and Stata, with a cause and a cure.
_OTHER_KINDS = {
    r"HAC.*|NW|newey.*|DK|driscoll.*": (
        "Errors that allow for autocorrelation are not supported.",
        "If the rows fall into independent series or periods, write robust(cluster=id).",
    ),
    r"HC[45]m?": ("That correction is not supported.", "Write HC3."),
    r"CR[023]": ("Of the clustered kinds, only CR1 is supported.", "Write robust(cluster=id)."),
    r"CR1S?|cluster(ed)?": ("", "Write robust(cluster=id), where id is the column that labels the clusters."),
    r"stata|robust": ("", "Write HC1."),
    r"white|sandwich|HC": ("", "Write HC0."),
}


def robust_kind(plan: Plan) -> str | None:
    return next(
        (leverage.CLUSTERED if "cluster" in own else own["kind"] for own in plan.named("robust")), None
    )


def check_beside(plan: Plan, last_choice: str | None) -> None:
    """`last_choice` names the directive that gives the final model. Clusters still keep a lasso's folds whole."""
    for robust in plan.named("robust"):
        if last_choice == "average":
            cause = (
                "An average's weights suppose independent rows of one variance, so it has no robust errors."
            )
            raise robust.error(None, cause, "Remove this, or use select(...).")
        if last_choice == "lasso" and "cluster" not in robust:
            raise robust.error(
                None, "A lasso has no standard errors, robust or not.", "Remove this, or use select(...)."
            )


def _read_kind(node: Node) -> str:
    for pattern, (cause, cure) in _OTHER_KINDS.items():
        if re.fullmatch(pattern, node.word, re.IGNORECASE):
            raise node.error(f'robust has no kind "{node.word}". {cause}'.strip(), cure)
    return one_of("robust has no kind", leverage.ROBUST)(node)


def _check(robust: Directive) -> None:
    if "cluster" in robust and "kind" in robust and robust["kind"] != "HC1":
        raise robust.error("kind", "Clustered errors are of the kind HC1 only.", "Remove this.")


ROBUST = Signature(
    name="robust",
    example="robust(HC3)",
    help="Standard errors and tests that allow for unequal variances, or for clusters of rows.",
    options=(
        Option("kind", _read_kind, ", ".join(leverage.ROBUST) + ".", "HC3"),
        Option(
            "cluster",
            read_row_value,
            "The column that labels rows which are not independent, such as one patient's.",
        ),
    ),
    positional=1,
    check=_check,
    repeatable=False,
    sets_aside=True,
)
