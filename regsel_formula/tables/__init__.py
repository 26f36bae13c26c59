"""Reading any table or file as chunks of columns. Importing this package loads no numerical library."""

from typing import TYPE_CHECKING

from regsel_formula.tables.options import ReadOptions

if TYPE_CHECKING:
    from regsel_formula.tables.model import Table

__all__ = ["ReadOptions", "open_table"]
_NO_OPTIONS = ReadOptions()


def open_table(data: object, options: ReadOptions = _NO_OPTIONS) -> Table:
    """A table from any library, a dict of arrays, a path or glob, or "-" for standard input."""
    from regsel_formula.tables.opening import open_any

    return open_any(data, options)
