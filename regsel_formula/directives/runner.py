"""The table of directives, and running a formula from its text to its Analysis."""

from dataclasses import replace
from functools import lru_cache, partial

from regsel_formula.design.absent_levels import absent_level_warnings
from regsel_formula.design.design import FEWER_COLUMNS, check_markers, check_memory, learn_design
from regsel_formula.design.formula import resolve
from regsel_formula.design.model_frame import ModelFrame
from regsel_formula.directives import (
    average,
    by,
    diagnostics,
    effects,
    lasso,
    optimum,
    select,
    stability,
    tests,
    validate,
)
from regsel_formula.directives.analysis import Analysis, GroupedAnalysis, ResultTable
from regsel_formula.directives.conclusion import conclude
from regsel_formula.directives.family import (
    FAMILY,
    check_directives,
    declared_family,
    family_of,
    response_coding,
)
from regsel_formula.directives.form_notes import boxcox_tables
from regsel_formula.directives.robust import ROBUST, check_beside, robust_kind
from regsel_formula.directives.study import Procedure, Study
from regsel_formula.errors import AllLeftOut, DataError, FormulaError, ModelError, TooFewRows
from regsel_formula.language.options import Directive, Signature
from regsel_formula.language.plan import DATA_DIRECTIVES, Plan, read_plan
from regsel_formula.language.syntax import spell
from regsel_formula.linalg.threads import threads_for
from regsel_formula.models.fitter import Fit
from regsel_formula.models.shrinkage.estimate import REFUSALS, refusal
from regsel_formula.search.lockstep import Job, alone
from regsel_formula.tables.model import Table

DIRECTIVES: dict[str, Signature] = {
    signature.name: signature
    for signature in [
        *DATA_DIRECTIVES,
        FAMILY,
        ROBUST,
        by.BY,
        tests.ORDER,
        select.SELECT,
        average.AVERAGE,
        lasso.LASSO,
        tests.TEST,
        tests.ANOVA,
        tests.LACK_OF_FIT,
        effects.MEANS,
        effects.SLOPES,
        effects.DIFFERENCES,
        optimum.OPTIMUM,
        diagnostics.VIF,
        diagnostics.INFLUENCE,
        diagnostics.BREUSCH_PAGAN,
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
    plan, last_choice = read_plan(text, DIRECTIVES), None
    for directive in plan.directives:
        if isinstance(procedure := directive.signature, Procedure):
            if procedure.needs_selection and not last_choice:
                cure = "Put select(...), order(), average() or lasso() before it."
                raise directive.error(None, f"Nothing to the left of {directive.name} chooses terms.", cure)
            if procedure.needs_plain_fit and last_choice and last_choice in REFUSALS:
                raise directive.error(None, *refusal(last_choice, f"{directive.name}()"))
            last_choice = directive.name if procedure.choose else last_choice
    check_beside(plan, last_choice)
    if family := declared_family(plan):
        check_directives(plan, family)
    return plan


def run(plan: Plan, table: Table) -> Analysis | GroupedAnalysis:
    formula = resolve(plan, response_coding(plan), table.header)
    scan = table.scan(formula.request)
    if formula.markers:
        check_markers(ModelFrame.of(scan, formula))
    try:
        if grouping := plan.named("by"):
            grouped = by.run_by(plan.text, scan, formula, grouping[0]["column"], partial(_analyze, plan))
            warnings = [*absent_level_warnings(scan, formula), *grouped.comparison.warnings]
            return replace(grouped, comparison=replace(grouped.comparison, warnings=warnings))
        analysis = alone(_analyze(plan, ModelFrame.of(scan, formula)))[0]
        return replace(analysis, warnings=[*absent_level_warnings(scan, formula), *analysis.warnings])
    except AllLeftOut as error:
        raise AllLeftOut(" ".join([str(error), *absent_level_warnings(scan, formula)])) from None
    except MemoryError:
        raise DataError(f"This analysis needs more memory than there is. {FEWER_COLUMNS}") from None


def _analyze(plan: Plan, frame: ModelFrame, n_groups: int = 0) -> Job[tuple[Analysis, Fit]]:
    design = learn_design(frame, is_part=n_groups > 0)
    check_memory(design)
    family = family_of(plan, design.encoder.coding)
    with threads_for(design.schema.n, design.encoder.layout.width):
        study = Study.start(plan.text, family.fitter(design, family, robust_kind(plan)), not n_groups)
        if design.encoder.cluster and len(design.clusters) < 2:
            raise TooFewRows(
                "The rows used are all of one cluster, so they give no clustered errors. Name a finer one."
            )
        tables = list(boxcox_tables(design))
        for directive in plan.directives:
            if not isinstance(procedure := directive.signature, Procedure):
                continue
            if procedure.describe:
                tables += _described(study, procedure, directive)
            else:
                study, selection = yield from study.choose(directive)
                tables = [table.changed(early=True) for table in [*tables, *selection.tables()]]
        return conclude(study, tables, n_groups), study.fit


def _described(study: Study, procedure: Procedure, directive: Directive) -> list[ResultTable]:
    assert procedure.describe
    if procedure.repeats and study.is_interrupted:
        why = "It would repeat the search that Ctrl-C stopped. Give that search a time_limit=."
    else:
        try:
            return list(procedure.describe(study, directive))
        except ModelError as error:
            if procedure.is_essential:
                raise
            why = error.cause
    return [ResultTable("omitted", "", {}, warnings=[f"{spell(directive.node)} has no table. {why}"])]
