"""Between the user's objects and ours: tables in, tables out, and warnings."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from functools import wraps
from typing import Any, cast

import numpy as np
import pandas as pd

from regsel_formula.design.caching import cached
from regsel_formula.directives.analysis import Columns
from regsel_formula.errors import RegselError, RegselWarning, suggest
from regsel_formula.linalg.threads import threads_for
from regsel_formula.models.estimate import Estimate
from regsel_formula.tables import ReadOptions, open_table
from regsel_formula.tables.model import Table

# The keywords of R and pandas that have another place here.
_KEYWORDS_ELSEWHERE = {
    "family": "It goes in the formula: y ~ x | family(binomial).",
    "weights": "They go in the formula: y ~ x | weights(w).",
    "subset": "It goes in the formula: y ~ x | where(age >= 18).",
    "offset": "It goes in the formula: y ~ x + offset(log(years)).",
    "cluster": "It goes in the formula: y ~ x | robust(cluster=id).",
    "type": 'Give scale="response" or scale="link".',
    "sep": 'Did you mean "delimiter"?',
    "na_values": 'Did you mean "missing"?',
}


_READ_OPTIONS = [option.name for option in fields(ReadOptions)]


def on_one_blas_thread[Method: Callable[..., Any]](method: Method) -> Method:
    """For a method of a result of one model, whose matrices may be too small to repay BLAS's threads."""

    @wraps(method)
    def limited(result: Any, *arguments: Any, **options: Any) -> Any:
        width = result._outcome.estimate.layout.width
        with threads_for(width, width):
            return method(result, *arguments, **options)

    return cast(Method, limited)


def read_table(data: object, options: Mapping[str, Any]) -> Table:
    known = _READ_OPTIONS
    for name in options.keys() - known:
        cure = _KEYWORDS_ELSEWHERE.get(name) or suggest(name, known, "options")
        raise RegselError(f'There is no option "{name}". {cure}')
    return open_table(data, ReadOptions(**options))


def warn(texts: Iterable[str], depth: int = 1) -> None:
    """Points at the user's own call, which is `depth` calls above the caller of this."""
    for text in texts:
        warnings.warn(text, RegselWarning, stacklevel=2 + depth)


def labels(names: Iterable[str]) -> pd.Index:
    return _index(tuple(names)).view()


@cached(64, len)  # for a small table, building the labels is most of the cost
def _index(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(names)


def numbers(table: Columns, index: pd.Index) -> pd.DataFrame:
    """Of columns that are all floats."""
    return pd.DataFrame(np.array([*table.values()]).T, index, labels(table), copy=False)


def row(values: Mapping[str, Any]) -> pd.Series:
    return pd.Series(np.array([*values.values()], dtype=object), labels(values), copy=False)


def frame(table: Columns) -> pd.DataFrame:
    return pd.DataFrame(dict(table), copy=True)


def transformed_scale(estimate: Estimate, scale: str | None) -> str | None:
    """The left side, if values on that scale are not in the response's own units."""
    is_transformed = estimate.family.is_normal and estimate.encoder.inverse.steps and scale != "response"
    return estimate.encoder.response.name if is_transformed else None


def labelled(table: pd.DataFrame, scale: str | None) -> pd.DataFrame:
    """With the name of its scale above the index, where it prints."""
    return table.rename_axis(columns=scale) if scale else table


def joined(predictions: Iterable[pd.DataFrame], scale: str | None) -> pd.Series | pd.DataFrame:
    """A Series where there is no interval. `scale` names a transformed one."""
    parts = list(predictions)
    table = pd.concat(parts) if len(parts) > 1 else parts[0]
    return (
        labelled(table, scale) if "lower" in table else table["fit"].rename(scale) if scale else table["fit"]
    )
