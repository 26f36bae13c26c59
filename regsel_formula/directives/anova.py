"""anova: sequential, marginal or partial sums of squares."""

import numpy as np

from regsel_formula.design.hierarchy import lower_terms
from regsel_formula.design.model import Model
from regsel_formula.design.recoding import sum_to_zero
from regsel_formula.directives.analysis import Columns, Finding
from regsel_formula.directives.study import Action, Study
from regsel_formula.language.options import Directive, Option, whole
from regsel_formula.language.syntax import backticked
from regsel_formula.linalg.arrays import concatenate
from regsel_formula.linalg.ftest import FTest

KINDS = {1: "sequential", 2: "marginal", 3: "partial"}


def anova(model: Model, kind: int) -> Columns:
    fit, tests = model.fit, _sequential(model) if kind == 1 else _adjusted(model, kind)
    names = [backticked(t.name) if t.name == "Residuals" else t.name for t in model.blueprint.layout.terms]
    return {
        "term": [*names, "Residuals"],
        "df": [*(test.df for test in tests), fit.df_resid],
        "SS": [*(test.SS for test in tests), fit.sse],
        "MS": [*(test.SS / test.df if test.df else np.nan for test in tests), fit.mse],
        "F": [*(test.F for test in tests), np.nan],
        "p_value": [*(test.p_value for test in tests), np.nan],
    }


def _sequential(model: Model) -> list[FTest]:
    fit = model.fit
    squares = np.zeros(len(fit.kept))
    squares[fit.kept] = fit.effects**2
    return [fit.f_test(float(squares[block].sum()), int(fit.kept[block].sum())) for block in model.blocks]


def _adjusted(model: Model, kind: int) -> list[FTest]:
    """In sum-to-zero coding, so that no row depends on a reference level."""
    layout, fit, blocks = model.blueprint.layout, model.reported, model.blocks
    if any(run.dummies for run in layout.runs):
        fit = fit.recoded(sum_to_zero(model.padded(fit.r), layout)[:, layout.first :])
    left_out = [[block] for block in blocks]
    if kind == 2:
        for term, contained in enumerate(lower_terms(layout.terms, model.blueprint.variables)):
            for lower in contained:
                left_out[lower].append(blocks[term])
    return [fit.extra(out[0], fit.others(concatenate(out))) for out in left_out]


def _describe(study: Study, directive: Directive) -> list[Finding]:
    kind = directive["type"]
    title = f"Analysis of variance, type {kind} ({KINDS[kind]}{', classical' if study.robust else ''})"
    aliased = (
        "With an empty cell or aliased columns, a term may add nothing to all the others. Type 2 asks less."
    )
    notes = [aliased] if kind == 3 and not study.model.fit.kept.all() else []
    return [Finding("anova", title, anova(study.model, kind), notes, facts={"type": kind})]


ANOVA = Action(
    name="anova",
    example="anova(type=2)",
    help="The analysis of variance of the current model.",
    options=(Option("type", whole(1, 3), "1 sequential, 2 marginal or 3 partial sums of squares.", 1),),
    positional=1,
    describe=_describe,
)
