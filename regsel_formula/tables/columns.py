"""Converting the arrays of NumPy, pandas and Arrow to columns of numbers or labels."""

import datetime
import decimal
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from regsel_formula.errors import DataError
from regsel_formula.quoting import quote_name
from regsel_formula.tables.model import Chunk, Column, Labels, Level, Request, level_text
from regsel_formula.tables.notation import PLAIN, Text

_NUMBERS = (int, float, decimal.Decimal, np.integer, np.floating)
_TIMES = (datetime.date, datetime.time, datetime.timedelta, pd.Period, np.datetime64, np.timedelta64)


def to_column(values: Any, name: str, request: Request) -> Column:
    """`values` is a NumPy, pandas or Arrow array of one dimension."""
    if type(values) is np.ndarray and values.dtype == np.float64:
        return values
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return _from_arrow(values, name, request)
    if isinstance(values, pd.Categorical):
        return _labels(values.codes, values.categories, declared=True)
    kind = values.dtype.kind
    if kind in "fiu" and isinstance(values, np.ndarray) and (kind == "f" or name not in request.as_factor):
        return values.astype(np.float64)
    if kind in "fiub" and isinstance(values.dtype, pd.SparseDtype):
        return to_column(np.asarray(values), name, request)
    if kind in "fiub" or isinstance(values.dtype, pd.ArrowDtype | pd.StringDtype):
        return _from_arrow(pa.array(values), name, request)
    if kind in "mM" and name not in request.as_factor:
        raise dates_refused(name, request)
    if kind in "mM":
        return _labels(*pd.factorize(pd.Index(values)))
    return _from_objects(np.asarray(values, dtype=object), name, request)


def array_of(series: pd.Series) -> Any:
    return series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array


def arrow_array(table: pa.Table | pa.RecordBatch, place: int) -> Any:
    """The column at this place. What was a pandas Categorical keeps its order, even if it was unordered."""
    values = table.column(place)
    if pa.types.is_dictionary(values.type) and table.schema.pandas_metadata:
        return values.cast(pa.dictionary(pa.int32(), values.type.value_type, ordered=True))
    return values


def arrow_chunk(batch: pa.Table | pa.RecordBatch, request: Request) -> Chunk:
    arrays = {name: arrow_array(batch, batch.schema.get_field_index(name)) for name in request.names}
    return Chunk(0, pd.RangeIndex(len(batch)), {n: to_column(a, n, request) for n, a in arrays.items()})


def concatenated(columns: Sequence[Any]) -> Any:
    """One column from its pieces. If some are labels, the numbers in the others become labels too."""
    if len(columns) == 1:
        return columns[0]
    labels = [column for column in columns if isinstance(column, Labels)]
    if len(labels) < max(len(columns), 1) and not any(column.levels for column in labels):
        numbers = (np.full(len(c.codes), np.nan) if isinstance(c, Labels) else c for c in columns)
        return np.concatenate([np.empty(0), *numbers])
    places: dict[Level, int] = {}
    codes = []
    for column in columns:
        own = column if isinstance(column, Labels) else _labels(*pd.factorize(column))
        codes.append(
            np.array([*(places.setdefault(x, len(places)) for x in own.levels), -1], np.int32)[own.codes]
        )
    declared = all(column.declared and column.levels == labels[0].levels for column in labels)
    kind = Text if any(isinstance(column, Text) for column in labels) else Labels
    return kind(np.concatenate(codes), tuple(places), declared)


def is_numeric(values: Any) -> bool:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return holds_numbers(values.type)
    return values.dtype.kind in "fiu"


def holds_numbers(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def cure(name: str, request: Request, advice: str, lead_in: str = "") -> str:
    """What to do about a column: leave it out, if only `.` asked for it, or follow the advice."""
    if name in request.from_dot:
        advice = f'leave it out with "- {quote_name(name)}", or {advice}'
    sentence = f"{lead_in} {advice}.".lstrip()
    return sentence[0].upper() + sentence[1:]


def dates_refused(name: str, request: Request) -> DataError:
    advice = (
        f"turn it into a number such as days since the start, or write C({quote_name(name)}) for categories"
    )
    return DataError(f'Column "{name}" holds dates or times. {cure(name, request, advice)}')


def time_text(value: Any) -> str:
    """A date or time as a level: the same from every library, and as a CSV file would have it."""
    return str(value).removesuffix(" 00:00:00")


def _unusable(name: str, kind: object, request: Request) -> DataError:
    advice = cure(name, request, "convert it to numbers or text")
    return DataError(f'Column "{name}" holds values of type {kind}, which a model cannot use. {advice}')


def _overflow_a_float(numbers: Any) -> bool:
    """Whether a float would round some of these whole numbers, and so merge identifiers of 17 digits."""
    return bool(((numbers > 2**53) | (numbers < -(2**53))).any())


def _labels(codes: Any, values: Sequence[Any], declared: bool = False) -> Labels:
    levels = [_level(value) for value in values]
    texts = [level_text(level) for level in levels]
    if len(set(texts)) == len(texts):
        return Labels(codes, tuple(levels), declared)
    places, distinct = pd.factorize(np.array(texts, dtype=object))  # 1 and "1" are one level
    return Labels(np.append(places, -1)[codes], tuple(distinct), declared)


def _level(value: Any) -> Level:
    if isinstance(value, _TIMES):
        return time_text(value)
    value = value.item() if isinstance(value, np.generic) else value
    return value if type(value) in (str, bool, int, float) else str(value)


def _from_arrow(values: Any, name: str, request: Request) -> Column:
    kind, types = values.type, pa.types
    if types.is_dictionary(kind):
        values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
        return _labels(_codes(values), values.dictionary.to_pylist(), kind.ordered)
    if types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind):
        values = values.cast(pa.large_string()).dictionary_encode()
        values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
        return Text(_codes(values), tuple(values.dictionary.to_pylist()))
    if types.is_boolean(kind):
        return Labels(np.asarray(values.cast(pa.int8()).fill_null(-1)), (False, True))
    if (
        types.is_integer(kind)
        and name in request.as_factor
        and _overflow_a_float(values.drop_null().to_numpy())
    ):
        return _labels(*pd.factorize(pd.arrays.ArrowExtensionArray(values)))
    if holds_numbers(kind) or types.is_null(kind):
        return np.asarray(values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
    if types.is_temporal(kind) and name not in request.as_factor:
        raise dates_refused(name, request)
    if types.is_nested(kind):
        raise _unusable(name, kind, request)
    return _from_objects(values.to_pandas().to_numpy(object), name, request)


def _codes(coded: pa.DictionaryArray) -> Any:
    return coded.indices.cast(pa.int32()).fill_null(-1).to_numpy()


def _from_objects(values: Any, name: str, request: Request) -> Column:
    present = ~pd.isna(values)
    kinds = set(map(type, values[present]))
    for kind in kinds:
        if issubclass(kind, _TIMES) and name not in request.as_factor:
            raise dates_refused(name, request)
        if not issubclass(kind, (str, bytes, np.bool_, pd.Interval, *_NUMBERS, *_TIMES)):
            raise _unusable(name, kind.__name__, request)
    if kinds and kinds <= {bool, np.bool_}:
        return Labels(np.where(present, values, -1).astype(np.int8), (False, True))
    if all(issubclass(kind, _NUMBERS) and not issubclass(kind, _TIMES) for kind in kinds):
        if name in request.as_factor and _overflow_a_float(values[present]):
            return _labels(*pd.factorize(values))
        return np.where(present, values, np.nan).astype(np.float64)
    if any(issubclass(kind, bytes) for kind in kinds):
        raise _unusable(name, "bytes", request)
    codes, distinct = pd.factorize(values)
    labels = _labels(codes, [level_text(_level(value)) for value in distinct])
    if any(issubclass(kind, _NUMBERS) for kind in kinds):  # numbers, some of them perhaps typed as text
        numbers = PLAIN.numbers(pa.array(labels.levels))
        if numbers is not None:
            return np.append(numbers, np.nan).take(labels.codes)
    return Text(labels.codes, labels.levels)
