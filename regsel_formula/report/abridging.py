"""How much of a long table of models goes into a file or a plot."""

from dataclasses import replace

from regsel_formula.directives.analysis import Analysis, ResultTable

# A search can list a million models, and the PRESS of each costs a pass over the rows.
_MOST_MODELS, _MOST_ROWS_VISITED = 1000, 5_000_000


def abridged(analysis: Analysis) -> Analysis:
    """One in which every `in_full` is quick."""
    most = min(_MOST_MODELS, _MOST_ROWS_VISITED // analysis.estimate.n)
    return replace(analysis, tables=[_capped(table, most) for table in analysis.tables])


def _capped(table: ResultTable, most: int) -> ResultTable:
    longer = table.longer
    if longer is None or most <= table.facts["shown"]:
        return replace(table, longer=None)
    return replace(table, longer=lambda _: longer(most))
