"""Tables as CSV, with every digit, and with text that a spreadsheet will not run."""

import csv
from collections.abc import Iterable
from typing import Any, TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from regsel_formula.directives.analysis import Analysis, Columns, GroupedAnalysis
from regsel_formula.report.abridging import abridged

_STARTS_A_FORMULA = ("=", "+", "-", "@")


def tables_of(outcome: Analysis | GroupedAnalysis) -> dict[str, list[list[Any]]]:
    """Each table's rows, the headings first. Those of groups are stacked, with the level in front."""
    if isinstance(outcome, Analysis):
        return {name: _rows(table) for name, table in _tables(outcome).items()}
    stacked = {"comparison": _rows(outcome.comparison.columns)}
    for level, analysis in outcome.groups.items():
        for name, (headings, *rows) in tables_of(analysis).items():
            stacked.setdefault(name, [[outcome.by.name, *headings]]).extend([level, *row] for row in rows)
    return stacked


def write_table(stream: TextIO, rows: Iterable[Iterable[Any]]) -> None:
    stream.write("\N{BYTE ORDER MARK}")  # without which Excel does not read UTF-8
    csv.writer(stream).writerows(map(_cell, row) for row in rows)


def write_numbers(stream: TextIO, parts: Iterable[pd.DataFrame]) -> None:
    """Each part as it comes. Missing is `nan`: an empty line would be no row to most readers."""
    for number, part in enumerate(parts):
        if not number:
            stream.write(",".join(part.columns) + "\n")
        sink = pa.BufferOutputStream()
        table = pa.table({name: pa.array(part[name].to_numpy()) for name in part.columns})
        pyarrow.csv.write_csv(table, sink, pyarrow.csv.WriteOptions(include_header=False))
        stream.write(sink.getvalue().to_pybytes().decode())


def _tables(analysis: Analysis) -> dict[str, Columns]:
    estimate, selective = analysis.estimate.with_zeros, analysis.selective and analysis.selective()
    names = estimate.layout.names[estimate.layout.intercept :]
    ratios = {"ratios": {"coefficient": names, **estimate.ratios}}
    return {
        "coefficients": {"coefficient": estimate.layout.names, **estimate.coef_table},
        **({"selective": {"coefficient": estimate.layout.names, **selective.columns}} if selective else {}),
        **(ratios if estimate.family.ratio and len(names) else {}),
        "criteria": {name: [value] for name, value in analysis.criteria.items()},
        **{name: table.in_full() for name, table in abridged(analysis).named_tables.items()},
    }


def _rows(table: Columns) -> list[list[Any]]:
    columns = (values.tolist() if isinstance(values, np.ndarray) else values for values in table.values())
    return [list(table), *map(list, zip(*columns, strict=True))]


def _cell(value: Any) -> Any:
    if isinstance(value, tuple):
        value = " + ".join(value) or "1"
    if isinstance(value, str):
        return f"'{value}" if value.lstrip().startswith(_STARTS_A_FORMULA) else value
    return "" if value != value else value  # NaN
