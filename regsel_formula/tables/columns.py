"""Converting the arrays of NumPy, pandas and Arrow to columns of numbers, labels or dates."""

import datetime
import decimal
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from regsel_formula.errors import DataError
from regsel_formula.quoting import quote_name
from regsel_formula.tables.dates import could_be_dates, typed_dates
from regsel_formula.tables.levels import are_codes, as_labels, relabelled
from regsel_formula.tables.model import (
    EXACT_LIMIT,
    Chunk,
    Column,
    Dates,
    Labels,
    Level,
    Request,
    level_text,
    time_text,
)
from regsel_formula.tables.notation import PLAIN, Text

_NUMBERS = (int, float, decimal.Decimal, np.integer, np.floating)
_DURATIONS = (datetime.timedelta, np.timedelta64)
_TIMES = (datetime.date, datetime.time, pd.Period, np.datetime64, *_DURATIONS)


def to_column(values: Any, name: str, request: Request) -> Column | Dates:
    """`values` is a NumPy, pandas or Arrow array of one dimension."""
    if type(values) is np.ndarray and values.dtype == np.float64:
        return values
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return _from_arrow(values, name, request)
    if isinstance(values, pd.Categorical):
        categories = (
            values.categories.to_numpy() if values.categories.dtype.kind == "f" else values.categories
        )
        return _categorical(values.codes, categories, True, name, request)
    kind = values.dtype.kind
    if isinstance(values.dtype, pd.SparseDtype):
        return to_column(values.to_dense(), name, request)
    if kind in "fiu" and isinstance(values, np.ndarray):
        return _from_numbers(values, name, request)
    if kind == "b" and isinstance(values, np.ndarray):
        return Labels(values.view(np.int8), (False, True))
    if kind in "fiub" or isinstance(values.dtype, pd.ArrowDtype | pd.StringDtype):
        return _from_arrow(pa.array(values), name, request)
    if kind in "mM":
        return _from_times(values, kind == "m", name, request)
    return _from_objects(np.asarray(values, dtype=object), name, request)


def array_of(series: pd.Series | pd.Index) -> Any:
    return series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array


def pandas_index(schema: pa.Schema) -> list[str]:
    """The columns that were the index of a pandas table."""
    return [name for name in (schema.pandas_metadata or {}).get("index_columns", ()) if isinstance(name, str)]


def ordered_columns(schema: pa.Schema) -> frozenset[str]:
    """The dictionaries whose order is the user's own: ordered ones, pandas Categoricals and Polars Enums."""
    fields = [field for field in schema if pa.types.is_dictionary(field.type)]
    described = (schema.pandas_metadata or {}).get("columns", ()) if fields else ()
    categorical = {column.get("field_name") for column in described if column["pandas_type"] == "categorical"}
    # Polars once marked an Enum only by a key in the field's metadata, and its files still have that.
    enums = {field.name for field in fields if any(b"ENUM" in key for key in field.metadata or ())}
    return frozenset(
        field.name for field in fields if field.type.ordered or field.name in categorical | enums
    )


def arrow_arrays(table: pa.Table | pa.RecordBatch, places: Iterable[int]) -> list[Any]:
    """The columns at these places, with every order of levels marked in the type."""
    ordered, names = ordered_columns(table.schema), table.schema.names
    arrays = [(names[place], table.column(place)) for place in places]
    return [
        a.cast(pa.dictionary(pa.int32(), a.type.value_type, True)) if n in ordered else a for n, a in arrays
    ]


def arrow_chunk(batch: pa.Table | pa.RecordBatch, request: Request) -> Chunk:
    arrays = zip(
        request.names, arrow_arrays(batch, map(batch.schema.get_field_index, request.names)), strict=True
    )
    return Chunk(0, pd.RangeIndex(len(batch)), {name: to_column(a, name, request) for name, a in arrays})


def concatenated(columns: Sequence[Any]) -> Any:
    """One column from its pieces. If some are labels, the numbers in the others become labels too."""
    if len(columns) == 1:
        return columns[0]
    if any(isinstance(column, Dates) for column in columns):  # then the others are only missing values
        dates = [c if isinstance(c, Dates) else Dates.missing(len(getattr(c, "codes", c))) for c in columns]
        return Dates(np.concatenate([d.local for d in dates]), np.concatenate([d.offset for d in dates]))
    labels = [column for column in columns if isinstance(column, Labels)]
    if len(labels) < max(len(columns), 1) and not any(column.levels for column in labels):
        numbers = (np.full(len(c.codes), np.nan) if isinstance(c, Labels) else c for c in columns)
        return np.concatenate([np.empty(0), *numbers])
    if labels and all(type(c) is type(labels[0]) and c.levels is labels[0].levels for c in columns):
        return replace(labels[0], codes=np.concatenate([column.codes for column in labels]))
    places: dict[Level, int] = {}
    codes = []
    for own in (column if isinstance(column, Labels) else as_labels(column) for column in columns):
        codes.append(
            np.array([*(places.setdefault(x, len(places)) for x in own.levels), -1], np.int32)[own.codes]
        )
    declared = all(column.declared and column.levels == tuple(places) for column in labels if column.levels)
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
        f"name it for a trend in days, or write C({quote_name(name)}) for categories"
        if name in request.from_dot
        else f"turn it into a number such as days since the start, or write C({quote_name(name)}) for categories"
    )
    return DataError(f'Column "{name}" holds dates or times. {cure(name, request, advice)}')


def durations_refused(name: str) -> DataError:
    return DataError(
        f'Column "{name}" holds durations, which cannot be compared. Turn it into a number such as hours.'
    )


def unusable(name: str, kind: object, request: Request) -> DataError:
    advice = cure(name, request, "convert it to numbers of at most 64 bits, or to text")
    return DataError(f'Column "{name}" holds values of type {kind}, which a model cannot use. {advice}')


def _from_numbers(values: Any, name: str, request: Request) -> Column:
    """From a NumPy array of floats or integers."""
    if values.dtype == np.float16:
        return np.asarray(_float16_decimals()[values.view(np.uint16)])
    if values.dtype == np.float32 and request.needs_exact(name):
        # Arrow prints the shortest decimal that gives the float32 back, such as 0.3 for 0.30000001192.
        repeats = len(set(values[:200].tolist())) < 100
        codes, distinct = pd.factorize(values, use_na_sentinel=False) if repeats else (slice(None), values)
        return np.asarray(pa.array(distinct).cast(pa.string()).cast(pa.float64()).to_numpy()[codes])
    if values.dtype.kind != "f" and name in request.as_factor and _overflow_a_float(values):
        return _labels(*pd.factorize(values))
    return np.asarray(values, np.float64)


@cache
def _float16_decimals() -> Any:
    """The shortest decimal for each of the 65,536 values."""
    with np.errstate(invalid="ignore"):
        return np.arange(2**16, dtype=np.uint16).view(np.float16).astype(str).astype(np.float64)


def _overflow_a_float(numbers: Any) -> bool:
    """Whether a float could round some of these whole numbers, and so merge identifiers of 17 digits."""
    return bool(numbers.max(initial=0) >= EXACT_LIMIT or numbers.min(initial=0) <= -EXACT_LIMIT)


def _from_times(values: Any, are_durations: bool, name: str, request: Request) -> Column | Dates:
    """From an array of dates, timestamps or durations."""
    _check_times(not are_durations, are_durations, name, request)
    if name in request.compared or name in request.trends:
        return typed_dates(values)
    return _labels(*pd.factorize(pd.Index(values.to_pandas() if hasattr(values, "to_pandas") else values)))


def _check_times(are_dates: bool, are_durations: bool, name: str, request: Request) -> None:
    if not (request if are_dates else replace(request, trends=frozenset())).takes_dates(name):
        raise dates_refused(name, request)
    if are_durations and name in request.compared:
        raise durations_refused(name)


def _labels(codes: Any, values: Iterable[Any], declared: bool = False) -> Labels:
    levels = tuple(values.tolist() if isinstance(values, pd.Index) and values.dtype.kind in "Oiu" else values)
    if set(map(type, levels)) in ({str}, {int}) and (
        isinstance(values, pd.Index) or len(set(levels)) == len(levels)
    ):
        return Labels(codes, levels, declared)
    return relabelled(Labels(codes, (), declared), map(_level, levels))


def _categorical(codes: Any, values: Iterable[Any], declared: bool, name: str, request: Request) -> Labels:
    labels = _labels(codes, values, declared)
    if name in request.compared and could_be_dates(labels.levels):
        return Text(labels.codes, tuple(map(level_text, labels.levels)), declared)
    return labels


def _level(value: Any) -> Level | None:
    if type(value) is str:
        return value
    if pd.isna(value) is True:
        return None
    if isinstance(value, _TIMES):
        return time_text(value)
    if isinstance(value, decimal.Decimal) and value.is_finite() and value == value.to_integral_value():
        return int(value)
    if isinstance(value, np.floating | decimal.Decimal):
        return float(str(value))
    value = value.item() if isinstance(value, np.generic) else value
    return value if type(value) in (str, bool, int, float) else str(value)


def _text(value: Any) -> str | None:
    level = _level(value)
    return None if level is None else level_text(level)


def _from_arrow(values: Any, name: str, request: Request) -> Column | Dates:
    kind, types = values.type, pa.types
    if types.is_dictionary(kind):
        return _categorical(*_decoded(values), kind.ordered, name, request)
    if types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind):
        codes, texts = _decoded(values.dictionary_encode())
        return Text(codes, tuple(texts))
    if types.is_boolean(kind):
        return Labels(np.asarray(values.cast(pa.int8()).fill_null(-1)), (False, True))
    if types.is_floating(kind):
        return _from_numbers(values.to_numpy(zero_copy_only=False), name, request)
    if holds_numbers(kind) or types.is_null(kind):
        numbers = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        if name in request.as_factor and _overflow_a_float(numbers[~np.isnan(numbers)]):
            return _labels(*pd.factorize(np.array(values.to_pylist(), dtype=object)))
        return _nearest_floats(values, numbers) if types.is_decimal(kind) else np.asarray(numbers)
    if types.is_timestamp(kind) or types.is_date(kind) or types.is_duration(kind):
        return _from_times(values, types.is_duration(kind), name, request)
    if types.is_nested(kind):
        raise unusable(name, kind, request)
    return _from_objects(values.to_pandas().to_numpy(object), name, request)


def _nearest_floats(decimals: Any, cast: Any) -> Column:
    """Arrow's own `cast` of decimals can miss by a bit, so that 0.35 would not equal 0.35."""
    if 0 <= decimals.type.scale <= 22 and not (np.abs(cast) > 10.0 ** (14 - decimals.type.scale)).any():
        return np.asarray(cast.round(decimals.type.scale))
    return np.asarray(decimals.cast(pa.string()).cast(pa.float64()).to_numpy(zero_copy_only=False))


def _decoded(coded: Any) -> tuple[Any, list[Any]]:
    """The codes and the values of a dictionary array. Values repeat where its chunks' dictionaries differ.

    Arrow could unify those, but not if they hold nulls, nor keep the order of the fullest.
    """
    chunks = coded.chunks if isinstance(coded, pa.ChunkedArray) else [coded]
    if not chunks:
        return np.empty(0, np.int32), []

    def values_of(dictionary: pa.Array) -> list[Any]:  # NumPy's floats keep their width
        is_float = pa.types.is_floating(dictionary.type)
        return list(dictionary.to_numpy(zero_copy_only=False) if is_float else dictionary.to_pylist())

    fullest = max((chunk.dictionary for chunk in chunks), key=len)
    codes, values = [], values_of(fullest)
    for chunk in chunks:
        own = chunk.indices.cast(pa.int32()).fill_null(-1).to_numpy()
        if not chunk.dictionary.equals(fullest):
            own = np.where(own < 0, own, own + len(values))
            values += values_of(chunk.dictionary)
        codes.append(own)
    return codes[0] if len(codes) == 1 else np.concatenate(codes), values


def _from_objects(values: Any, name: str, request: Request) -> Column:
    present = ~pd.isna(values)
    kinds = set(map(type, values[present]))
    for kind in kinds:
        if issubclass(kind, _TIMES):
            _check_times(
                issubclass(kind, datetime.date | np.datetime64), issubclass(kind, _DURATIONS), name, request
            )
        elif not issubclass(kind, (str, np.bool_, pd.Interval, *_NUMBERS)):
            raise unusable(name, kind.__name__, request)
    if kinds and kinds <= {bool, np.bool_}:
        return Labels(np.where(present, values, -1).astype(np.int8), (False, True))
    is_number = {issubclass(kind, _NUMBERS) and not issubclass(kind, _TIMES) for kind in kinds}
    if False not in is_number:
        if np.float16 in kinds or (np.float32 in kinds and request.needs_exact(name)):
            values = np.array([*map(_level, values)], dtype=object)
        if name in request.as_factor and not kinds <= {float} and _overflow_a_float(values[present]):
            return _labels(*pd.factorize(values))
        return np.where(present, values, np.nan).astype(np.float64)
    codes, distinct = pd.factorize(values)
    text = relabelled(Text(codes, ()), map(_text, distinct))
    if True in is_number and not (name in request.as_factor and are_codes([*map(str, text.levels)])):
        numbers = PLAIN.numbers(pa.array(text.levels))  # numbers, some of them perhaps typed as text
        if numbers is not None:
            return np.append(numbers, np.nan).take(text.codes)
    return text
