"""test, order, anova and lack_of_fit: the directives that make F tests."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from regsel_formula.design.hierarchy import degree
from regsel_formula.directives.analysis import ResultTable, as_columns
from regsel_formula.directives.study import Procedure, Selection, Study
from regsel_formula.inference.anova import TYPES, anova
from regsel_formula.inference.hypotheses import TEST_COLUMNS, require_residual_df, test, test_terms
from regsel_formula.inference.lack_of_fit import NOT_ROBUST, lack_of_fit
from regsel_formula.language.equations import looks_like_coefficient, read_hypothesis
from regsel_formula.language.options import Directive, Option, share, whole
from regsel_formula.language.variables import read_row_value


def _tests(title: str, rows: Sequence[dict[str, Any]], notes: Sequence[str] = ()) -> list[ResultTable]:
    return [ResultTable("tests", title, as_columns(rows, TEST_COLUMNS), notes)]


def _kind_of_test(study: Study) -> str:
    return f"{study.fitter.robust} Wald test" if study.fitter.robust else "partial F test"


def _test(study: Study, directive: Directive) -> list[ResultTable]:
    kind = _kind_of_test(study)
    return _tests(kind[0].upper() + kind[1:], [test(study.fit.estimate, directive.items)])


def _order(study: Study, order: Directive) -> Selection:
    encoder, fit, alpha = study.design.encoder, study.fit, order["alpha"]
    degrees = {term: degree(encoder.layout.terms[term], encoder.variables) for term in fit.terms}
    rows = []
    while (top := max((degrees[term] for term in fit.terms), default=0)) > 1:
        require_residual_df(fit.estimate, "order")
        rows.append(test_terms(fit.estimate, [i for i, term in enumerate(fit.terms) if degrees[term] == top]))
        if rows[-1]["p_value"] <= alpha:
            break
        fit = study.fitter.fit([term for term in fit.terms if degrees[term] < top])
    title = f"Order: degree {max(top, 1)}, by {_kind_of_test(study)}s at {alpha:g}"
    notes = [] if rows else ["No term has a degree above 1, so there was nothing to test."]
    return Selection(fit, lambda: _tests(title, rows, notes))


def _anova(study: Study, directive: Directive) -> list[ResultTable]:
    type, estimate = directive["type"], study.fit.estimate
    title = f"Analysis of variance, type {type} ({TYPES[type]})"
    title += f", with {_kind_of_test(study)}s" * bool(study.fitter.robust)
    aliased = (
        "With an empty cell or aliased columns, a term may add nothing to all the others. Type 2 asks less."
    )
    notes = [aliased] if type == 3 and estimate.aliased else []
    return [ResultTable("anova", title, anova(estimate, type), notes, facts={"type": type})]


def _lack_of_fit(study: Study, directive: Directive) -> list[ResultTable]:
    residuals = study.fit.residuals
    row = lack_of_fit(
        replace(residuals, streamed=study.design.frame) if directive.items else residuals, directive.items
    )
    notes = [NOT_ROBUST] * bool(study.fitter.robust)
    return _tests("Lack of fit, against pure error", [row], notes)


TEST = Procedure(
    name="test",
    example="test(x1^2, x1:x2)",
    help="The F test that these terms are all zero, given the rest; "
    "or of linear hypotheses on the coefficients, as in test(x1 == x2, x3 == 0.5).",
    items=read_hypothesis,
    keyword_items=True,
    mentions=lambda test: [n for n in test.items if not n.is_chain("==") and not looks_like_coefficient(n)],
    describe=_test,
)
ORDER = Procedure(
    name="order",
    example="order(alpha=0.05)",
    help="Test the terms of the highest degree together; unless they are significant, drop them and go down.",
    options=(Option("alpha", share, "The level of each test.", 0.05),),
    positional=1,
    choose=_order,
)
ANOVA = Procedure(
    name="anova",
    example="anova(type=2)",
    help="The analysis of variance of the current model.",
    options=(Option("type", whole(1, 3), "1 sequential, 2 marginal or 3 partial sums of squares.", 1),),
    positional=1,
    describe=_anova,
)
LACK_OF_FIT = Procedure(
    name="lack_of_fit",
    example="lack_of_fit()",
    help="The pure-error F test. Replicates agree on all the formula's variables; "
    "or, as in lack_of_fit(x, z), on these and the model's own.",
    items=read_row_value,
    optional_items=True,
    describe=_lack_of_fit,
)
