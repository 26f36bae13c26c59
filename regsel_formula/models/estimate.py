"""What fitting a model gives: a PointEstimate, and with its uncertainty an Estimate. Neither holds any rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from regsel_formula.design.encoder import Encoder
from regsel_formula.design.hierarchy import monomial
from regsel_formula.design.layout import Layout
from regsel_formula.design.recoding import multiply_out, recenter
from regsel_formula.errors import ModelError
from regsel_formula.language.syntax import Node
from regsel_formula.linalg.absorbed import AbsorbedProjection
from regsel_formula.linalg.absorbed_solution import AnySolution, Change
from regsel_formula.linalg.arrays import Bools, Floats, positions
from regsel_formula.linalg.lapack import times_upper
from regsel_formula.linalg.memory import require_memory
from regsel_formula.linalg.solution import NullSpace, Solution
from regsel_formula.linalg.sparse_rows import Matrix, SparseRows, written_out
from regsel_formula.models.covariance import Covariance, Inference
from regsel_formula.models.family import Family
from regsel_formula.models.links import IDENTITY, Link
from regsel_formula.models.separation import Separation
from regsel_formula.models.smearing import Smearing

SCALES = ("response", "link")


def _log_factor(node: Node) -> float | None:
    """If the expression is a logarithm, how many natural ones each of its units is."""
    is_boxcox_of_0 = node.word == "boxcox" and len(node.parts) == 2 and node.parts[1].number == 0
    bases = {"log": np.e, "log1p": np.e, "log2": 2, "log10": 10}
    base = bases.get("log" if is_boxcox_of_0 else node.word) if node.kind == "call" else None
    return float(np.log(base)) if base else None


@dataclass(frozen=True, eq=False)
class PointEstimate:
    """All that point predictions need, which is all that a fold or a rival model is asked for.

    Attributes:
        coef: Of the columns at the encoder's working centers; zero where aliased.
        null_intercept: The intercept of the model without terms.
        solution: Where `coef` came from. Without it, `coef` is taken to be `balanced` already.
        is_strict: Whether what runs away counts as not estimable, so that averages leave it out.
    """

    encoder: Encoder
    family: Family
    coef: Floats
    null_space: NullSpace
    null_intercept: float
    solution: AnySolution | None = None
    separation: Separation | None = None
    smearing: Smearing | None = None
    is_strict: bool = False

    @cached_property
    def balanced(self) -> PointEstimate:
        """The same fit, in which aliased terms share their effect: no prediction then depends on their order."""
        if self.solution is None or self.solution.kept.all():
            return self
        layout = self.encoder.layout
        return replace(
            self, coef=self.solution.balanced(layout.coef_columns, layout.intercept), solution=None
        )

    def blocks(self, values: Mapping[str, Any], last: Floats) -> Iterator[tuple[slice, Matrix]]:
        """The encoder's blocks [1 X last]; sparse ones, where a large factor is absorbed."""
        large, is_dense = self.encoder.large_factor, isinstance(self.solution, Solution) or self.separation
        return (
            large.sparse_blocks(values, last) if large and not is_dense else self.encoder.blocks(values, last)
        )

    def columns(self, block: Matrix) -> Matrix:
        """Those of such a block that have coefficients."""
        first = self.encoder.layout.first
        return block.inner(first) if isinstance(block, SparseRows) else block[:, first:-1].real

    def linear(self, block: Matrix) -> Floats:
        """The linear predictor of a block, without the offset."""
        return self.columns(block) @ self.coef

    def ends(self, block: Matrix) -> Floats | float:
        """What separation adds to each row's linear predictor: 0, or an infinity. NaN where its sign is open."""
        if not self.separation:
            return 0.0
        return self.separation.limits(written_out(self.columns(block)), np.zeros(len(block)))

    def estimable_coefficients(self) -> Bools:
        spaces = [
            self.null_space,
            *([self.separation.unbounded] if self.separation and self.is_strict else []),
        ]
        return np.asarray(np.logical_and.reduce([space.estimable_coefficients() for space in spaces]))

    def estimable(self, block: Matrix) -> Bools:
        rows = self.columns(block)
        is_bounded = self.separation.unbounded.estimable(rows) if self.separation and self.is_strict else True
        return np.asarray(self.null_space.estimable(rows) & is_bounded)


@dataclass(frozen=True, eq=False)
class Estimate:
    """A fitted model of any family: coefficients, their covariance, and the encoder that predicts from them.

    Tests, means, plots and saved files need nothing else, and never ask what kind of model it is.

    Attributes:
        solution: The triangular system that the coefficients solve, at the encoder's working centers. For a
            generalized model it has the working weights, and its `sse` is Pearson's chi-square.
        floor: The deviance at and below which the fit is exact to rounding.
        tests_all: Whether even coefficients that are not estimable have tests, as format version 1 recorded them.
        smearing: Takes a transformed response back to its own units.
    """

    encoder: Encoder
    family: Family
    solution: AnySolution
    covariance: Covariance
    n: int
    deviance: float
    null_deviance: float
    floor: float
    null_intercept: float
    mean_weight: float
    tests_all: bool = False
    separation: Separation | None = None
    smearing: Smearing | None = None

    @property
    def layout(self) -> Layout:
        return self.encoder.layout

    @property
    def rank(self) -> int:
        return self.solution.rank

    @property
    def df_resid(self) -> int:
        return self.n - self.rank

    @property
    def is_exact(self) -> bool:
        return self.deviance <= self.floor

    @property
    def is_shrunken(self) -> bool:
        """Whether it is a lasso's or an average's, and so has no tests."""
        return self.covariance.gives != "tests"

    def require(self, wanted: str, needs: Inference = "tests") -> None:
        """Refuse what it cannot honestly give. A fit by the likelihood can give all."""

    @property
    def with_zeros(self) -> Estimate:
        """With the terms that it has shrunk to nothing, if any."""
        return self

    def link_to(self, scale: str | None) -> Link:
        """What takes the linear predictor to that scale, or by default to the left side's."""
        if scale == "response" and self.smearing:
            return self.smearing.link(self.encoder.inverse)
        return IDENTITY if scale == "link" else self.family.link

    def subject(self, scale: str | None) -> str:
        """What values on that scale are of."""
        name = (
            self.encoder.inverse.name if scale == "response" and self.smearing else self.encoder.response.name
        )
        return name + f", on the {self.family.link.name} scale" * (
            scale == "link" and not self.family.is_normal
        )

    def check_scale(self, scale: str | None) -> None:
        encoder = self.encoder
        is_function = encoder.inverse.steps or (
            encoder.inverse.inner.kind == "call" and len(encoder.response.columns) == 1
        )
        if scale == "response" and is_function and not self.smearing:
            why = (
                "a generalized model has no residuals to smear"
                if not self.family.is_normal
                else (
                    "it was saved in format version 1"
                    if self.tests_all
                    else "that has no inverse on these rows"
                )
            )
            raise ModelError(
                f"This model predicts {encoder.response.name}, "
                f"and cannot give {encoder.response.columns[0]} itself, as {why}. "
                "Leave scale out, or fit another left side."
            )

    @cached_property
    def point(self) -> PointEstimate:
        solution = self.solution
        return PointEstimate(
            self.encoder,
            self.family,
            solution.coef,
            solution.null_space,
            self.null_intercept,
            solution,
            self.separation,
            self.smearing,
        )

    @cached_property
    def reported(self) -> AnySolution:
        """The solution for the columns that the coefficients belong to: those at the centers that users see."""
        encoder = self.encoder
        if encoder.working_centers == encoder.centers:
            return self.solution
        return self.recoded(encoder.centers)

    def recoded(self, centers: Mapping[str, float], then: Change = lambda rows: rows) -> AnySolution:
        """The solution for the columns at these centers; and `then` after another change of rows [1 X]."""
        layout = self.layout

        def change(r: Floats) -> Floats:
            padded = r if layout.intercept else np.column_stack([np.zeros(len(r)), r])
            return then(recenter(padded, layout, self.encoder.working_centers, centers))[:, layout.first :]

        return self.solution.recombined(change)

    @cached_property
    def coef(self) -> Floats:
        """NaN where aliased. Under separation, some are infinite, or NaN if the data leave their sign open."""
        coef = np.where(self.solution.kept, self.reported.coef, np.nan)
        return self.limits(self.reported.inverse, coef) if self.separation else coef

    def limits(self, coordinates: Matrix, values: Floats) -> Floats:
        """Where some combinations of the coefficients end under separation, given as `Covariance` takes them."""
        if not self.separation:
            return values
        return self.separation.limits(written_out(coordinates @ self.solution.r), values)

    @property
    def is_unbounded(self) -> Bools:
        """Which coefficients run away."""
        return np.asarray(self.solution.kept & ~np.isfinite(self.coef))

    @cached_property
    def is_estimable(self) -> Bools:
        """Which coefficients do not depend on the choice of the aliased columns."""
        return np.asarray(self.solution.kept & self.reported.null_space.estimable_coefficients())

    @property
    def aliased(self) -> list[str]:
        """The names of the coefficients that are NaN."""
        return [self.layout.names[column] for column in positions(~self.solution.kept)]

    @property
    def raw_coef(self) -> dict[str, float]:
        names, values = self._multiplied_out(self.reported.coef)
        if self.separation:
            values = self.limits(self._raw_coordinates, values)
        return dict(zip(names, values.tolist(), strict=True))

    @property
    def raw_table(self) -> dict[str, Any]:
        """The names, values and standard errors of `raw_coef`."""
        raw = self.raw_coef
        table = self.covariance.table(np.array(list(raw.values())), self._raw_coordinates)
        return {"": list(raw), "estimate": table["estimate"], "se": table["se"]}

    @property
    def _raw_coordinates(self) -> Matrix:
        if isinstance(inverse := self.reported.inverse, SparseRows):  # no dummy is multiplied out
            return inverse.with_full(np.nan_to_num(self._multiplied_out(inverse.full)[1]))
        return np.nan_to_num(self._multiplied_out(inverse)[1])

    def _multiplied_out(self, values: Floats) -> tuple[list[str], Floats]:
        """`values` has a number, or a row, for each coefficient."""
        raw = multiply_out(
            np.where(self.solution.kept, values.T, np.nan).T, self.layout, self.encoder.centers
        )
        return list(raw), np.reshape(list(raw.values()), (len(raw), *values.shape[1:]))

    @cached_property
    def coef_table(self) -> dict[str, Floats]:
        """A coefficient that is not estimable keeps the value that R would show, but has no test or limits."""
        table = self.covariance.table(self.coef, self.reported.inverse)
        for name in (
            (self.covariance.statistic, "p_value", "lower", "upper")
            if self.aliased and not self.tests_all
            else ()
        ):
            table[name] = np.where(self.is_estimable, table[name], np.nan)
        return table

    @property
    def percents(self) -> Floats | None:
        """After a logarithm, what each coefficient adds to the response, in percent. For log(x), of 1% more x."""
        layout, factor = self.layout, _log_factor(self.encoder.response.node)
        if not (factor and self.family.is_normal):
            return None
        steps, variables = np.full(len(self.coef), np.nan), self.encoder.variables
        # A curve has no one effect, nor has its line. Nor is a contrast one, or a cell's own intercept.
        curved = {v for t in layout.terms for v, power in monomial(t, variables).items() if power > 1}
        curved |= {
            v for name in layout.curves if name in layout.variables for v in (name, variables[name].base.name)
        }
        for term, columns in zip(layout.terms, layout.coef_columns, strict=True):
            names = set(monomial(term, variables))
            logs = [own for name, _ in term.powers if (own := _log_factor(variables[name].node))]
            is_intercept = len(steps[columns]) == prod(len(layout.levels.get(name, ())) for name in names)
            if not (names & (curved | layout.contrasts.keys()) or is_intercept or (logs and len(term) > 1)):
                steps[columns] = np.log(1.01) / logs[0] if logs else 1
        with np.errstate(over="ignore"):
            return np.asarray(100 * np.expm1(factor * steps * self.coef))

    @property
    def ratios(self) -> dict[str, Floats]:
        """Odds or rate ratios, with their limits: the exponentials of the coefficients after the intercept."""
        with np.errstate(over="ignore"):
            columns = (
                np.exp(self.coef_table[name][self.layout.intercept :])
                for name in ("estimate", "lower", "upper")
            )
            return dict(zip(("ratio", "lower", "upper"), columns, strict=True))

    @property
    def vcov(self) -> Floats:
        """The covariance matrix of the coefficients; NaN where one has no standard error."""
        lacks_se = np.isnan(self.coef_table["se"])
        subject = f"The covariance matrix of {len(lacks_se):,} coefficients"
        require_memory(4 * len(lacks_se) ** 2, subject, "Use coef_table, test() or differences().")
        matrix = self.covariance.between(self.reported.inverse)
        matrix[lacks_se] = matrix[:, lacks_se] = np.nan
        return matrix

    def coordinates(self, block: Matrix) -> Matrix:
        """The rows of one of `point.blocks` in the solution's orthonormal basis. The block may be overwritten."""
        x, solution = self.point.columns(block), self.solution
        if isinstance(solution, Solution) and isinstance(x, np.ndarray) and 0 < solution.rank == x.shape[1]:
            return times_upper(x, solution.inverse)
        return x @ solution.inverse

    @cached_property
    def absorbed(self) -> AbsorbedProjection:
        """For a large factor whose dummies the solution has: predictions and leverages without them."""
        assert self.encoder.large_factor and isinstance(self.solution, Solution)
        ends = self.layout.first, 1
        coef, inverse = np.pad(self.solution.coef, ends), np.pad(self.solution.inverse, [ends, (0, 0)])
        return AbsorbedProjection(self.encoder.large_factor.columns, coef, inverse)
