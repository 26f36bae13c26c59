"""Scoring a model, and fitting its terms again, on rows that it has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import isclose

import numpy as np

from regsel_formula.design.blueprint import Blueprint
from regsel_formula.design.design import compress_rows
from regsel_formula.design.layout import Layout
from regsel_formula.design.model import Model
from regsel_formula.design.predict import predict_frame
from regsel_formula.design.rows import Frame, Rows
from regsel_formula.design.survey import Levels, survey_rows
from regsel_formula.directives.analysis import Analysis, Finding
from regsel_formula.directives.conclusion import conclude
from regsel_formula.directives.study import Study
from regsel_formula.errors import ModelError, counted, listed
from regsel_formula.language.plan import Plan
from regsel_formula.linalg.arrays import Floats, Ints

_MOST_POINTS = 4000


@dataclass(frozen=True, slots=True)
class Score:
    """Attributes:
    squares: The squared errors of the model, the full model and the mean.
    left_out: Rows with a level that the training rows lack.
    doubtful: Rows in a cell that they lack, which are predicted all the same.
    points: (2, some rows): observed and predicted, each standing for `stride` rows.
    """

    n: int = 0
    squares: Floats = field(default_factory=lambda: np.zeros(3))
    left_out: int = 0
    doubtful: int = 0
    points: Floats = field(default_factory=lambda: np.zeros((2, 0)))
    stride: int = 1

    def merge(self, other: "Score") -> "Score":
        stride = max(self.stride, other.stride)
        points = np.hstack([part.points[:, :: stride // part.stride] for part in (self, other)])
        while points.shape[1] > _MOST_POINTS:
            points, stride = points[:, ::2].copy(), 2 * stride
        return Score(
            self.n + other.n,
            self.squares + other.squares,
            self.left_out + other.left_out,
            self.doubtful + other.doubtful,
            points,
            stride,
        )


@dataclass(frozen=True, slots=True)
class Contest:
    """A model against its two rivals: the one with all candidates, if there is one, and the mean."""

    model: Model
    full: Model | None

    def score(self, frame: Frame) -> Score:
        blueprint = self.model.blueprint
        evaluator = frame.evaluator(blueprint.scales)
        y = evaluator.numbers(blueprint.response.node)
        predicted, doubtful = predict_frame(self.model, frame)
        own = predicted["fit"]
        full = predict_frame(self.full, frame)[0]["fit"] if self.full and self.full is not self.model else own
        known = ~np.isnan(full)
        errors = np.array([y - own, y - full, y - self.model.mean - blueprint.offset(evaluator)])[:, known]
        squares = np.einsum("ij,ij->i", errors, errors) * [1, 1 if self.full else np.nan, 1]
        n = errors.shape[1]
        return Score().merge(Score(n, squares, len(y) - n, doubtful, np.array([y[known], own[known]])))


def score_finding(
    title: str, score: Score, trained: Model, warnings: Sequence[str], notes: Sequence[str] = ()
) -> Finding:
    if not score.n:
        raise ModelError(
            "No held-out row can be predicted: each has a level that its training rows lack. "
            "Leave that factor out, or hold rows out in another way."
        )
    mspr, full, null = (score.squares / score.n).tolist()
    if score.left_out:
        lost = f"{counted(score.left_out, 'held-out row')} had a level that the training rows lack, and did not count."
        warnings = [*warnings, lost]
    if score.doubtful:
        rows = counted(score.doubtful, "held-out row")
        notes = [
            *notes,
            f"For {rows} the training rows gave no information, as in an empty cell; they still count.",
        ]
    if not isclose(trained.mean_weight, 1):
        notes = [*notes, "The MSE is divided by the mean weight, to be on the scale of the unweighted MSPR."]
    if mspr >= null:
        notes = [*notes, "The model predicts no better than the mean alone."]
    table = {
        "error": ["MSE, training rows", "MSPR, this model", "MSPR, full model", "MSPR, mean alone"],
        "value": [trained.fit.mse / trained.mean_weight, mspr, full, null],
        "rows": [trained.fit.n_rows, *[score.n] * 3],
    }
    facts = {"mspr": mspr, "mspr_full": full, "mspr_null": null, "n": score.n, "left_out": score.left_out}
    points = {"observed": score.points[0], "predicted": score.points[1]}
    return Finding("validation", title, table, notes, warnings, facts, points=points)


def with_refit(
    scored: Finding, trained: Analysis, plan: Plan, blueprint: Blueprint, rows: Rows
) -> list[Finding]:
    """Fits the trained terms to the held-out rows alone, with the centers of `blueprint`, which has all candidates."""

    def known(frame: Frame) -> Ints:
        values, seen = blueprint.values(frame.evaluator(blueprint.scales)), np.ones(len(frame), dtype=bool)
        for name in values.keys() & blueprint.layout.levels.keys():
            seen &= values[name] >= 0
        return np.flatnonzero(seen)

    rows, layout = rows.picking(known), blueprint.layout
    chosen = set(trained.model.blueprint.layout.terms)
    terms = tuple(number for number, term in enumerate(layout.terms) if term in chosen)
    survey = survey_rows(rows, blueprint.scales)
    study = alike = Study(plan, compress_rows(rows, survey, blueprint), terms)
    present = {name: s.texts for name, s in survey.summaries.items() if isinstance(s, Levels)}
    levels = {
        name: tuple(t for t in layout.levels[name] if t in present[name])
        for name in layout.variables
        if name in layout.levels
    }
    used = trained.model.blueprint.layout.variables
    lacking = [
        f"{name} = {t}"
        for name in levels
        if name in used
        for t in layout.levels[name]
        if t not in levels[name]
    ]
    if any(levels[name] != layout.levels[name] for name in levels):
        own = replace(blueprint, layout=Layout.of(layout.terms, layout.intercept, levels))
        study = Study(plan, compress_rows(rows, survey, own), terms)
    again = conclude(study)
    comparison = _side_by_side(trained, alike.residuals.model, lacking)
    return [replace(scored, models={"model": trained, "refit": again}), comparison]


def _side_by_side(trained: Analysis, held_out: Model, lacking: Sequence[str]) -> Finding:
    first, theirs, fit = trained.model.coef_table, trained.model.reported, held_out.reported
    # With aliased columns, a coefficient stands for a combination. The held-out rows must estimate the same one.
    meanings = np.eye(len(fit.kept)) if theirs.kept.all() else theirs.inverse @ theirs.r
    is_alike = fit.estimable(meanings)
    second = held_out.inference(
        np.where(is_alike & theirs.kept, meanings @ fit.coef, np.nan), meanings @ fit.inverse
    )
    table = {
        "coefficient": trained.model.blueprint.layout.names,
        "training": first["estimate"],
        "training_se": first["se"],
        "held_out": second["estimate"],
        "held_out_se": second["se"],
        "p_value": second["p_value"],
    }
    notes = ["The p-values are the held-out rows' own, so no search has touched them."]
    warnings = []
    if not is_alike.all():
        why = (
            f"they have no row with {listed(lacking)}"
            if lacking
            else "a cell is empty, or columns are aliased"
        )
        warnings = [
            f"The held-out rows cannot estimate {counted(int((~is_alike).sum()), 'coefficient')}: {why}."
        ]
    return Finding("refit", f"Refit: {trained.formula}", table, notes, warnings)
