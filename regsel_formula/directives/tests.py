"""test, order, anova and lack_of_fit: the directives that make F or likelihood-ratio tests."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from regsel_formula.design.hierarchy import degree
from regsel_formula.directives.analysis import ResultTable, as_columns
from regsel_formula.directives.study import Procedure, Selection, Study
from regsel_formula.inference.anova import TYPES, anova
from regsel_formula.inference.hypotheses import require_residual_df, test, test_terms
from regsel_formula.inference.lack_of_fit import NOT_ROBUST, lack_of_fit, only_least_squares
from regsel_formula.language.equations import looks_like_coefficient, read_hypothesis
from regsel_formula.language.options import Directive, Option, share, whole
from regsel_formula.language.variables import read_row_value
from regsel_formula.linalg.arrays import Floats
from regsel_formula.models.family import Family
from regsel_formula.models.fitter import Fit
from regsel_formula.models.ftest import test_columns
from regsel_formula.models.least_squares.scorer import LeastSquaresScorer
from regsel_formula.search.choice_sets.lines import ErrorsAlong, Lines, below


def _tests(
    study: Study, title: str, rows: Sequence[dict[str, Any]], notes: Sequence[str] = ()
) -> list[ResultTable]:
    return [
        ResultTable(
            "tests", title, as_columns(rows, ["hypothesis", *test_columns(study.fitter.family)]), notes
        )
    ]


def _test(study: Study, directive: Directive) -> list[ResultTable]:
    tester = study.fit.tester
    return _tests(study, tester.name[0].upper() + tester.name[1:], [test(tester, directive.items)])


def _order(study: Study, order: Directive) -> Selection:
    encoder, fit, alpha = study.design.encoder, study.fit, order["alpha"]
    degrees = {term: degree(encoder.layout.terms[term], encoder.variables) for term in fit.terms}
    rows = []
    while (top := max((degrees[term] for term in fit.terms), default=0)) > 1:
        require_residual_df(fit.estimate, "order")
        rows.append(test_terms(fit.tester, [i for i, term in enumerate(fit.terms) if degrees[term] == top]))
        fit.tester.require_clusters(rows[-1]["df"], rows[-1]["p_value"], f"degree {top}")
        if rows[-1]["p_value"] <= alpha:
            break
        fit = study.fitter.fit([term for term in fit.terms if degrees[term] < top])
    notes = [] if rows else ["No term has a degree above 1, so there was nothing to test."]
    return Selection(
        fit,
        lambda: _tests(
            study, f"Order: degree {max(top, 1)}, by {fit.tester.name}s at {alpha:g}", rows, notes
        ),
        find_holes=partial(_order_holes, fit, [top < 2 or degrees[term] < top for term in fit.terms], alpha),
    )


def _order_holes(fit: Fit, is_lower: list[bool], alpha: float, lines: Lines) -> list[Floats]:
    """Where the last test would fail. The lines lie within this model, so they change no test of a higher degree."""
    scorer, holes = fit.fitter.scorer(fit.terms, False, "deviance", None), []
    assert isinstance(scorer, LeastSquaresScorer)
    for line in range(len(lines)):
        rank, sse, _ = ErrorsAlong(scorer, "deviance", lines, line).quadratics(
            np.array([is_lower], dtype=bool)
        )
        df, df_resid = fit.rank - rank, fit.estimate.df_resid
        holes.append(
            below(sse, fit.estimate.deviance * (1 + df * special.fdtri(df, df_resid, 1 - alpha) / df_resid))
        )
    return holes


def _anova(study: Study, directive: Directive) -> list[ResultTable]:
    type, estimate, tester = directive["type"], study.fit.estimate, study.fit.tester
    title = (
        f"Analysis of {'variance' if estimate.family.is_normal else 'deviance'}, type {type} ({TYPES[type]})"
    )
    title += f", with {tester.name}s" * bool(study.fitter.robust or not estimate.family.is_normal)
    aliased = (
        "With an empty cell or aliased columns, a term may add nothing to all the others. Type 2 asks less."
    )
    notes = [aliased] if type == 3 and estimate.aliased else []
    return [ResultTable("anova", title, anova(tester, type), notes, facts={"type": type})]


def _lack_of_fit(study: Study, directive: Directive) -> list[ResultTable]:
    residuals = study.fit.residuals
    row = lack_of_fit(
        replace(residuals, streamed=study.design.frame) if directive.items else residuals, directive.items
    )
    pure, df = row["pure_error"], row["df_resid"]
    notes = [
        f"Pure error: SS {pure:.5g} on {df:,} df, so MS {pure / df:.5g}.",
        *[NOT_ROBUST] * bool(study.fitter.robust),
    ]
    return _tests(study, "Lack of fit, against pure error", [row], notes)


def _check_least_squares(directive: Directive, family: Family) -> None:
    if not family.is_normal:
        raise directive.error(None, *only_least_squares(family))


TEST = Procedure(
    name="test",
    example="test(x1^2, x1:x2)",
    help="The F or likelihood-ratio test that these terms are all zero, given the rest; "
    "or of linear hypotheses on the coefficients, as in test(x1 == x2, x3 == 0.5).",
    items=read_hypothesis,
    keyword_items=True,
    mentions=lambda test: [n for n in test.items if not n.is_chain("==") and not looks_like_coefficient(n)],
    describe=_test,
    needs_plain_fit=True,
)
ORDER = Procedure(
    name="order",
    example="order(alpha=0.05)",
    help="Test the terms of the highest degree together; unless they are significant, drop them and go down.",
    options=(Option("alpha", share, "The level of each test.", 0.05),),
    positional=1,
    choose=_order,
    needs_plain_fit=True,
)
ANOVA = Procedure(
    name="anova",
    example="anova(type=2)",
    help="The analysis of variance, or of deviance, of the current model.",
    options=(Option("type", whole(1, 3), "1 sequential, 2 marginal or 3 partial sums of squares.", 1),),
    positional=1,
    describe=_anova,
    needs_plain_fit=True,
)
LACK_OF_FIT = Procedure(
    name="lack_of_fit",
    example="lack_of_fit()",
    help="The pure-error F test. Replicates agree on all the formula's variables; "
    "or, as in lack_of_fit(x, z), on these and the model's own.",
    items=read_row_value,
    optional_items=True,
    describe=_lack_of_fit,
    needs_plain_fit=True,
    check_family=_check_least_squares,
)
