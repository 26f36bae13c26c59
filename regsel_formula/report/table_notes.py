"""The notes under a paper's table: what a reader must know of each model, and of the tests between them."""

import math
from collections.abc import Iterator

from regsel_formula.design.summaries import NumericSummary
from regsel_formula.errors import counted, listed
from regsel_formula.models.estimate import Estimate
from regsel_formula.quoting import quote_name, without_backticks
from regsel_formula.report.comparison import ComparedModel, SideBySide
from regsel_formula.tables.model import level_text


def of_models(compared: SideBySide, allow_for_search: bool) -> Iterator[str]:
    """Models that have a remark in common share its sentence."""
    remarks: dict[str, list[str]] = {}
    for name, model in compared.models.items():
        for remark in [*_meaning(model), *_uncertainty(model, allow_for_search)]:
            remarks.setdefault(remark, []).append(name)
    for remark, names in remarks.items():
        is_of_all = len(names) == len(compared.models)
        yield (
            f"{remark[0].upper()}{remark[1:]}." if is_of_all else f"In {listed(names, len(names))}, {remark}."
        )
    if unalike := _learned_differently([model.estimate for model in compared.models.values()]):
        yield f"Each model has its own knots or scales for {listed(unalike, 20)}, whose rows thus do not compare."
    if compared.skipped:
        yield f"Left out, as they could not be fitted: {listed(compared.skipped, 20)}."


def of_statistics(compared: SideBySide) -> Iterator[str]:
    shown = [compared.models[name] for values in compared.comparable("AIC") for name in values]
    if any(model.estimate.family.is_normal for model in shown):
        yield "For least squares, AIC is n ln(SSE/n) + 2p, and AICc and BIC leave out the same constant."


def of_tests(compared: SideBySide) -> Iterator[str]:
    for name, (other, test) in compared.tests.items():
        if math.isnan(test.F):
            yield f"No test of {name} against {other} can be made: rows or clusters are too few, or the fit is exact."
        elif compared.models[name].has_chosen or compared.models[other].has_chosen:
            yield f"The test of {name} against {other} does not allow for the search."
    for small, large, columns in compared.parted_by_gaps:
        condition = " and ".join(f"{name} == {name}" for name in map(quote_name, columns))
        yield (
            f"No test of {large} against {small} can be made, as gaps in {listed(columns)} leave it fewer rows. "
            f"To fit both to the same rows, give {small} the directive where({condition})."
        )


def _meaning(model: ComparedModel) -> Iterator[str]:
    """Clauses on what the coefficients are of."""
    estimate, encoder = model.estimate, model.estimate.encoder
    if classes := encoder.coding.classes:
        yield f"the event is {without_backticks(encoder.response.name)} = {level_text(classes[1])}"
    references = {
        f"{name} = {level}": None for own in estimate.layout.references for name, level in own.items()
    }
    if references:
        yield f"the reference {'levels are' if len(references) > 1 else 'level is'} {listed(references, 20)}"
    centers = [
        f"{name} centered at {encoder.centers[name]:.6g}"
        for name in estimate.layout.variables
        if isinstance(summary := encoder.summaries.get(name), NumericSummary)
        and abs(encoder.centers.get(name, 0)) > 1e-12 * summary.sd
    ]
    if centers:
        yield f"the coefficients are of {listed(centers, 20)}"
    if model.conditions:
        several = len(model.conditions) > 1
        conditions = (f"({own})" if several and " or " in own else own for own in model.conditions)
        yield f"the rows are those where {without_backticks(' and '.join(conditions))}"
    if encoder.weight:
        yield f"rows are weighted by {without_backticks(encoder.weight.text)}"
    if estimate.aliased:
        yield "an aliased column is a combination of others, whose coefficients include its effect"
    if estimate.separation:
        yield "some rows are fitted perfectly, so a coefficient marked separated has no finite estimate"


def _uncertainty(model: ComparedModel, allow_for_search: bool) -> Iterator[str]:
    """Clauses on the errors, limits and tests."""
    covariance, cluster = model.estimate.covariance, model.estimate.encoder.cluster
    if covariance.robust and cluster:
        clusters = counted(int(covariance.df) + 1, "cluster")
        yield f"errors and tests are clustered by {without_backticks(cluster.name)} ({clusters})"
    elif covariance.robust:
        yield f"errors and tests are robust ({covariance.robust})"
    if covariance.gives == "nothing":
        yield "the coefficients are shrunken, and so have no errors or tests"
    elif covariance.gives == "errors":
        yield "models are averaged, and the errors allow for how they disagree"
    elif allow_for_search and model.selective:
        allow = "allow" if model.selective().facts["method"] != "none" else "cannot be made to allow"
        yield f"a search chose the terms, and limits and p-values {allow} for it"
    elif model.has_chosen:
        yield "a search chose the terms, which these numbers do not allow for"
    if model.validation:
        scheme = model.validation.get("scheme", "held-out rows")
        yield f"validation used {scheme.replace('holding out', 'the rows with')}"
        if "mspr_response" in model.validation:
            yield f"the validated RMSE is of {without_backticks(model.estimate.encoder.inverse.name)} itself"


def _learned_differently(estimates: list[Estimate]) -> list[str]:
    """The calls among the terms, such as ns() and scale(), that do not have the same numbers in every model."""
    first: dict[str, object] = {}
    pairs = (
        (call, numbers)
        for own in estimates
        for call, numbers in own.encoder.learned.items()
        if any(call in name for name in own.layout.variables)
    )
    return list({call: None for call, numbers in pairs if first.setdefault(call, numbers) != numbers})
