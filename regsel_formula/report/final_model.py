"""The sections of a summary that are about the final model: its coefficients, and how well it fits."""

import math
from collections.abc import Iterator

import numpy as np

from regsel_formula.directives.analysis import Analysis, Columns
from regsel_formula.errors import counted, listed
from regsel_formula.inference.diagnostics import main_effect_inflation
from regsel_formula.language.syntax import spell
from regsel_formula.models.estimate import Estimate
from regsel_formula.models.shrinkage.estimate import ShrunkenEstimate
from regsel_formula.report.cells import p_clause, show
from regsel_formula.report.sections import Section

_MOST_TERMS_IN_TITLE = 20
# Of a term with more coefficients than this, and then of such a model, only the first few are printed.
_MOST_OF_A_TERM, _FIRST_OF_A_TERM, _MOST_OF_A_MODEL, _FIRST_OF_A_MODEL = 30, 5, 300, 100
_SEVERE_INFLATION = 10


def model_sections(analysis: Analysis) -> Iterator[Section]:
    estimate, layout = analysis.estimate, analysis.estimate.layout
    hidden, cut = _hidden(estimate)
    columns, selective = list(estimate.coef_table.items()), analysis.selective and analysis.selective()
    notes = [*cut, *(selective.notes if selective else ())]
    if selective and selective.facts["method"] != "none":
        columns.insert(
            list(estimate.coef_table).index("p_value") + 1, ("p_search", selective.columns["p_value"])
        )
    if left_out := len(estimate.with_zeros.layout.terms) - len(layout.terms):
        notes.append(f"Left out, with coefficients of 0: {counted(left_out, 'other term')}.")
    if (percents := estimate.percents) is not None and layout.terms:
        call = estimate.encoder.response.node
        columns.append(("percent", percents))
        notes.append(
            f"Percent is the change in {spell(call.parts[0])}{' + 1' * (call.word == 'log1p')} for one unit more of a "
            "column, or where that is a logarithm, for 1% more. Curves and contrasts have none."
        )

    def section(kind: str, title: str, table: Columns, notes: list[str]) -> Section:
        rows = [row for row, name in enumerate(table[""]) if name not in hidden]
        printed = show({name: np.asarray(own, None if name else object)[rows] for name, own in table.items()})
        return Section(
            kind, title, (), [own for own in printed if not estimate.is_shrunken or any(own.cells)], notes
        )

    yield section("model", _title(analysis), {"": layout.names, **dict(columns)}, notes)
    if any(estimate.encoder.centers.get(name) for name in layout.variables):
        yield section(
            "raw", "The same model in the data's own units, without centers", estimate.raw_table, []
        )
    if estimate.family.ratio and layout.terms:
        title = f"{estimate.family.ratio.capitalize()} ratios" + " (to 1, as there is no intercept)" * (
            not layout.intercept
        )
        title += ", with 95% limits" * (estimate.covariance.gives != "nothing")
        yield section("ratios", title, {"": layout.names[layout.intercept :], **estimate.ratios}, [])
    notes = [*_fit_lines(analysis), *_collinearity(estimate), *analysis.notes]
    yield Section("criteria", table=show(_criteria(analysis)), notes=notes, warnings=analysis.warnings)


def _title(analysis: Analysis) -> str:
    if not isinstance(estimate := analysis.estimate, ShrunkenEstimate):
        return f"{'Chosen model' if analysis.has_chosen else 'Model'}: {analysis.formula}"
    # Its formula has all the candidates, which may be thousands.
    formula = analysis.formula
    if len(estimate.among.terms) > _MOST_TERMS_IN_TITLE:
        formula = f"{estimate.encoder.response_text} ~ ... | {estimate.directive}"
    return f"{'Shrunken' if estimate.kind == 'lasso' else 'Averaged'} model: {formula}"


def _hidden(estimate: Estimate) -> tuple[set[str], list[str]]:
    """The coefficients that are too many to print, and a note that says so."""
    layout, hidden, parts = estimate.layout, set[str](), []
    for term, columns in zip(layout.terms, layout.coef_columns, strict=True):
        if len(columns) > _MOST_OF_A_TERM:
            hidden.update(layout.names[column] for column in columns[_FIRST_OF_A_TERM:])
            parts.append(f"{len(columns) - _FIRST_OF_A_TERM:,} more coefficients of {term.name}")
    if len(shown := [name for name in layout.names if name not in hidden]) > _MOST_OF_A_MODEL:
        hidden.update(shown[_FIRST_OF_A_MODEL:])
        parts = [f"{len(hidden):,} more coefficients"]
    where = "coef" if estimate.covariance.gives == "nothing" else "coef_table"
    return hidden, [f"Not shown: {listed(parts, 5)}. They are in {where}, and in a saved model."] * bool(
        hidden
    )


def _criteria(analysis: Analysis) -> Columns:
    estimate = analysis.estimate
    has_blanks = estimate.family.is_quasi or estimate.is_shrunken
    return {
        name: [value]
        for name, value in analysis.criteria.items()
        # Without a search, Cp is just p.
        if not (math.isnan(value) and has_blanks) and (name != "Cp" or analysis.has_chosen)
    }


def _fit_lines(analysis: Analysis) -> Iterator[str]:
    estimate, selective = analysis.estimate, analysis.selective and analysis.selective()
    if estimate.is_shrunken or not estimate.df_resid:
        return
    if estimate.family.is_normal:
        weighted = ", for a row of weight 1" * bool(estimate.encoder.weight)
        sigma = estimate.covariance.dispersion**0.5
        yield f"Residual standard error: {sigma:.4g} on {estimate.df_resid:,} df{weighted}."
    if (test := analysis.overall) is None:
        return
    if test.df_resid < math.inf:
        statistic = (
            f"F = {test.F:{'.2f' if test.F < 1e9 else '.4g'}} on {test.df:,} and {test.df_resid:,.0f} df"
        )
    else:
        statistic = f"chi2 = {test.F * test.df:.2f} on {test.df:,} df"
    p_value = f", {p_clause('p', test.p_value)}" * (not analysis.has_chosen)
    if selective and not math.isnan(selective.facts["overall"]):
        p_value = f", {p_clause('p_search', selective.facts['overall'])}"
    yield f"All the terms together: {statistic}{p_value}."


def _collinearity(estimate: Estimate) -> Iterator[str]:
    inflation = main_effect_inflation(estimate)
    if severe := [name for name, value in inflation.items() if _SEVERE_INFLATION < value < math.inf]:
        worst = [
            f"{name} ({inflation[name]:,.0f})" for name in sorted(severe, key=lambda name: -inflation[name])
        ]
        among = " among the main effects" * (len(inflation) < len(estimate.layout.terms))
        yield (
            f"Severe collinearity{among}: the variance inflation factor is above {_SEVERE_INFLATION} for "
            f"{listed(worst, 6)}. The rows hardly tell their effects apart."
        )
