"""Where a ModelSpec's columns lie in a block of the design matrix, and how they are written there."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import accumulate, chain, combinations, pairwise, product
from math import prod
from typing import Any

import numpy as np
from formulaic import ModelSpec, SimpleFormula
from formulaic.transforms.contrasts import ContrastsState, TreatmentContrasts

from regsel_formula.design.caching import cached
from regsel_formula.design.splines import curved_columns
from regsel_formula.language.terms import INTERCEPT, Powers, Term
from regsel_formula.language.transforms import State
from regsel_formula.linalg.arrays import Floats, Ints
from regsel_formula.quoting import backticked

# One column's dummies: each factor's level, by position.
type Cell = tuple[tuple[str, int], ...]
# For each term, its products of dummies: their factors, and for each whether the reference level is left out.
type Codings = list[list[list[tuple[str, bool]]]]


@dataclass(frozen=True, slots=True)
class Product:
    """Adjacent columns of one term: some powers, times each product of some factors' dummies.

    formulaic calls it a scoped term. Most terms are one, but `a:b` without `a` and `b` is two.

    Attributes:
        dummies: For each factor, the levels that get a column, and for each spline its columns. The first varies
            fastest. Under other contrasts than treatment, "level" j from 1 is the factor's jth contrast.
    """

    term: int
    numeric: Powers
    dummies: tuple[tuple[str, range], ...]
    start: int

    @property
    def width(self) -> int:
        return prod(len(levels) for _, levels in self.dummies) if self.dummies else 1

    def cells(self) -> Iterator[Cell]:
        backwards = ([(name, level) for level in levels] for name, levels in reversed(self.dummies))
        return (cell[::-1] for cell in product(*backwards))


def marginal_terms(term: Term, factors: Container[str]) -> Iterator[Term]:
    """The term's numeric part with each subset of its factors. The first term to have a margin codes it."""
    numeric = [part for part in term.powers if part[0] not in factors]
    categorical = [part for part in term.powers if part[0] in factors]
    for count in range(len(categorical) + 1):
        for chosen in combinations(categorical, count):
            yield Term([*numeric, *chosen])


class Layout:
    """A ModelSpec's structure, read once so that blocks can be filled without a call to formulaic.

    Column 0 of a block holds ones, whether or not there is an intercept; the terms' columns follow.

    Attributes:
        spec: It has learned no numbers, so all folds and groups with the same terms and levels share it.
        terms: Without the intercept.
        levels: Of each categorical variable among the candidates, the reference first.
        contrasts: For each factor that has other contrasts than treatment: (levels, contrasts).
        curves: How many columns each spline has.
    """

    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec
        self.intercept = bool(spec.structure) and not spec.structure[0].term.degree
        self.levels: dict[str, tuple[str, ...]] = {
            name: state["contrasts"].levels for name, (_, state) in spec.encoder_state.items()
        }
        coded = ((name, state["contrasts"]) for name, (_, state) in spec.encoder_state.items())
        self.contrasts = {
            name: _contrast_matrix(own)
            for name, own in coded
            if type(own.contrasts) is not TreatmentContrasts
        }
        self.curves = curve_widths(spec)
        rows = spec.structure[self.intercept :]
        self.terms = tuple(Term(factor.metadata["power"] for factor in row.term.factors) for row in rows)
        self.products: list[Product] = []
        self.width, sizes = 1, {name: len(levels) for name, levels in self.levels.items()} | self.curves
        for number, (term, row) in enumerate(zip(self.terms, rows, strict=True)):
            numeric = tuple(part for part in term.powers if part[0] not in sizes)
            for scoped in row.scoped_terms:
                wide = (f for f in scoped.factors if f.factor.expr in sizes)
                dummies = tuple((f.factor.expr, range(f.reduced, sizes[f.factor.expr])) for f in wide)
                self.products.append(Product(number, numeric, dummies, self.width))
                self.width += self.products[-1].width

    def only(self, terms: Sequence[int]) -> Layout:
        """These terms, in order, with the columns that they have here."""
        return self if len(terms) == len(self.terms) else _subset(self, tuple(terms))

    @property
    def first(self) -> int:
        """The first column that has a coefficient."""
        return 0 if self.intercept else 1

    @property
    def columns(self) -> Ints:
        """Those that have coefficients."""
        return np.arange(self.first, self.width)

    @cached_property
    def names(self) -> list[str]:
        """Of the coefficients."""
        return list(chain.from_iterable(row.columns for row in self.spec.structure))

    @cached_property
    def term_columns(self) -> tuple[Ints, ...]:
        columns = np.arange(self.width)
        edges = accumulate((len(row.columns) for row in self.spec.structure[self.intercept :]), initial=1)
        return tuple(columns[start:stop] for start, stop in pairwise(edges))

    @cached_property
    def variables(self) -> dict[str, None]:
        """An ordered set."""
        return dict.fromkeys(name for term in self.terms for name, _ in term.powers)

    @property
    def codings(self) -> Codings:
        codings: Codings = [[] for _ in self.terms]
        for columns in self.products:
            codings[columns.term].append([(name, bool(levels.start)) for name, levels in columns.dummies])
        return codings

    @cached_property
    def powered(self) -> dict[str, Term | None]:
        """The variables that have powers, each with a lower term that it lacks, if any.

        Only those that lack none are centered unasked: otherwise centering would change the fitted values.
        """
        powered: dict[str, Term | None] = {
            v: None for term in self.terms for v, power in term.powers if power > 1
        }
        present = {*self.terms, *[INTERCEPT] * self.intercept}
        lowered = (
            (v, term.lowered(v)) for term in reversed(self.terms) for v, _ in term.powers if v in powered
        )
        return powered | {name: lower for name, lower in lowered if lower not in present}

    @cached_property
    def shiftable(self) -> frozenset[str]:
        """The variables whose center can move without changing what any term adds to the terms before it."""
        spanned, stuck = {INTERCEPT} if self.intercept else set(), {*self.levels, *self.curves}
        for term in self.terms:
            stuck.update(name for name, _ in term.powers if term.lowered(name) not in spanned)
            spanned.add(term)
            if all(name in self.levels for name, _ in term.powers):
                spanned.add(INTERCEPT)
        return frozenset(self.variables) - stuck

    @cached_property
    def borrowers(self) -> list[int]:
        """The terms that lack the columns of a margin because an earlier term, which they do not contain, has them."""
        present, borrowers = {*self.terms, *[INTERCEPT] * self.intercept}, []
        spanned: set[Term] = set()
        for number, term in enumerate(self.terms if self.levels else ()):
            own = set(marginal_terms(term, self.levels))
            contained = (marginal_terms(lower, self.levels) for lower in own & present - {term})
            if (own & spanned).difference(*contained):
                borrowers.append(number)
            spanned |= own
        return borrowers

    def can_shift(self, names: Iterable[str]) -> bool:
        return all(name in self.shiftable or name not in self.variables for name in names)

    def lacks_level(self, values: Mapping[str, Any]) -> Any:
        """Which rows have a missing or unseen level; plain False if there is no factor."""
        return reduce(
            np.logical_or, (values[name] < 0 for name in self.variables if name in self.levels), False
        )

    @cached_property
    def coef_columns(self) -> list[Ints]:
        """Each term's positions among the coefficients."""
        return [columns - self.first for columns in self.term_columns]

    @cached_property
    def references(self) -> list[dict[str, str]]:
        """For each coefficient, the factors in it that have a reference level, with that level."""
        found: list[dict[str, str]] = [{}] * self.intercept
        for columns in self.products:
            reduced = (name for name, levels in columns.dummies if levels.start and name in self.levels)
            found += [
                {name: self.levels[name][0] for name in reduced if name not in self.contrasts}
            ] * columns.width
        return found

    def is_dense(self, columns: Product) -> bool:
        """Whether a row can have more than one of these columns that is not zero."""
        return any(
            name in self.curves or (name in self.contrasts and levels.start)
            for name, levels in columns.dummies
        )

    def fill(
        self, out: Floats, values: Mapping[str, Any], centers: Mapping[str, float], state: State
    ) -> None:
        """Write the columns into `out`, in Fortran order. `values` holds numbers, or positions in `levels`."""
        powers: dict[tuple[str, int], Floats] = {}

        def power_of(name: str, power: int) -> Floats:
            # Not recursive: a closure that holds itself would keep the rows until garbage is collected.
            if (name, 1) not in powers:
                powers[name, 1] = values[name] - centers[name] if name in centers else values[name]
            for k in range(2, power + 1):
                if (name, k) not in powers:
                    powers[name, k] = powers[name, k - 1] * powers[name, 1]
            return powers[name, power]

        def columns_of(name: str, levels: range) -> Floats:
            """(columns, rows)"""
            if name in self.curves:
                if (name, 0) not in powers:
                    powers[name, 0] = curved_columns(values[name], tuple(state[name]["knots"]))
                return powers[name, 0]
            if name in self.contrasts and levels.start:
                return np.asarray(self.contrasts[name].T[:, np.maximum(values[name], 0)])
            return np.asarray(np.equal.outer(levels, values[name]), dtype=float)

        out[:, 0] = 1
        for columns in self.products:
            parts = [power_of(*part) for part in columns.numeric]
            if (self.curves or self.contrasts) and self.is_dense(columns):
                each = [*(part[None] for part in parts), *(columns_of(*wide) for wide in columns.dummies)]
                out[:, columns.start : columns.start + columns.width] = reduce(_row_products, each).T
            elif columns.dummies:
                _scatter(out[:, columns.start : columns.start + columns.width], columns, values, parts)
            elif len(parts) == 1:
                out[:, columns.start] = parts[0]
            else:
                np.multiply(prod(parts[1:-1], start=parts[0]), parts[-1], out=out[:, columns.start])


@cached(
    64, lambda layout, terms: sum(map(len, layout.levels.values()))
)  # folds and groups often choose the same terms
def _subset(layout: Layout, terms: tuple[int, ...]) -> Layout:
    rows = layout.spec.structure
    kept = [*rows[: layout.intercept], *(rows[term + layout.intercept] for term in terms)]
    formula = SimpleFormula([row.term for row in kept], _ordering="none")
    return Layout(layout.spec.update(formula=formula, structure=kept))


def curve_widths(spec: ModelSpec) -> dict[str, int]:
    factors = (factor for row in spec.structure for factor in row.term.factors)
    return {f.expr: f.metadata["width"] for f in factors if f.metadata and f.metadata["width"] is not None}


def _contrast_matrix(state: ContrastsState) -> Floats:
    levels = state.levels
    return (
        np.asarray(state.contrasts.get_coding_matrix(levels), dtype=float)
        if len(levels) > 1
        else np.zeros((1, 0))
    )


def _row_products(first: Floats, second: Floats) -> Floats:
    return np.asarray((second[:, None] * first).reshape(len(first) * len(second), first.shape[1]))


def _scatter(out: Floats, columns: Product, codes: Mapping[str, Ints], parts: list[Floats]) -> None:
    """Each row has at most one column of the product that is not zero."""
    size, stride = len(out), len(out)
    places, hit = np.arange(size), np.ones(size, dtype=bool)
    for name, levels in columns.dummies:
        column = codes[name] - levels.start
        hit &= column >= 0
        places += np.maximum(column, 0) * stride
        stride *= len(levels)
    if out.size:
        out[:] = 0
        out.reshape(-1, order="F")[places] = prod(parts, start=hit.astype(float))


def column_names(spec: ModelSpec, parts: Sequence[tuple[str, bool]], curves: Mapping[str, int]) -> list[str]:
    """Of a product of powers, splines and factors, each with whether its reference level is left out."""
    labels = []
    for name, reduced in reversed(parts):
        if coded := spec.encoder_state.get(name):
            contrasts, levels = coded[1]["contrasts"].contrasts, coded[1]["contrasts"].levels
            form = contrasts.get_factor_format(levels, reduced)
            before, after = form.format(name="{name}", field="\0").split("\0")
            before, is_plain = before.format(name=name), type(contrasts) is TreatmentContrasts
            fields = levels[reduced:] if is_plain else contrasts.get_coding_column_names(levels, reduced)
            labels.append([f"{before}{field}{after}" for field in fields])
            if len(parts) == 1:
                return labels[0]
        else:
            labels.append(
                [f"{name}[{knot + 1}]" for knot in range(curves[name])] if name in curves else [name]
            )
    names = (":".join(reversed(label)) for label in product(*labels))
    return [backticked(name) if name == "Intercept" else name or "Intercept" for name in names]
