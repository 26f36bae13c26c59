"""stability: how much the choice owes to luck, by choosing again on bootstrap samples."""

from dataclasses import replace

from regsel_formula.directives.analysis import ResultTable
from regsel_formula.directives.frequencies import SelectionFrequencies
from regsel_formula.directives.study import Procedure, Study
from regsel_formula.errors import RegselError
from regsel_formula.language.options import SEED, Directive, Option, whole
from regsel_formula.progress import progress
from regsel_formula.resampling.draws import bootstrap


def _describe(study: Study, stability: Directive) -> list[ResultTable]:
    design, reps = study.design, stability["reps"]
    resamples = SelectionFrequencies(design, "bootstrap sample")
    with progress("resampling", reps, "samples") as bar:
        for repeat in range(reps):
            sampler = bootstrap(design, stability["seed"], repeat)
            try:
                resamples.add(study.repeat_on(study.fitter.resampled(sampler)))
            except RegselError as error:
                resamples.failures.append(error)
            bar.advance()
    resamples.require_one()
    total, chosen = resamples.models.total(), tuple(study.fit.names)
    terms = resamples.shares("stability_terms", f"Stability: share of {total:,} bootstrap samples", study)
    models, counts = zip(*resamples.models.most_common(), strict=True)
    table = {"terms": list(models), "share": [count / total for count in counts]}
    note = (
        f"The model chosen on all rows was chosen in {resamples.models[chosen] / total:.1%} of the samples."
    )
    return [
        replace(terms, warnings=list(resamples.warnings())),
        ResultTable("stability_models", "The most frequent models", table, [note], facts={"shown": 5}),
    ]


STABILITY = Procedure(
    name="stability",
    example="stability(reps=200)",
    help="Repeat everything to the left on bootstrap samples: how often each term, and each model, is chosen.",
    options=(Option("reps", whole(1, 1_000_000), "How many samples.", 200), SEED),
    positional=1,
    repeatable=False,
    needs_selection=True,
    describe=_describe,
)
