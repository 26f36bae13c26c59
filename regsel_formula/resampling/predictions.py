"""The held-out predictions themselves, and the calibration slope, which takes more than one look at them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from regsel_formula.design.batch import Batch
from regsel_formula.design.model_frame import ModelFrame
from regsel_formula.design.partition import split_by, take_each
from regsel_formula.linalg.arrays import Floats, Ints, concatenate
from regsel_formula.models.family import Family
from regsel_formula.resampling.held_out import HeldOutErrors

# Gives the errors of some rows, and (4, rows): their responses, predictions, linear predictors and trials.
type Predictor = Callable[[Batch], tuple[HeldOutErrors, Floats]]
_MOST_STEPS = 40


class HeldOutRows(NamedTuple):
    """Those of one batch, in its order."""

    index: pd.Index
    values: Floats


@dataclass(frozen=True, slots=True)
class Round:
    """One division of the rows into parts, with the model that predicts each part that is held out."""

    predictors: Mapping[int, Predictor]
    assign: Callable[[Batch], Ints] = lambda batch: np.zeros(len(batch), np.intp)

    def score(self, keeps_rows: bool, batch: Batch) -> tuple[HeldOutErrors, list[HeldOutRows]]:
        parts = {part: rows for part, rows in split_by(self.assign(batch)).items() if part in self.predictors}
        if not parts:
            return HeldOutErrors(), []
        found = [self.predictors[part](own) for part, own in take_each(batch, parts)]
        errors = reduce(HeldOutErrors.merge, (own for own, _ in found))
        if not keeps_rows:
            return errors, []
        order = np.argsort(rows := concatenate(parts.values()), kind="stable")
        return errors, [HeldOutRows(batch.index[rows[order]], np.hstack([own for _, own in found])[:, order])]


@dataclass(frozen=True, eq=False)
class HeldOut:
    """All that a validation predicted. Rows in memory are kept; a file is read again when they are asked for."""

    frame: ModelFrame | None
    errors: HeldOutErrors
    kept: Sequence[HeldOutRows]
    rounds: Sequence[Round]

    @classmethod
    def of(cls, frame: ModelFrame, round_: Round) -> HeldOut:
        in_memory = frame.scan.in_memory
        errors, kept = frame.reduce(partial(round_.score, in_memory), _merge, "validating")
        return cls(None, errors, kept, []) if in_memory else cls(frame, errors, [], [round_])

    @classmethod
    def joined(cls, parts: Sequence[HeldOut]) -> HeldOut:
        return replace(
            parts[0],
            errors=reduce(HeldOutErrors.merge, (part.errors for part in parts)),
            kept=[rows for part in parts for rows in part.kept],
            rounds=[round_ for part in parts for round_ in part.rounds],
        )

    def _sum(self, summarize: Callable[[list[HeldOutRows]], Any]) -> Any:
        if self.frame is None:
            return summarize(list(self.kept))
        passes = (partial(_summarized, round_, summarize) for round_ in self.rounds)
        return reduce(add, (self.frame.reduce(of_batch, add, "validating") for of_batch in passes))

    def table(self) -> pd.DataFrame:
        first, *rest = parts = self._sum(list)
        observed, fit = np.hstack([rows.values[:2] for rows in parts])
        return pd.DataFrame(
            {"observed": observed, "fit": fit}, first.index.append([rows.index for rows in rest])
        )

    def slope(self, family: Family) -> float:
        """Of the responses on their linear predictors, in the same family. NaN if it has no finite estimate."""
        with np.errstate(all="ignore"):
            center = float(family.link.apply(self.errors.points[1].mean()))
            coef, step, least = np.array([center, 0.0]), np.zeros(2), np.inf
            for _ in range(_MOST_STEPS):
                deviance, *score, weight, moment, squares = self._sum(
                    partial(_sums, family, center, coef + step)
                )
                if not deviance <= least * (1 + 1e-12):
                    step /= 2
                    continue
                if not squares - moment**2 / weight > 1e-12 * squares + 1e-28 * weight * center**2:
                    break  # the predictions are all one, or some are infinite
                coef, least = coef + step, deviance
                step = np.linalg.solve([[weight, moment], [moment, squares]], score)
                if family.is_normal or abs(step[1]) < 1e-8 * (1 + abs(coef[1])):
                    return float(coef[1] + step[1])
        return math.nan


def _merge(a: tuple[HeldOutErrors, list[HeldOutRows]], b: tuple[HeldOutErrors, list[HeldOutRows]]) -> Any:
    return a[0].merge(b[0]), a[1] + b[1]


def _summarized(round_: Round, summarize: Callable[[list[HeldOutRows]], Any], batch: Batch) -> Any:
    return summarize(round_.score(True, batch)[1])


def _sums(family: Family, center: float, coef: Floats, parts: list[HeldOutRows]) -> Floats:
    """For a step of Fisher's scoring: the deviance, the two scores, and the three sums of the information."""
    total = np.zeros(6)
    with np.errstate(all="ignore"):
        for y, _, linear, trials in (rows.values for rows in parts):
            eta = coef[0] + coef[1] * (x := linear - center)
            mean, rise = family.link.inverse(eta), family.link.derivative(eta)
            score = trials * rise / family.variance(mean)
            weights, score = score * rise, score * (y - mean)
            deviance = 0 if family.is_normal else family.deviances(y, eta) @ trials
            total += [deviance, score.sum(), score @ x, weights.sum(), weights @ x, weights @ x**2]
    return total
