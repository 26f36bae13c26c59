"""What a formula would search, without fitting it."""

from dataclasses import dataclass
from functools import partial

from regsel_formula.design.design import check_markers, learn_design
from regsel_formula.design.formula import resolve
from regsel_formula.design.hierarchy import needs
from regsel_formula.design.model_frame import ModelFrame
from regsel_formula.directives.family import family_of, response_coding
from regsel_formula.directives.posing import size_rules
from regsel_formula.directives.select import SELECT
from regsel_formula.language.options import Directive
from regsel_formula.language.plan import Plan, find_terms
from regsel_formula.models.glm.totals import Totals
from regsel_formula.search.counting import count_models
from regsel_formula.tables.model import Table


@dataclass(frozen=True, slots=True)
class Preview:
    """A formula's candidate terms, and the size of its search.

    Attributes:
        models: How many are admissible under the first search, or select's defaults; a bound unless `is_exact`.
        rows, columns: Known only with data. The intercept counts as a column.
    """

    terms: list[str]
    models: int
    is_exact: bool
    rows: int | None = None
    columns: int | None = None


def preview(plan: Plan, table: Table | None) -> Preview | None:
    """None if the terms depend on a table that was not given."""
    if table is None and plan.has_dot:
        return None
    if table is None:
        expansion, rows, columns = plan.expansion(), None, None
        factors = {name for name, variable in expansion.variables.items() if variable.as_factor}
        terms = [
            term for term in expansion.terms if all(k == 1 or name not in factors for name, k in term.powers)
        ]
    else:
        formula = resolve(plan, response_coding(plan), table.header)
        design = learn_design(ModelFrame.of(table.scan(formula.request), formula))
        check_markers(design.frame)
        if not (family := family_of(plan, design.encoder.coding)).is_normal:
            design.frame.reduce(
                partial(Totals.of, design.encoder, family), Totals.merge, "reading"
            )  # checks the range
        expansion, layout = formula.expansion, design.encoder.layout
        terms, factors, rows, columns = (
            list(layout.terms),
            set(layout.levels),
            design.schema.n,
            len(layout.columns),
        )
    searches = (own for own in plan.directives if own.name in ("select", "average", "lasso"))
    select = next(searches, Directive(SELECT, plan.right_side))
    needed = needs(terms, factors, expansion.variables, select["hierarchy"] == "strong")
    kept = find_terms(select["keep"] or (), terms, expansion.variables, "a candidate term")
    count, is_exact = count_models(needed, *size_rules(select, needed, kept))
    return Preview([term.name for term in terms], count, is_exact, rows, columns)
