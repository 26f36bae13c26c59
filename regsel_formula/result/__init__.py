"""What `rs.fit` returns. A result is frozen: every table that it hands out is a new one."""

from regsel_formula.directives.analysis import Analysis, GroupedAnalysis
from regsel_formula.result.boundary import read_table, warn
from regsel_formula.result.comparison import Comparison
from regsel_formula.result.groups import GroupResults
from regsel_formula.result.held_out import Stability
from regsel_formula.result.optimum import Optimum
from regsel_formula.result.single import Result, Validation

__all__ = [
    "Comparison",
    "GroupResults",
    "Optimum",
    "Result",
    "Stability",
    "Validation",
    "as_result",
    "read_table",
    "warn",
]


def as_result(outcome: Analysis | GroupedAnalysis) -> Result | GroupResults:
    return GroupResults(outcome) if isinstance(outcome, GroupedAnalysis) else Result(outcome)
