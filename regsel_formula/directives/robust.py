"""robust: its options."""

from regsel_formula.language.options import Directive, Option, Signature, one_of
from regsel_formula.language.plan import Plan
from regsel_formula.language.variables import read_row_value
from regsel_formula.models import leverage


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


def _check(robust: Directive) -> None:
    if "cluster" in robust and "kind" in robust and robust["kind"] != "HC1":
        raise robust.error("kind", "Clustered errors are of the kind HC1 only.", "Remove this.")


ROBUST = Signature(
    name="robust",
    example="robust(HC3)",
    help="Standard errors and tests that allow for unequal variances, or for clusters of rows.",
    options=(
        Option(
            "kind", one_of("robust has no kind", leverage.ROBUST), ", ".join(leverage.ROBUST) + ".", "HC3"
        ),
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
