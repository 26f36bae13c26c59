"""optimum: its table."""

from regsel_formula.directives.analysis import ResultTable
from regsel_formula.directives.effects import AVERAGING
from regsel_formula.directives.study import Procedure, Study
from regsel_formula.errors import listed
from regsel_formula.inference.effects import MarginalEffects
from regsel_formula.inference.optimum import stationary_point
from regsel_formula.language.options import Directive
from regsel_formula.models.residuals import Residuals

_WHERE = {
    True: "inside the data",
    False: "OUTSIDE the data, so it is an extrapolation",
    None: "where a saved model cannot tell whether there were data",
}


def optimum_table(effects: MarginalEffects, residuals: Residuals | None) -> ResultTable:
    found = stationary_point(effects, residuals.sample if residuals else None)
    fit, lower, upper = (found.mean[name] for name in ("estimate", "lower", "upper"))
    dates = effects.estimate.encoder.dates
    notes = [
        f"The point lies {_WHERE[found.inside]}."
        + " A saddle is neither the highest nor the lowest." * (found.kind == "saddle"),
        f"The fitted {effects.estimate.subject(effects.scale)} "
        f"there is {fit:.5g}" + f", with 95% limits {lower:.5g} and {upper:.5g}" * (lower <= upper) + ".",
        f"The eigenvalues are {listed([f'{value:.4g}' for value in found.eigenvalues], 12)}.",
        *(f"{c} is {effects.summary(c).shown(at)} there." for c, at in found.point.items() if c in dates),  # type: ignore[union-attr]
        *found.notes,
    ]
    facts = {
        "kind": found.kind,
        "fit": fit,
        "lower": lower,
        "upper": upper,
        "eigenvalues": found.eigenvalues.tolist(),
    }
    columns = {"variable": list(found.point), "point": list(found.point.values())}
    return ResultTable(
        "optimum", f"Stationary point: a {found.kind}", columns, notes, facts=facts | {"inside": found.inside}
    )


def _describe(study: Study, optimum: Directive) -> list[ResultTable]:
    residuals = study.fit.residuals
    effects = MarginalEffects(study.fit.estimate, residuals.percentiles, optimum["weights"], optimum["scale"])
    return [optimum_table(effects, residuals)]


OPTIMUM = Procedure(
    name="optimum",
    example="optimum()",
    help="Where a second-order surface is level: a maximum, a minimum or a saddle, and the fitted value there.",
    options=AVERAGING,
    describe=_describe,
)
