"""The table of directives, and running a formula from its text to its Analysis."""

from dataclasses import replace
from functools import lru_cache

from regsel_formula.design.design import compress_rows, survey_and_learn
from regsel_formula.design.recipe import read_recipe
from regsel_formula.design.residuals import ROBUST
from regsel_formula.design.rows import Rows
from regsel_formula.directives import (
    anova,
    by,
    effects,
    lack_of_fit,
    order,
    select,
    stability,
    test,
    validate,
)
from regsel_formula.directives.analysis import Analysis, Finding, Grouped
from regsel_formula.directives.conclusion import conclude
from regsel_formula.directives.study import Action, Study
from regsel_formula.errors import FormulaError
from regsel_formula.language.options import Option, Signature, one_of
from regsel_formula.language.plan import DATA_DIRECTIVES, Plan, read_plan
from regsel_formula.linalg.threads import threads_for
from regsel_formula.tables.model import Table

_ROBUST = Signature(
    name="robust",
    example="robust(HC3)",
    help="Standard errors that allow for unequal variances. F tests stay classical.",
    options=(Option("kind", one_of("robust has no kind", ROBUST), ", ".join(ROBUST) + ".", "HC3"),),
    positional=1,
    repeatable=False,
)

DIRECTIVES: dict[str, Signature] = {
    signature.name: signature
    for signature in [
        *DATA_DIRECTIVES,
        _ROBUST,
        by.BY,
        order.ORDER,
        select.SELECT,
        test.TEST,
        anova.ANOVA,
        lack_of_fit.LACK_OF_FIT,
        effects.MEANS,
        effects.SLOPES,
        effects.DIFFERENCES,
        validate.VALIDATE,
        stability.STABILITY,
    ]
}


def parse(text: str) -> Plan:
    if not isinstance(text, str):
        raise FormulaError(
            f'A formula is text, not {type(text).__name__}. Write, say, rs.fit("y ~ x", data).'
        )
    return _parse(text)


@lru_cache(maxsize=16)  # simulations and grid searches fit one formula many times
def _parse(text: str) -> Plan:
    plan, has_chosen = read_plan(text, DIRECTIVES), False
    for directive in plan.directives:
        if isinstance(action := directive.signature, Action):
            if action.needs_choice and not has_chosen:
                cure = "Put select(...) or order() before it."
                raise directive.error(None, f"Nothing to the left of {directive.name} chooses terms.", cure)
            has_chosen |= action.choose is not None
    return plan


def run(plan: Plan, table: Table) -> Analysis | Grouped:
    recipe = read_recipe(plan, table.names)
    scan = table.scan(recipe.request)
    if grouping := plan.named("by"):
        return by.run_by(
            plan.text,
            scan,
            grouping[0]["column"],
            lambda part: _analyze(plan, Rows.of(part, recipe), strict=False),
        )
    return _analyze(plan, Rows.of(scan, recipe), strict=True)


def _analyze(plan: Plan, rows: Rows, strict: bool) -> Analysis:
    survey, blueprint = survey_and_learn(rows, strict)
    with threads_for(survey.n, blueprint.layout.width):
        return _apply(Study.start(plan, compress_rows(rows, survey, blueprint)))


def _apply(study: Study) -> Analysis:
    findings: list[Finding] = []
    for directive in study.plan.directives:
        if not isinstance(action := directive.signature, Action):
            continue
        if action.describe:
            findings += action.describe(study, directive)
        else:
            study, choice = study.choose(directive)
            findings = [replace(finding, early=True) for finding in [*findings, *choice.findings()]]
    return conclude(study, findings)
