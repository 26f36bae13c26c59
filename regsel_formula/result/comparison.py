"""Models side by side, and the exports that they share with a single result."""

import math
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from typing import Any

import pandas as pd

from regsel_formula.errors import RegselError, suggest
from regsel_formula.files import replacing
from regsel_formula.report import exports, html
from regsel_formula.report.comparison import SideBySide
from regsel_formula.report.paper_table import STATISTICS, PaperTable, TableOptions, paper_table
from regsel_formula.report.sections import Section
from regsel_formula.report.text import as_text

type Path = str | os.PathLike[str]


class Exportable:
    """A result that can be written as the table of a paper. `options` are those of `rs.compare`."""

    __slots__ = ()

    def _table(self, **options: Any) -> PaperTable:
        raise NotImplementedError

    def _export(self, write: Callable[[PaperTable], str], path: Path | None, options: dict[str, Any]) -> str:
        text = write(self._table(**options))
        if path is not None:
            with replacing(path) as stream:
                stream.write(text)
        return text

    def to_latex(self, path: Path | None = None, **options: Any) -> str:
        """A `tabular` and its notes, which need no package. With a path, they are also written there.

        >>> print(rs.fit("y ~ x1", cement).to_latex().splitlines()[0])
        \\begin{tabular}{lrrrr}
        """
        return self._export(exports.as_latex, path, options)

    def to_markdown(self, path: Path | None = None, **options: Any) -> str:
        """As `to_latex`, a table in Markdown.

        >>> rs.fit("y ~ x1", cement).to_markdown().split()[:4]
        ['|', '|', 'Estimate', '|']
        """
        return self._export(exports.as_markdown, path, options)

    def to_html(self, path: Path | None = None, **options: Any) -> str:
        """As `to_latex`, an HTML table without any style, to go in a page.

        >>> rs.fit("y ~ x1", cement).to_html()[:7]
        '<table>'
        """
        return self._export(exports.as_html, path, options)

    def to_docx(self, path: Path, **options: Any) -> None:
        """Write the table as a Word file.

        >>> rs.fit("y ~ x1", cement).to_docx("table.docx")
        """
        content = exports.as_docx(self._table(**options))
        with replacing(path) as stream:
            stream.buffer.write(content)


def table_options(usual: dict[str, Any], given: dict[str, Any]) -> TableOptions:
    """Ratios have no standard errors, so unless `show` is given they get limits instead."""
    known = [option.name for option in fields(TableOptions)]
    for name in given.keys() - known:
        raise RegselError(f'A table has no option "{name}". {suggest(name, known, "options")}')
    options = usual | given
    if options.get("ratios") and "show" not in given:
        options["show"] = list(dict.fromkeys("limits" if own == "se" else own for own in options["show"]))
    return TableOptions(**options)


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Comparison(Exportable):
    """What `rs.compare` gives. It prints, shows in a notebook, and exports.

    >>> both = rs.compare({"small": rs.fit("y ~ x1", cement), "large": rs.fit("y ~ x1 + x2", cement)})
    >>> both.tests.against.tolist(), both.criteria.BIC.idxmin()
    (['small'], 'large')
    """

    _compared: SideBySide
    _options: TableOptions

    @classmethod
    def _of(cls, compared: SideBySide, options: dict[str, Any]) -> Comparison:
        return cls(compared, table_options(vars(TableOptions()), options))

    def _table(self, **options: Any) -> PaperTable:
        return paper_table(self._compared, table_options(vars(self._options), options))

    def _sections(self) -> Iterable[Section]:
        return [self._table().section()]

    def __repr__(self) -> str:
        return as_text(self._sections())

    def _repr_html_(self) -> str:
        return html.fragment(self._sections())

    @property
    def coef(self) -> pd.DataFrame:
        """A column for each model; NaN where it lacks a coefficient. They are never ratios."""
        columns = {
            name: pd.Series(model.estimate.coef, list(map("".join, self._compared.row_names[name])), float)
            for name, model in self._compared.models.items()
        }
        return pd.concat(columns, axis=1, sort=False)

    @property
    def criteria(self) -> pd.DataFrame:
        """A row for each model. A value that cannot be compared with the other models' is NaN.

        Where the models fall into several sets, each is compared only within its own, which `set` numbers.
        """
        compared = self._compared
        found = {
            name: {k: v for own in compared.comparable(name) for k, v in own.items()} for name in STATISTICS
        }
        table = pd.DataFrame({name: own for name, own in found.items() if own}, list(compared.models))
        return table if compared.are_all_alike else table.assign(set=compared.sets)

    @property
    def tests(self) -> pd.DataFrame:
        """Of each model nested with an earlier one: `against`, `df`, `df_resid`, `F` or `chi2`, and `p_value`."""
        rows = {
            name: {"against": other, "df": test.df}
            | (
                {"df_resid": test.df_resid, "F": test.F}
                if test.df_resid < math.inf
                else {"chi2": test.F * test.df}
            )
            | {"p_value": test.p_value}
            for name, (other, test) in self._compared.tests.items()
        }
        return (
            pd.DataFrame.from_dict(rows, "index")
            if rows
            else pd.DataFrame(columns=["against", "df", "p_value"])
        )
