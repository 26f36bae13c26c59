"""The saved format: strict, versioned JSON with no rows of data. docs/saved-models.md describes it."""

import hashlib
import json
import math
import os
import struct
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from regsel_formula.design.batch import RowCounts
from regsel_formula.directives.analysis import Analysis, GroupedAnalysis, ResultTable
from regsel_formula.errors import DataError
from regsel_formula.models.ftest import FTest
from regsel_formula.report.abridging import abridged
from regsel_formula.report.migrations import MIGRATIONS
from regsel_formula.report.saved_model import (
    estimate_from_dict,
    estimate_to_dict,
    full_from_dict,
    full_to_dict,
    number_from_json,
    variable_from_text,
)
from regsel_formula.tables.model import plain_level

FORMAT, VERSION = "regsel-formula", 2
_ROW_COUNTS = ("read", "by_where", "missing", "zero_weight")
_CURE = "Name a file that save() or --save wrote, or fit and save the model again."

# Tables alone are a Validation or a Stability, which only a pickle holds.
type Outcome = Analysis | GroupedAnalysis | Sequence[ResultTable]


def to_dict(outcome: Outcome) -> dict[str, Any]:
    if isinstance(outcome, Analysis):
        body = strict(_analysis_to_dict(outcome))
    elif isinstance(outcome, GroupedAnalysis):
        body = strict(_grouped_to_dict(outcome))
    else:
        body = strict({"findings": [_table_to_dict(table) for table in outcome]})
    return {"format": FORMAT, "format_version": VERSION, **body, "checksum": _checksum(body)}


def to_json(document: dict[str, Any]) -> str:
    """One line for each key: easy to skim, and not a line for each number of a matrix."""
    lines = (f"  {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in document.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def read(path: str | os.PathLike[str]) -> Analysis | GroupedAnalysis:
    try:
        document = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}. {_CURE}") from None
    except (ValueError, RecursionError) as error:
        raise DataError(
            f"{path} is not a saved model, or is damaged: it is not whole JSON ({error}). {_CURE}"
        ) from None
    outcome = from_dict(document, os.fspath(path))
    if isinstance(outcome, Sequence):
        raise DataError(f"{path} is not a saved model. {_CURE}")
    return outcome


def from_dict(document: Any, name: str) -> Outcome:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise DataError(f"{name} is not a saved model. {_CURE}")
    version = document.get("format_version")
    if isinstance(version, int | float) and version > VERSION:
        raise DataError(
            f"{name} has format version {version}, which is newer than this release's {VERSION}. "
            "Upgrade regsel-formula to open it."
        )
    # "run" is where a config run records its circumstances.
    body = {k: v for k, v in document.items() if k not in ("format", "format_version", "checksum", "run")}
    try:
        if version in (*MIGRATIONS, VERSION) and document.get("checksum") == _checksum(body):
            for earlier in range(int(document["format_version"]), VERSION):
                body = MIGRATIONS[earlier](body)
            if "groups" in body:
                return _grouped_from_dict(body)
            if "model" in body:
                return _analysis_from_dict(body)
            return [_table_from_dict(table) for table in body["findings"]]
        fault = "it does not match its checksum"
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        fault = repr(error)
    raise DataError(f"{name} is damaged or was edited: {fault}. {_CURE}")


def strict(value: Any) -> Any:
    """As strict JSON has it: NaN is null, and infinity the text "Infinity"."""
    if type(value) in (str, int) or (type(value) is float and math.isfinite(value)):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind == "f" and np.isfinite(value).all():
        return value.tolist()
    if isinstance(value, (np.ndarray, np.generic)):
        return strict(value.tolist())
    if isinstance(value, dict):
        return {key: strict(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [strict(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else json.dumps(value)
    return value


def _fact(value: Any) -> Any:
    if value is None or value in ("Infinity", "-Infinity"):
        return number_from_json(value)
    return plain_level(value)  # a count, even if some tool wrote it as 3.0


_READ_CELL: dict[str, Callable[[Any], Any]] = {
    "label": lambda value: tuple(value) if isinstance(value, list) else value,
    "integer": int,
    "number": number_from_json,
}


def _checksum(body: dict[str, Any]) -> str:
    """Of the values, not the text, so that a tool may reformat the file or write 1.0 as 1."""
    return hashlib.sha256(json.dumps(_canonical(body), sort_keys=True).encode()).hexdigest()


def _canonical(value: Any) -> Any:
    """Each number, and each list of numbers, becomes the hexadecimal of its float64s, which is quick."""
    if isinstance(value, dict):
        return {key: _canonical(item) for key, item in value.items()}
    if type(value) in (int, float):
        return struct.pack("<d", value + 0.0).hex()
    if not isinstance(value, list):
        return value
    if set(map(type, value)) <= {int, float}:
        return [(np.array(value, "<f8") + 0.0).tobytes().hex()]
    return [_canonical(item) for item in value]


def _analysis_to_dict(analysis: Analysis) -> dict[str, Any]:
    estimate = analysis.estimate.with_zeros
    names, validations = estimate.layout.names, analysis.tables_of("validation")
    return {
        "formula": analysis.formula,
        "terms": analysis.terms,
        "coef": dict(zip(names, estimate.coef.tolist(), strict=True)),
        "criteria": dict(analysis.criteria),
        "coef_table": {
            column: dict(zip(names, values.tolist(), strict=True))
            for column, values in estimate.coef_table.items()
        },
        "raw_coef": estimate.raw_coef,
        "centers": dict(estimate.encoder.centers),
        "validation": dict(validations[-1].facts) if validations else None,
        "source": analysis.source,
        "candidates": analysis.candidates,
        "rows": {key: getattr(analysis.counts, key) for key in (*_ROW_COUNTS, "missing_in")},
        "signature": analysis.signature,
        "overall": analysis.overall and vars(analysis.overall),
        "weights": estimate.encoder.weight and estimate.encoder.weight.text,
        "where": [condition.text for condition in analysis.conditions],
        "robust": estimate.covariance.robust,
        "design_notes": analysis.design_notes,
        "notes": analysis.notes,
        "warnings": analysis.warnings,
        "findings": [_table_to_dict(table) for table in abridged(analysis).tables],
        "selective": analysis.selective and _table_to_dict(analysis.selective()),
        "percentiles": {
            column: own
            for column in analysis.estimate.encoder.column_variables
            if (own := analysis.percentiles(column))
        },
        "model": estimate_to_dict(analysis.estimate),
        "full": full_to_dict(full) if (full := analysis.full) and not analysis.is_full else None,
    }


def _test_from_dict(saved: dict[str, Any]) -> FTest:
    return FTest(
        int(saved["df"]), *(number_from_json(saved[key]) for key in ("df_resid", "SS", "F", "p_value"))
    )


def _analysis_from_dict(saved: dict[str, Any]) -> Analysis:
    rows, criteria = saved["rows"], saved["criteria"]
    estimate = estimate_from_dict(saved["model"], saved["weights"], saved["robust"])
    missing_in = {column: int(count) for column, count in rows["missing_in"].items()}
    return Analysis(
        **{
            key: saved[key]
            for key in ("source", "formula", "candidates", "design_notes", "notes", "warnings")
        },
        counts=RowCounts(**{key: int(rows[key]) for key in _ROW_COUNTS}, missing_in=missing_in),
        conditions=[variable_from_text(text) for text in saved["where"]],
        estimate=estimate,
        residuals=None,
        full=saved["full"] and full_from_dict(saved["full"], estimate.point),
        selective=saved["selective"] and cache(partial(_table_from_dict, saved["selective"])),
        signature=saved["signature"] and list(map(number_from_json, saved["signature"])),
        saved_overall=saved["overall"] and _test_from_dict(saved["overall"]),
        saved_percentiles=saved["percentiles"],
        criteria={name: int(criteria[name]) for name in ("n", "p")}
        | {
            name: number_from_json(criteria[name])
            for name in (*estimate.family.criteria, *criteria)
            if name not in ("n", "p")
        },
        tables=[_table_from_dict(table) for table in saved["findings"]],
    )


def _table_to_dict(table: ResultTable) -> dict[str, Any]:
    columns = [_column_to_dict(name, values) for name, values in table.in_full().items()]
    return {key: getattr(table, key) for key in ("kind", "title", "notes", "warnings", "early")} | {
        "facts": dict(table.facts),
        "columns": columns,
        "models": {name: _analysis_to_dict(analysis) for name, analysis in table.models.items()},
    }


def _column_to_dict(name: str, values: Any) -> dict[str, Any]:
    """The type tells the text "Infinity" from the number, and 1 from 1.0."""
    kinds = set(map(type, values.tolist() if isinstance(values, np.ndarray) else values))
    is_label = any(issubclass(kind, str | tuple | bool) for kind in kinds)
    return {
        "name": name,
        "type": "label" if is_label else "integer" if kinds == {int} else "number",
        "values": values,
    }


def _table_from_dict(saved: dict[str, Any]) -> ResultTable:
    columns = {each["name"]: list(map(_READ_CELL[each["type"]], each["values"])) for each in saved["columns"]}
    return ResultTable(
        **{key: saved[key] for key in ("kind", "title", "notes", "warnings", "early")},
        columns=columns,
        facts={name: _fact(value) for name, value in saved["facts"].items()},
        models={name: _analysis_from_dict(model) for name, model in saved["models"].items()},
    )


def _grouped_to_dict(grouped: GroupedAnalysis) -> dict[str, Any]:
    return {
        "source": grouped.source,
        "by": grouped.by.name,
        "by_text": grouped.by.text,
        "comparison": _table_to_dict(grouped.comparison),
        "half_widths": dict(grouped.half_widths),
        "skipped": [{"level": level, "reason": reason} for level, reason in grouped.skipped.items()],
        "groups": [
            {"level": level, **_analysis_to_dict(analysis)} for level, analysis in grouped.groups.items()
        ],
    }


def _grouped_from_dict(saved: dict[str, Any]) -> GroupedAnalysis:
    groups = {plain_level(group["level"]): _analysis_from_dict(group) for group in saved["groups"]}
    skipped = {plain_level(group["level"]): group["reason"] for group in saved["skipped"]}
    return GroupedAnalysis(
        saved["source"],
        variable_from_text(saved["by_text"]),
        groups,
        skipped,
        _table_from_dict(saved["comparison"]),
        {name: list(map(number_from_json, own)) for name, own in saved["half_widths"].items()},
    )
