"""What a table holds, as plain lists."""

import math

from regsel_formula.tables import ReadOptions, open_table
from regsel_formula.tables.model import Labels, Request


def scan(data, *names, as_factor=(), dot=False, compared=(), **options):
    table = open_table(data, ReadOptions(**options))
    names = names or table.names
    return table.scan(
        Request(names, frozenset(as_factor), frozenset(names if dot else ()), frozenset(compared))
    )


def values(column):
    if isinstance(column, Labels):
        return [None if code < 0 else column.levels[code] for code in column.codes]
    return [None if math.isnan(value) else value for value in column.tolist()]


def contents(scanned):
    found = {}
    for chunk in scanned.chunks():
        for name, column in chunk.columns.items():
            found.setdefault(name, []).extend(values(column[:]))
    return found


def read(data, *names, **options):
    return contents(scan(data, *names, **options))


def first_column(data, *names, **options):
    return next(iter(next(scan(data, *names, **options).chunks()).columns.values()))[:]
