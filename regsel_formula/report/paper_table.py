"""One model or several as the table of a paper, in plain strings."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from regsel_formula.errors import ModelError, RegselError, suggest
from regsel_formula.language.syntax import printable
from regsel_formula.language.variables import estimates_power
from regsel_formula.models.ftest import FTest
from regsel_formula.quoting import without_backticks
from regsel_formula.report import table_notes
from regsel_formula.report.cells import PrintedColumn, p_text
from regsel_formula.report.comparison import ComparedModel, SideBySide
from regsel_formula.report.sections import Section

_SHOWN = {"se": "standard errors", "limits": "95% limits", "p": "p-values"}
_HEADINGS = {"se": "SE", "limits": "95% limits", "p": "p"}
# Each one's label and format.
STATISTICS = {
    "n": ("Rows", ",.0f"),
    "p": ("Coefficients", ",.0f"),
    "R2": ("R\N{SUPERSCRIPT TWO}", ".3f"),
    "adjR2": ("Adjusted R\N{SUPERSCRIPT TWO}", ".3f"),
    "sigma": ("Residual SE", None),
    "theta": ("Theta", None),
    "deviance": ("Deviance", ".2f"),
    "AIC": ("AIC", ".2f"),
    "AICc": ("AICc", ".2f"),
    "BIC": ("BIC", ".2f"),
    "PRESS": ("PRESS", None),
    "rmse": ("Validated RMSE", None),
    "held_out_deviance": ("Validated deviance", None),
    "auc": ("Validated AUC", ".3f"),
}


@dataclass(frozen=True)
class TableOptions:
    """The arguments of `compare` that say how its table looks, checked."""

    show: Sequence[str] = ("se",)
    ratios: bool = False
    decimals: int | None = None
    selective: bool = True
    labels: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        is_several = isinstance(self.show, Iterable) and not isinstance(self.show, str)
        object.__setattr__(self, "show", tuple(self.show if is_several else filter(None, [self.show])))
        for name in (name for name in self.show if str(name) not in _SHOWN):
            raise RegselError(f"There is no show={name!r}. {suggest(str(name), _SHOWN)}")
        if not isinstance(self.labels, Mapping):
            raise RegselError('labels must be a mapping, such as {"g[T.b]": "Treated"}.')
        if self.ratios and "se" in self.show:
            raise RegselError(
                'A ratio has limits, but no standard error. Give show="limits" (--show limits).'
            )
        if self.decimals is not None and not (
            isinstance(self.decimals, Integral) and 0 <= self.decimals <= 15
        ):
            raise RegselError(f"decimals={self.decimals!r} does not fit. Give a whole number from 0 to 15.")

    @property
    def allow_for_search(self) -> bool:
        """Whether any numbers are shown that can allow for a search, and are to."""
        return self.selective and bool({"limits", "p"} & set(self.show))


@dataclass(frozen=True)
class PaperTable:
    """Rows of cells, the first of which is a label: the coefficients, and below a rule the statistics."""

    headings: list[str]
    body: list[list[str]]
    foot: list[list[str]]
    notes: list[str]

    def section(self, title: str = "") -> Section:
        columns = enumerate(
            zip(self.headings, *self.body, [""] * len(self.headings), *self.foot, strict=True)
        )
        table = [PrintedColumn(heading, cells, place > 0) for place, (heading, *cells) in columns]
        return Section("side_by_side", title, table=table, notes=self.notes)


class _Coefficient(NamedTuple):
    """One model's numbers for one coefficient."""

    estimate: float
    se: float
    p_value: float
    lower: float
    upper: float
    is_unbounded: bool


def paper_table(
    compared: SideBySide, options: TableOptions, spread: bool = False, overall: FTest | None = None
) -> PaperTable:
    """One model can be `spread` over a column for each of its numbers, and end with its `overall` test."""
    models = compared.models
    found = [_coefficients(model, compared.row_names[name], options) for name, model in models.items()]
    body, known = [], {name: None for own in compared.row_names.values() for name, _ in own}
    for name in (name for name in options.labels if name not in known):
        raise RegselError(
            f'labels names "{name}", which is no coefficient here. {suggest(str(name), known, "coefficients")}'
        )
    for row in sorted({row: None for own in found for row in own}, key=lambda row: row[0] != "Intercept"):
        style = _style([own[row] for own in found if row in own], options)
        cells = [_parts(own[row], style, options) if row in own else {} for own in found]
        body += _rows(f"{options.labels.get(row[0], row[0])}{row[1]}", cells, spread)
    headings, foot = ["", *models], [*_descriptions(compared), *_statistics(compared), *_tests(compared)]
    if spread:
        (model,) = models.values()
        first = f"{model.estimate.family.ratio} ratio".capitalize() if options.ratios else "Estimate"
        headings = ["", first, *(_HEADINGS[name] for name in options.show)]
        foot = [[*row, *[""] * len(options.show)] for row in [*foot, *_overall(overall)]]
    headings, *rows = ([printable(cell) for cell in row] for row in [headings, *body, *foot])
    return PaperTable(
        headings,
        rows[: len(body)],
        rows[len(body) :],
        list(map(printable, _notes(compared, options, spread))),
    )


def _coefficients(
    model: ComparedModel, names: list[tuple[str, str]], options: TableOptions
) -> dict[tuple[str, str], _Coefficient]:
    estimate, first = model.estimate, 0
    table: dict[str, Any] = estimate.coef_table | {"is_unbounded": estimate.is_unbounded}
    if options.allow_for_search and model.selective:
        table |= model.selective().columns
    if options.ratios:
        if not estimate.family.ratio:
            link = estimate.family.link.name
            raise ModelError(
                f"Coefficients are ratios only under a logit or log link, and one is {link}. Leave ratios out."
            )
        with np.errstate(over="ignore"):
            table |= {name: np.exp(table[name]) for name in ("estimate", "lower", "upper")}
        first = int(estimate.layout.intercept)
    rows = zip(*(np.asarray(table[name]).tolist() for name in _Coefficient._fields), strict=True)
    return dict(list(zip(names, map(_Coefficient._make, rows), strict=True))[first:])


def _style(row: Sequence[_Coefficient], options: TableOptions) -> str:
    """For one row: three digits of its smallest standard error, or without one of its smallest estimate."""
    if options.decimals is not None:
        return f"z.{options.decimals}f"
    if options.ratios:  # enough to tell a ratio near 1 from its limits
        gaps = [own.upper - own.lower if own.lower < own.upper else abs(own.estimate - 1) for own in row]
        return _with_digits([*gaps, *(own.estimate for own in row), 0.5], 2, 0)
    errors = [own.se if own.se > 1e-9 * abs(own.estimate) else abs(own.estimate) for own in row]
    return _with_digits(
        errors, 3, max((abs(own.estimate) for own in row if math.isfinite(own.estimate)), default=0)
    )


def _with_digits(sizes: Sequence[float], digits: int, largest: float) -> str:
    least = min((size for size in sizes if 0 < size < math.inf), default=1)
    decimals = max(digits - 1 - math.floor(math.log10(least)), 0)
    return f"z.{decimals}f" if decimals <= 8 and largest < 1e12 else f".{digits}e"


def _parts(own: _Coefficient, style: str, options: TableOptions) -> dict[str, str]:
    def text(value: float) -> str:
        shown = format(value, style)
        is_lost = options.ratios and value > 0 and not float(shown)  # a ratio is never 0
        return f"<{shown[:-1]}1" if is_lost else shown

    texts = {
        "se": "" if math.isnan(own.se) else format(own.se, style),
        "limits": "" if math.isnan(own.lower) else f"{text(own.lower)} to {text(own.upper)}",
        "p": "" if math.isnan(own.p_value) else p_text(own.p_value),
    }
    estimate = "aliased" if math.isnan(own.estimate) else text(own.estimate)
    return {"estimate": "separated" if own.is_unbounded else estimate} | {
        name: texts[name] for name in options.show
    }


def _rows(label: str, cells: list[dict[str, str]], spread: bool) -> list[list[str]]:
    """Of one coefficient. Three models or more fit a page only with their parentheses on a line of their own."""
    if spread:
        return [[label, *cells[0].values()]]
    estimates = [own.get("estimate", "") for own in cells]
    insides = ("; ".join(filter(None, list(own.values())[1:])) for own in cells)
    others = [f"({inside})" if inside else "" for inside in insides]
    if len(cells) < 3:
        return [[label, *(" ".join(pair).strip() for pair in zip(estimates, others, strict=True))]]
    return [[label, *estimates], ["", *others]] if any(others) else [[label, *estimates]]


def _descriptions(compared: SideBySide) -> Iterator[list[str]]:
    estimates = [model.estimate for model in compared.models.values()]
    encoders, families = [own.encoder for own in estimates], [own.family for own in estimates]
    rows = {
        "Response": [own.response.name for own in encoders],
        "Box-Cox power": [
            f"{own.state[own.response.name]['power']:.3g}" if estimates_power(own.response.node) else ""
            for own in encoders
        ],
        "Trials": [own.coding.trials.text if own.coding.trials else "" for own in encoders],
        "Offset": [" + ".join(offset.text for offset in own.offsets) for own in encoders],
    }
    if not all(own.is_normal for own in families):
        rows["Family"] = [f"{own.name}, {own.link.name}{', Firth' if own.firth else ''}" for own in families]
    return ([label, *map(without_backticks, cells)] for label, cells in rows.items() if any(cells))


def _statistics(compared: SideBySide) -> Iterator[list[str]]:
    for statistic, (label, style) in STATISTICS.items():
        for values in compared.comparable(statistic):
            own = style or _with_digits(
                list(values.values()), 4, max(filter(math.isfinite, values.values()), default=0)
            )
            yield [label, *(format(values[name], own) if name in values else "" for name in compared.models)]


def _tests(compared: SideBySide) -> Iterator[list[str]]:
    if not (tests := {name: own for name, own in compared.tests.items() if not math.isnan(own[1].F)}):
        return
    rows: dict[str, dict[str, str]] = {"Tested against": {name: other for name, (other, _) in tests.items()}}
    for name, (_, test) in tests.items():
        rows.setdefault(_label_of(test), {})[name] = _statistic_of(test)
    rows["p of that test"] = {name: p_text(test.p_value) for name, (_, test) in tests.items()}
    yield from ([label, *(cells.get(name, "") for name in compared.models)] for label, cells in rows.items())


def _label_of(test: FTest) -> str:
    return "F (df)" if test.df_resid < math.inf else "Chi-square (df)"


def _statistic_of(test: FTest) -> str:
    if test.df_resid < math.inf:
        return f"{test.F:.2f} ({test.df}, {test.df_resid:.0f})"
    return f"{test.F * test.df:.2f} ({test.df})"


def _overall(test: FTest | None) -> Iterator[list[str]]:
    if test:
        yield [f"All terms: {_label_of(test)}", _statistic_of(test)]
        yield ["p of that test", p_text(test.p_value)]


def _notes(compared: SideBySide, options: TableOptions, spread: bool) -> Iterator[str]:
    if not spread and (options.show or options.ratios):
        ratios = " or ".join(
            dict.fromkeys(str(own.estimate.family.ratio) for own in compared.models.values())
        )
        subject = f"{ratios} ratios".capitalize() if options.ratios else "Coefficients"
        shown = " and ".join(_SHOWN[name] for name in options.show)
        yield f"{subject}, with {shown} in parentheses." if shown else f"{subject}."
    yield from table_notes.of_models(compared, options.allow_for_search)
    if any(map(compared.is_split, STATISTICS)):
        yield (
            "A statistic is shown only among models that it can compare, with a row for each such set: "
            "R² needs the same left side, and AIC and the like also the same rows, weights and kind of likelihood."
        )
    yield from table_notes.of_statistics(compared)
    yield from table_notes.of_tests(compared)
