"""From the last Study to an Analysis: the final formula, the criteria, and what the user should know."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from unicodedata import normalize

import numpy as np

from regsel_formula.design.design import Design
from regsel_formula.design.encoder import Encoder
from regsel_formula.design.levels import NO_RULES, merging_key
from regsel_formula.design.summaries import FactorSummary, NumericSummary
from regsel_formula.directives import form_notes
from regsel_formula.directives.analysis import Analysis, ResultTable
from regsel_formula.directives.family import write_family
from regsel_formula.directives.selective import selective_table
from regsel_formula.directives.study import Study
from regsel_formula.errors import DataError, counted, listed
from regsel_formula.language.terms import write_terms
from regsel_formula.linalg.arrays import positions
from regsel_formula.models.criteria import CRITERIA
from regsel_formula.models.estimate import Estimate
from regsel_formula.models.family import LARGEST_THETA
from regsel_formula.models.fitter import Fit
from regsel_formula.models.shrinkage.estimate import ShrunkenEstimate

_FEW_CLUSTERS = 30
_SHRUNKEN = {
    "errors": "An absent term counts as 0, and se allows for how the models disagree. The limits are approximate, and "
    "there are no p-values: see each term's summed weight.",
    "nothing": "Shrunken coefficients are biased by design, so they have no standard errors, p-values or limits.",
}


def conclude(study: Study, tables: Sequence[ResultTable] = (), n_groups: int = 0) -> Analysis:
    """A small group has its own copy of the rows, so whatever can wait is computed only if it is read."""
    design, fit, estimate = study.design, study.fit, study.fit.estimate
    to_gain = list(_rows_to_gain(study))  # from the table itself, so it cannot wait
    analysis = Analysis(
        source=study.source,
        formula=lambda: _write_formula(estimate.with_zeros, design),
        candidates=[term.name for term in design.encoder.layout.terms],
        counts=design.schema.counts,
        conditions=design.frame.formula.conditions,
        estimate=estimate,
        criteria=lambda: criteria_of(fit, estimate.family.criteria),
        tables=tables,
        design_notes=lambda: [
            *_left_out(design),
            *_uncentered(design),
            *_row_counters(design),
            *form_notes.design_notes(design),
        ],
        notes=lambda: [*form_notes.model_notes(estimate), *_notes(study), *to_gain],
        warnings=[
            *_gap_warnings(design),
            *_level_warnings(design),
            *_aliasing_warnings(estimate),
            *_fit_warnings(study.fit),
        ],
        residuals=lambda: fit.residuals,
        full=study.fitter.full_beside(study.fit),
        likelihood=study.fit.likelihood,
        signature=lambda: fit.residuals.shared_signature,
        selective=selective_table(study, max(n_groups, 1))
        if study.selections and not study.fit.is_shrunken
        else None,
    )
    return analysis if n_groups and design.frame.only_batch is not None else analysis.settle()


def criteria_of(fit: Fit, names: Sequence[str]) -> dict[str, float]:
    """These, after n and p."""
    estimate, family, context = fit.estimate, fit.estimate.family, fit.fitter.context
    deviance = fit.likelihood.deviance if fit.likelihood else estimate.deviance
    with np.errstate(all="ignore"):
        own = {
            "deviance": estimate.deviance,
            "null_deviance": estimate.null_deviance,
            "loglik": float(context.log_likelihood(np.asarray(deviance), estimate.n)),
            "theta": family.theta if family.theta < LARGEST_THETA else math.inf,
            "dispersion": estimate.covariance.dispersion,
        }
    for name in (name for name in names if name not in own):
        error = fit.residuals.press if CRITERIA[name].error_kind == "press" else deviance
        own[name] = float(CRITERIA[name].value(context, error, estimate.rank, len(fit.terms)))
    if fit.is_shrunken:  # its degrees of freedom are not its count of coefficients
        own |= dict.fromkeys(own.keys() - {"SSE", "R2", "deviance", "null_deviance", "theta"}, math.nan)
    return {"n": estimate.n, "p": estimate.rank} | {name: own[name] for name in names}


def _write_formula(estimate: Estimate, design: Design) -> str:
    encoder, layout = estimate.encoder, estimate.layout
    summands = write_terms(layout.terms, encoder.variables) + [f"offset({o.text})" for o in encoder.offsets]
    right = " + ".join(summands if layout.intercept else ["0", *summands]) or "1"
    parts = [f"{encoder.response_text} ~ {right}"]
    classes = design.schema.classes  # two of them would be binomial unasked
    if not estimate.family.is_normal or (classes and len(classes.counts) == 2):
        parts.append(write_family(estimate.family, encoder))
    if centers := list(_center_arguments(encoder, design)):
        parts.append(f"center({', '.join(centers)})")
    if encoder.level_rules != NO_RULES:
        parts.append(encoder.level_rules.text)
    if encoder.weight:
        parts.append(f"weights({encoder.weight.text})")
    parts += [f"where({condition.text})" for condition in design.frame.formula.conditions]
    if robust := estimate.covariance.robust:
        parts.append(f"robust({f'cluster={encoder.cluster.text}' if encoder.cluster else robust})")
    return " | ".join([*parts, estimate.directive] if isinstance(estimate, ShrunkenEstimate) else parts)


def _center_arguments(encoder: Encoder, design: Design) -> Iterator[str]:
    """Whatever the final terms' automatic centering would not do by itself."""
    automatic = {name for name, lacking in encoder.layout.powered.items() if lacking is None}
    for name in (name for name in encoder.layout.variables if name in automatic or name in encoder.centers):
        summary, center = design.schema.summaries[name], encoder.centers.get(name, 0)
        text = encoder.variables[name].text
        if not isinstance(summary, NumericSummary) or center != summary.mean:
            yield f"{text}={center!r}".removesuffix(".0")
        elif name not in automatic:
            yield text


def _left_out(design: Design) -> Iterator[str]:
    formula = design.frame.formula
    if others := [
        f"{c}, for {role}" for c, role in formula.left_out.items() if formula.response.columns != [c]
    ]:
        yield f'"." leaves out {"; ".join(others)}.'


def _uncentered(design: Design) -> Iterator[str]:
    encoder = design.encoder
    for name, lower in encoder.layout.powered.items():
        if lower is not None and name not in encoder.centers and name not in design.frame.formula.centers:
            yield f"{name} is not centered: without {lower.name or 'an intercept'}, a model can depend on the center."


def _notes(study: Study) -> Iterator[str]:
    estimate, robust = study.fit.estimate, study.fitter.robust
    family = estimate.family
    if family.is_normal and study.design.schema.is_binary and not estimate.is_exact:
        yield (
            "The response is 0 or 1, so this is a linear probability model, whose predictions can pass 0 and 1. "
            "For a logistic one, add family(binomial)."
        )
    if family.has_theta and family.theta == LARGEST_THETA:
        yield "The counts vary no more than family(poisson) allows, so theta is infinite and this is that model."
    if study.fit.is_shrunken:
        yield _SHRUNKEN[estimate.covariance.gives]
        return
    if not estimate.covariance.df and estimate.df_resid:
        yield "These rows are all of one cluster, so they give no standard errors."
    elif not estimate.covariance.df:
        yield "There are as many coefficients as rows, so the fit is exact and has no standard errors."
    elif estimate.is_exact and family.has_dispersion:
        yield "The fit is exact to rounding, so its standard errors and p-values mean nothing."
    if (cluster := estimate.encoder.cluster) and estimate.covariance.df:
        count = estimate.covariance.df + 1
        yield (
            f"Standard errors and tests are {robust}, for the {count:,} clusters of {cluster.name}."
            + " With so few, they tend to be too small." * (count < _FEW_CLUSTERS)
            + " There are no more clusters than coefficients, so distrust those of terms that are constant in each."
            * (count <= estimate.rank)
            + " Criteria still take the rows as independent." * bool(study.selections)
        )
    elif robust and not cluster:
        yield f"Standard errors and tests are {robust}."
    if family.is_normal and study.fit.residuals.press == math.inf and estimate.df_resid:
        robustly = " Under robust, the MSE stands in for its variance." if robust and not cluster else ""
        yield f"PRESS is infinite because a row has leverage 1, as the only row of a level does.{robustly}"
    if study.selections:
        minimized = {own["criterion"] for own in study.selections if own.name == "select"} & {
            "CV",
            "PRESS",
        }
        if minimized:
            yield (
                f"The search made {listed(sorted(minimized))} as small as it could, so that understates the error on "
                "new rows. validate() repeats the search in each fold, and gives an honest one."
            )


def _rows_to_gain(study: Study) -> Iterator[str]:
    design, layout, n = study.design, study.fit.estimate.layout, study.design.schema.n
    formula, missing_in = design.frame.formula, design.schema.counts.missing_in
    if not (study.selections and missing_in):
        return
    smaller = replace(formula, variables={name: formula.variables[name] for name in layout.variables})
    with contextlib.suppress(DataError):  # a row that comes back may have a fault of its own
        if (rejected := [name for name in missing_in if name not in smaller.needed]) and (
            usable := design.frame.count_usable(smaller)
        ) > n:
            yield (
                f"The chosen formula could use {usable:,} rows, not only these {n:,}: the others have gaps only in "
                f"rejected candidates ({listed(rejected, 5)}). To use them, fit that formula by itself."
            )


def _fit_warnings(fit: Fit) -> Iterator[str]:
    estimate, family = fit.estimate, fit.estimate.family
    if estimate.separation:
        names = listed(estimate.layout.names[column] for column in positions(estimate.is_unbounded))
        cure = (
            "For finite ones, use family(binomial, firth=true)."
            if family.is_binomial
            else "Those rows are all 0: merge their level with another, or leave them out."
        )
        robustly = ", and such terms get likelihood-ratio tests even under robust" * bool(fit.fitter.robust)
        yield (
            f"Separation: {counted(estimate.separation.n_rows, 'row')} can be fitted perfectly, so {names} "
            "can only run away, and no Wald test or limits are given. "
            f"The deviance is that of the limit{robustly}. {cure}"
        )
    if fit.likelihood and not fit.fitter.robust and (ratio := fit.likelihood.overdispersion()):
        other = f"family(quasi{family.name})" + " or family(negbin)" * (not family.is_binomial)
        yield (
            f"The counts are overdispersed: they vary {ratio:.3g} times as much as family({family.name}) allows, "
            f"so these standard errors and p-values are too small. Use {other}."
        )


def _row_counters(design: Design) -> Iterator[str]:
    for name, summary in design.schema.summaries.items():
        if (
            name in design.frame.formula.expansion.from_dot
            and isinstance(summary, NumericSummary)
            and summary.counts_rows
        ):
            yield f"{name} only numbers the rows. Unless it stands for time, subtract it."


def _gap_warnings(design: Design) -> Iterator[str]:
    counts, cluster = design.schema.counts, design.encoder.cluster
    if counts.missing > max(50, (counts.read - counts.by_where) / 4) and (
        cure := counts.cure_for_gaps(
            [*design.encoder.response.columns, *(cluster.columns if cluster else ())]
        )
    ):
        yield f"Missing values cost {counts.missing:,} rows, and only {design.schema.n:,} are used. {cure}"


def _level_warnings(design: Design) -> Iterator[str]:
    encoder = design.encoder
    if constant := [
        f'{name} ("{levels[0]}")' for name, levels in encoder.layout.levels.items() if len(levels) == 1
    ]:
        yield f"In the rows used there is only one level of {listed(constant)}. Such a factor tells no rows apart."
    for name, levels in encoder.layout.levels.items():
        unmerged = design.schema.arguments.get(merging_key(name))
        if twins := _twins(unmerged.texts if isinstance(unmerged, FactorSummary) else levels):
            yield (
                f"{name} has levels that differ only in case, spacing or punctuation: {listed(twins, 4)}. "
                "They count as different levels; if they are one level, spell them alike."
            )


def _twins(levels: Sequence[str]) -> list[str]:
    whole = "".join(levels)
    is_plain = whole.isascii() and whole.isprintable() and " " not in whole and "." not in whole
    if is_plain and whole in (whole.lower(), whole.upper()):  # as many thousands of identifiers are
        return []
    keys = [normalize("NFKC", level).strip().rstrip(".").casefold() for level in levels]
    alike = defaultdict(list)
    for key, level in zip(keys, levels, strict=True) if len(set(keys)) < len(keys) else ():
        alike[key].append(f'"{level}"')
    return [" and ".join(spellings) for spellings in alike.values() if len(spellings) > 1]


def _aliasing_warnings(estimate: Estimate) -> Iterator[str]:
    if (aliased := estimate.aliased) and estimate.is_shrunken:
        yield f"The rows do not determine {listed(aliased)}, as where a cell is empty. Only predictions mean anything."
    elif aliased:
        names, is_spoilt = estimate.layout.names, estimate.solution.kept & ~estimate.is_estimable
        spoilt = sorted(
            (names[column] for column in positions(is_spoilt)), key=lambda name: name == "Intercept"
        )
        cause = f"arlier columns already span {listed(aliased)}, so the coefficient"
        cause += "s are" if len(aliased) > 1 else " is"
        cause += " NaN. Look for a constant or redundant variable, or an empty cell."
        yield (
            f"{listed(spoilt)} cannot be estimated, so no test or limits are given: e{cause}"
            if spoilt
            else f"E{cause}"
        )
