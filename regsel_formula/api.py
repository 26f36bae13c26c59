"""The functions that users call."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from regsel_formula.directives import runner
from regsel_formula.errors import RegselError, suggest
from regsel_formula.language.plan import Plan, response_of
from regsel_formula.report import saving
from regsel_formula.report.comparison import ComparedModel, SideBySide
from regsel_formula.result import Comparison, Result, as_result, read_table, warn
from regsel_formula.result.groups import GroupResults


# A formula with by() gives GroupResults. A union here would make every caller's type checker object to
# `result.coef`, so the return type is left open.
def fit(formula: str, data: object, **options: Any) -> Any:
    """Choose and fit a model. Returns a Result, or with `by` a GroupResults.

    `data` is a pandas, Polars, Arrow or Dask table, a dict of arrays, or a path or glob (CSV, TSV, Excel,
    Parquet, Stata, SPSS, SAS). It is never changed. `options` settle what a file leaves open: `sheet`, `encoding`,
    `header`, `delimiter`, `decimal`, `thousands`, `skip`, `missing`, `na`, `dates` and `scheduler`.
    `rs.help()` lists the directives.

    >>> rs.fit("y ~ (x1+x2+x3)^2 | select(Cp, method=backward)", cement).terms
    ['x1', 'x2']
    """
    plan = runner.parse(formula)
    response_of(plan)
    outcome = runner.run(plan, read_table(data, options))
    warn(outcome.all_warnings)
    return as_result(outcome)


def parse(formula: str) -> Plan:
    """Check a formula without data. Raises FormulaError, which underlines the fault.

    >>> rs.parse("y ~ quad(a, b)").terms
    ['a', 'b', 'a^2', 'b^2', 'a:b']
    """
    return runner.parse(formula)


def load(path: str | os.PathLike[str]) -> Any:
    """Open what `save` wrote. It prints and predicts, but holds no rows.

    >>> rs.fit("y ~ x1 + x2", cement).save("model.json")
    >>> rs.load("model.json").formula
    'y ~ x1 + x2'
    """
    return as_result(saving.read(path))


def compare(*results: Result | Mapping[Any, Result] | Sequence[Result], **options: Any) -> Comparison:
    """Set models side by side: several results, or a mapping of names to them, such as the groups of `by`.

    `show` says what follows each coefficient: "se" (the default), "limits" or "p", or a list of them. `ratios=True`
    gives odds or rate ratios, `decimals` fixes the decimals, and `labels` maps coefficients to their names in the
    table. After a search, limits and p-values allow for it, unless `selective=False`.

    >>> rs.compare(rs.fit("y ~ x1", cement), rs.fit("y ~ x1 + x2", cement)).tests.F.round(1).tolist()
    [208.6]
    """
    given: Any = (
        results[0] if len(results) == 1 and isinstance(results[0], Mapping | list | tuple) else results
    )
    if isinstance(given, GroupResults):
        return Comparison._of(given._compared, options)
    pairs = (
        list(given.items())
        if isinstance(given, Mapping)
        else [(f"({i})", own) for i, own in enumerate(given, 1)]
    )
    for name, result in pairs:
        if not isinstance(result, Result):
            cure = "Give the groups of by() alone, or one group's result." * isinstance(result, Mapping)
            raise RegselError(
                f"{name} is a {type(result).__name__}, not a model. {cure or 'Give what rs.fit or rs.load gives.'}"
            )
    models = {str(name): ComparedModel.of(result._outcome) for name, result in pairs}
    if not models or len(models) < len(pairs):
        raise RegselError(
            "compare needs at least one model, and a different name for each: "
            'rs.compare(a, b), or with names rs.compare({"crude": a, "adjusted": b}).'
        )
    return Comparison._of(SideBySide(models), options)


def help(directive: str | None = None) -> None:
    """Print what the directives do; or one directive, with its options.

    >>> rs.help("order")
    order(alpha=0.05)
        Test the terms of the highest degree together; unless they are significant, drop them and go down.
        alpha: The level of each test. Default: 0.05.
    """
    known = runner.DIRECTIVES
    if directive is None:
        print("\n".join(signature.manual(options=False) for signature in known.values()))
    elif signature := known.get(str(directive).casefold()):
        print(signature.manual())
    else:
        raise RegselError(
            f'There is no directive "{directive}". {suggest(str(directive), known, "directives")}'
        )
