"""stability: how much the choice owes to luck, by choosing again on samples of the rows."""

from dataclasses import replace
from functools import partial

from regsel_formula.directives.analysis import ResultTable
from regsel_formula.directives.coefficient_draws import CoefficientDraws
from regsel_formula.directives.frequencies import SelectionFrequencies
from regsel_formula.directives.study import Procedure, Study
from regsel_formula.errors import RegselError
from regsel_formula.language.options import SEED, Directive, Option, one_of, whole
from regsel_formula.progress import progress
from regsel_formula.resampling.draws import bootstrap, half
from regsel_formula.search.lockstep import together

_SAMPLES = {"bootstrap": (bootstrap, "bootstrap sample"), "half": (half, "half sample")}


def _describe(study: Study, stability: Directive) -> list[ResultTable]:
    design, reps = study.design, stability["reps"]
    (draw, noun), draws = _SAMPLES[stability["sample"]], CoefficientDraws(study)
    resamples = SelectionFrequencies(design, noun)
    samplers = (draw(design, stability["seed"], repeat) for repeat in range(reps))
    with progress("resampling", reps, "samples") as bar:
        for repeated in together(study.repeat_on(partial(study.fitter.resampled, own)) for own in samplers):
            try:
                if isinstance(repeated, RegselError):
                    raise repeated
                draws.add(repeated.fit)
                resamples.add(repeated)
            except RegselError as error:
                resamples.failures.append(error)
            bar.advance()
    resamples.require_one()
    total, chosen = resamples.models.total(), study.fit.mostly_in
    terms = resamples.shares("stability_terms", f"Stability: share of {total:,} {noun}s", study)
    models, counts = zip(*resamples.models.most_common(), strict=True)
    table = {"terms": list(models), "share": [count / total for count in counts]}
    note = (
        f"The model chosen on all rows was chosen in {resamples.models[chosen] / total:.1%} of the samples."
    )
    return [
        replace(terms, warnings=list(resamples.warnings())),
        ResultTable("stability_models", "The most frequent models", table, [note], facts={"shown": 5}),
        *draws.tables(),
    ]


STABILITY = Procedure(
    name="stability",
    example="stability(reps=200)",
    help="Repeat everything to the left on samples: what is chosen how often, and how the coefficients vary.",
    options=(
        Option("reps", whole(1, 1_000_000), "How many samples.", 200),
        Option(
            "sample",
            one_of("There is no sample", _SAMPLES),
            "bootstrap, or half the rows without replacement.",
            "bootstrap",
        ),
        SEED,
    ),
    positional=1,
    repeatable=False,
    needs_selection=True,
    describe=_describe,
    is_essential=True,
    repeats=True,
)
