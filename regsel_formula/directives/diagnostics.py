"""vif, influence and breusch_pagan: the directives that check a model."""

from typing import Any

import numpy as np

from regsel_formula.directives.analysis import ResultTable, as_columns
from regsel_formula.directives.study import Procedure, Study
from regsel_formula.inference import diagnostics
from regsel_formula.language.options import Directive, Option, switch, whole
from regsel_formula.models.family import Family


def _vif(study: Study, directive: Directive) -> list[ResultTable]:
    estimate = study.fit.estimate
    inflation, df = np.array(diagnostics.vif(estimate)), [len(own) for own in estimate.layout.coef_columns]
    columns = {
        "term": study.fit.names,
        "df": df,
        "GVIF": inflation,
        "GVIF^(1/df)": inflation ** (1 / np.maximum(df, 1)),
    }
    note = "GVIF^(1/df) reads as an ordinary variance inflation factor: 1 is none, and above 10 is severe."
    return [ResultTable("vif", "Variance inflation", columns, [note if df else "The model has no terms."])]


def _influence(study: Study, directive: Directive) -> list[ResultTable]:
    residuals, estimate = study.fit.residuals, study.fit.estimate
    measures, names = diagnostics.influence(residuals), estimate.layout.names
    # A row of leverage 1 has no distance, as the model cannot do without it.
    rows = np.argsort(-np.nan_to_num(measures["cooks"], nan=np.inf), kind="stable")[: directive["top"]]
    columns: dict[str, Any] = {
        "row": [residuals.source.scan.where_is(label) for label in residuals.table.index[rows]]
    }
    columns |= {name: values[rows] for name, values in measures.items()}
    if names:
        changes = diagnostics.dfbetas(residuals, rows)
        most = np.nan_to_num(np.abs(changes)).argmax(axis=1)
        columns["dfbetas"] = largest = changes[np.arange(len(rows)), most]
        columns["coefficient"] = np.where(np.isnan(largest), "", np.array(names)[most]).tolist()
    n, p = estimate.n, estimate.rank
    note = (
        "dfbetas is for the coefficient that the row moves most. Worth a look are a leverage above "
        f"{2 * p / n:.2g}, dffits beyond {2 * (p / n) ** 0.5:.2g} and dfbetas beyond {2 / n**0.5:.2g}."
    )
    title = f"Influence: the {len(rows):,} of {n:,} rows with the largest Cook's distance"
    return [ResultTable("influence", title, columns, [note], facts={"shown": min(len(rows), 30)})]


def _breusch_pagan(study: Study, directive: Directive) -> list[ResultTable]:
    row = diagnostics.breusch_pagan(study.fit.residuals, directive["studentize"])
    title = "Breusch-Pagan test" + ", studentized" * directive["studentize"]
    weights = "other weights" if study.fit.estimate.encoder.weight else "weights()"
    notes = [f"The variance changes with the terms. Try robust(), {weights}, or a logarithm of the response."]
    is_news = row["p_value"] < 0.05 and not study.fitter.robust
    return [ResultTable("breusch_pagan", title, as_columns([row], list(row)), notes * is_news)]


def _check_least_squares(directive: Directive, family: Family) -> None:
    if not family.is_normal:
        raise directive.error(None, *diagnostics.has_own_variance(family))


VIF = Procedure(
    name="vif",
    example="vif()",
    help="Each term's generalized variance inflation factor.",
    describe=_vif,
    needs_plain_fit=True,
)
INFLUENCE = Procedure(
    name="influence",
    example="influence(top=10)",
    help="The rows with the largest Cook's distance: their leverage, studentized residual, DFFITS and DFBETAS.",
    options=(Option("top", whole(1), "How many rows.", 10),),
    positional=1,
    describe=_influence,
    needs_plain_fit=True,
)
BREUSCH_PAGAN = Procedure(
    name="breusch_pagan",
    example="breusch_pagan()",
    help="The test that the variance of the errors does not change with the model's terms.",
    options=(Option("studentize", switch, "Koenker's form, which does not suppose normal errors.", True),),
    describe=_breusch_pagan,
    check_family=_check_least_squares,
    needs_plain_fit=True,
)
