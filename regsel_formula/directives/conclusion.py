"""From the last Study to an Analysis: the final formula, the criteria, and what the user should know."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from unicodedata import normalize

from regsel_formula.design.blueprint import Blueprint, powered_variables
from regsel_formula.design.design import Design
from regsel_formula.design.hierarchy import missing_lower
from regsel_formula.design.model import Model
from regsel_formula.design.survey import Numbers
from regsel_formula.directives.analysis import Analysis, Finding
from regsel_formula.directives.study import Study
from regsel_formula.errors import listed
from regsel_formula.language.terms import write_terms
from regsel_formula.models.criteria import CRITERIA, REPORTED


def conclude(study: Study, findings: Sequence[Finding] = ()) -> Analysis:
    design, residuals = study.design, study.residuals
    model, recipe, context = residuals.model, design.rows.recipe, design.context
    fit = model.fit
    criteria: dict[str, float] = {"n": fit.n_rows, "p": fit.rank}
    for name in REPORTED:
        score = residuals.press if CRITERIA[name].source == "press" else fit.sse
        criteria[name] = float(CRITERIA[name].value(context, score, fit.rank, len(study.terms)))
    blueprint, triangle = design.blueprint, design.triangle  # not the design, which would keep the data alive
    return Analysis(
        source=study.plan.text,
        formula=write_formula(study),
        candidates=[term.name for term in blueprint.layout.terms],
        tally=design.survey.tally,
        weight=recipe.weight,
        conditions=recipe.conditions,
        robust=study.robust,
        model=model,
        criteria=criteria,
        findings=findings,
        design_notes=[*_uncentered(design), *_row_counters(design)],
        notes=list(_notes(study)),
        warnings=[*_gap_warnings(design), *_level_warnings(blueprint), *_aliasing_warnings(model)],
        residuals=residuals,
        unselected=lambda: Model.of(blueprint, triangle),
    )


def write_formula(study: Study) -> str:
    blueprint, recipe = study.model.blueprint, study.design.rows.recipe
    layout = blueprint.layout
    summands = write_terms(layout.terms, blueprint.variables) + [
        f"offset({o.text})" for o in blueprint.offsets
    ]
    right = " + ".join(summands if layout.intercept else ["0", *summands]) or "1"
    parts = [f"{blueprint.response.text} ~ {right}"]
    if centers := list(_center_arguments(blueprint, study.design)):
        parts.append(f"center({', '.join(centers)})")
    if recipe.weight:
        parts.append(f"weights({recipe.weight.text})")
    parts += [f"where({condition.text})" for condition in recipe.conditions]
    if study.robust:
        parts.append(f"robust({study.robust})")
    return " | ".join(parts)


def _center_arguments(blueprint: Blueprint, design: Design) -> Iterator[str]:
    """Whatever the final terms' automatic centering would not do by itself."""
    layout = blueprint.layout
    powered = powered_variables(layout.terms)
    stuck = missing_lower(layout.terms, layout.intercept, powered) if powered else {}
    for name in layout.variables:
        automatic = name in powered and name not in stuck
        if not automatic and name not in blueprint.centers:
            continue
        summary, center = design.survey.summaries[name], blueprint.centers.get(name, 0)
        text = blueprint.variables[name].text
        if not isinstance(summary, Numbers) or center != summary.mean:
            yield f"{text}={center!r}".removesuffix(".0")
        elif not automatic:
            yield text


def _uncentered(design: Design) -> Iterator[str]:
    blueprint = design.blueprint
    layout, asked = blueprint.layout, design.rows.recipe.centers
    left = {
        name
        for name in powered_variables(layout.terms)
        if name not in blueprint.centers and name not in asked
    }
    for name, lower in missing_lower(layout.terms, layout.intercept, left).items() if left else ():
        yield f"{name} is not centered: without {lower.name or 'an intercept'}, a model can depend on the center."


def _notes(study: Study) -> Iterator[str]:
    fit = study.model.fit
    if not fit.df_resid:
        yield "There are as many coefficients as rows, so the fit is exact and has no standard errors."
    elif fit.is_exact:
        yield "The fit is exact to rounding, so its standard errors and p-values mean nothing."
    if study.robust:
        yield f"Standard errors are {study.robust}; F tests stay classical."
    if study.residuals.press == math.inf and fit.df_resid:
        robustly = " Under robust, the MSE stands in for its variance." if study.robust else ""
        yield f"PRESS is infinite because a row has leverage 1, as the only row of a level does.{robustly}"
    if study.choices:
        has_refit = any("split" in d or "holdout" in d for d in study.plan.named("validate"))
        cure = (
            "Those of the refit do."
            if has_refit
            else "For ones that do, use validate(split=0.3) and read its refit."
        )
        yield f"These p-values do not allow for the search, so they are too small. {cure}"


def _row_counters(design: Design) -> Iterator[str]:
    for name, summary in design.survey.summaries.items():
        if (
            name in design.rows.recipe.expansion.from_dot
            and isinstance(summary, Numbers)
            and summary.counts_rows
        ):
            yield f"{name} only numbers the rows. Unless it stands for time, subtract it."


def _gap_warnings(design: Design) -> Iterator[str]:
    tally = design.survey.tally
    if tally.missing > max(50, (tally.read - tally.by_where) / 4) and (
        cure := tally.cure_for_gaps(design.blueprint.response.columns)
    ):
        yield f"Missing values cost {tally.missing:,} rows, and only {design.survey.n:,} are used. {cure}"


def _level_warnings(blueprint: Blueprint) -> Iterator[str]:
    if constant := [
        f'{name} ("{levels[0]}")' for name, levels in blueprint.layout.levels.items() if len(levels) == 1
    ]:
        yield f"In the rows used there is only one level of {listed(constant)}. Such a factor tells no rows apart."
    for name, levels in blueprint.layout.levels.items():
        alike = defaultdict(list)
        for level in levels:
            alike[normalize("NFKC", level).strip().rstrip(".").casefold()].append(f'"{level}"')
        if twins := [" and ".join(spellings) for spellings in alike.values() if len(spellings) > 1]:
            yield (
                f"{name} has levels that differ only in case, spacing or punctuation: {listed(twins, 4)}. "
                "They are fitted apart; if they are one level, spell them alike."
            )


def _aliasing_warnings(model: Model) -> Iterator[str]:
    if names := model.aliased:
        yield (
            f"Earlier columns already span {listed(names)}, so the coefficient{'s are' if len(names) > 1 else ' is'} "
            "NaN. Look for a constant or redundant variable, or an empty cell."
        )
