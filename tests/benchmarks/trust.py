"""Clustered errors and all pairs, beside their peers; and what p_search adds to printing a result.

Run: python tests/benchmarks/trust.py
"""

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from harness import Row, best_time, print_table, r_time
from sklearn.datasets import load_diabetes
from statsmodels.stats.multicomp import pairwise_tukeyhsd

import regsel_formula as rs


def table(n, p, groups):
    rng = np.random.default_rng([n, p])
    x, g = rng.normal(size=(n, p)), rng.integers(groups, size=n)
    y = x[:, ::3].sum(axis=1) / 4 + rng.normal(size=groups)[g] + rng.normal(size=n)
    return pd.DataFrame(x).add_prefix("x").assign(g=g, y=y)


def clusters(n, p, groups):
    data, job = table(n, p, groups), f"clustered errors, {n:,} × {p}, {groups:,} clusters"
    formula = "y ~ " + " + ".join(data.columns[:p])
    ours = best_time(lambda: rs.fit(f"{formula} | robust(cluster=g)", data).coef_table)
    theirs = best_time(
        lambda: smf.ols(formula, data).fit(cov_type="cluster", cov_kwds={"groups": data.g}).bse
    )
    yield Row(job, ours, "statsmodels", theirs, 2)
    if n < 10**6:
        yield Row(job, ours, "R sandwich", r_time("", f"vcovCL(lm({formula}, d), ~g)", data, ["sandwich"]), 2)


def pairs(groups):
    data, job = table(2000, 0, groups), f"all pairs of {groups} levels, with the fit"
    ours = best_time(lambda: rs.fit("y ~ C(g)", data).differences("g", pairs="all"))
    yield Row(job, ours, "statsmodels", best_time(lambda: pairwise_tukeyhsd(data.y, data.g), 1), 2)
    yield Row(job, ours, "R TukeyHSD", r_time("", "TukeyHSD(aov(y ~ factor(g), d))", data), 2)


def p_search(formula, data):
    """The first printing of each result is timed, as later ones have the table already."""
    results = [rs.fit(formula, data) for _ in range(3)]
    ours = min(best_time(result.selective, 1) for result in results)
    note = f"{len(results[0].coef)} coefficients, {results[0].selective().attrs['method']}"
    return Row(f"{formula}, {len(data):,} × {data.shape[1] - 1}", ours, note=note)


def jobs():
    diabetes = load_diabetes(as_frame=True).frame
    yield p_search("y ~ (x1+x2+x3)^2 | select(Cp, method=backward)", pd.read_csv("docs/examples/cement.csv"))
    for rest in (
        ". | select(BIC)",
        ". | select(F, method=stepwise)",
        ". | select(CV)",
        "quad(.) | select(BIC, method=best)",
    ):
        yield p_search(f"target ~ {rest}", diabetes)
    for p, search in (30, "AIC"), (50, "AIC"), (50, "AIC, method=stepwise"), (150, "AIC, method=stepwise"):
        yield p_search(f"y ~ . | select({search})", table(1000, p, 1).drop(columns="g"))
    for shape in (500, 5, 50), (50_000, 20, 5000), (1_000_000, 20, 100_000):
        yield from clusters(*shape)
    for groups in 4, 30:
        yield from pairs(groups)


if __name__ == "__main__":
    print_table(list(jobs()))
