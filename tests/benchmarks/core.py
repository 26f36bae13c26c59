"""Stepping, plain fits and resampling, beside their peers: python tests/benchmarks/core.py [job ...]"""

import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from harness import Row, best_time, print_table, r_time

import regsel_formula as rs


def simulated(n, p, active=10, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n, p))
    x[:, 1:] += 0.4 * x[:, :-1]
    y = x[:, rng.choice(p, active, replace=False)] @ rng.uniform(0.2, 1, active) + rng.standard_normal(n)
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


def ours(formula, data, repeats=5):
    return best_time(lambda: rs.fit(formula, data), repeats)


def backward():
    formula, data = "y ~ . | select(BIC, method=backward)", simulated(5_000, 100)
    theirs = r_time("", "step(lm(y ~ ., d), k=log(nrow(d)), trace=0)", data)
    yield Row("backward by BIC, 5,000 × 100", ours(formula, data), "R step", theirs, 200)
    data = simulated(30_000, 200)
    theirs = r_time("", 'regsubsets(y ~ ., d, nvmax=200, method="backward")', data, ["leaps"], repeats=3)
    yield Row("backward by BIC, 30,000 × 200", ours(formula, data), "leaps", theirs, 5)


def plain():
    data = simulated(1_000_000, 50)
    formula = "y ~ " + " + ".join(data.columns[:-1])
    tracemalloc.start()
    assert len(rs.fit(formula, data).coef_table) == 51
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    mine = best_time(lambda: rs.fit(formula, data).coef_table)
    theirs = best_time(lambda: smf.ols(formula, data).fit().bse, 2)
    note = f"{peak / 1e6:.0f} MB beyond the data"
    yield Row("fit and coefficient table, 1,000,000 × 50", mine, "statsmodels", theirs, 6, note)


def wide():
    formula, data = "y ~ . | select(BIC, method=forward, max_size=20)", simulated(2_000, 5_000, active=25)
    steps = len(rs.fit(formula, data).steps)
    yield Row("forward, 2,000 × 5,000", ours(formula, data, 3), note=f"{steps} steps")


# Our search, and R's on the rows b.
STEPS = {
    "stepwise from full": (
        "AIC, method=stepwise, start=full",
        "step(lm(y ~ ., b), direction='both', trace=0)",
    ),
    "backward": ("AIC, method=backward", "step(lm(y ~ ., b), direction='backward', trace=0)"),
    "forward": ("AIC, method=forward", "step(lm(y ~ 1, b), all, direction='forward', trace=0)"),
    "stepwise": ("AIC, method=stepwise", "step(lm(y ~ 1, b), all, direction='both', trace=0)"),
}
ALL_TERMS = "all <- reformulate(grep('^x', names(d), value=TRUE))"


def stability():
    """R's time goes with the number of steps, so each direction is timed where it takes few and where many."""
    for active in (3, 27):
        data = simulated(500, 30, active, seed=active)
        for name, (search, step) in STEPS.items():
            loop = f"for (i in 1:25) {{ b <- d[sample(nrow(d), replace=TRUE), ]; {step} }}"
            theirs = r_time(ALL_TERMS, loop, data, repeats=2, budget=3)
            mine = ours(f"y ~ . | select({search}) | stability(reps=500)", data, 3)
            job = f"stability(reps=500), {name}, 500 × 30, {active} real"
            yield Row(job, mine, "R step, 25 samples times 20", theirs and 20 * theirs, 30)


def groups():
    search, step = STEPS["backward"]
    for rows, p in [(30, 5), (60, 10), (200, 20)]:
        data = simulated(1_500 * rows, p, p // 2, seed=p).assign(g=np.arange(1_500 * rows) % 1_500)
        formula, loop = f"y ~ . | select({search}) | by(g)", f"for (b in split(d[-ncol(d)], d$g)) {step}"
        theirs = r_time("", loop, data[data.g < 150], repeats=2, budget=3)
        read = best_time(lambda f=formula, d=data: [own.criteria for own in rs.fit(f, d).values()], 2)
        job, note = f"backward in 1,500 groups of {rows} × {p}", f"{read:.2f} s with every group's criteria"
        yield Row(
            job, ours(formula, data, 3), "R step, 150 groups times 10", theirs and 10 * theirs, 10, note
        )


def streamed_groups():
    data = simulated(2_000_000, 10)
    with tempfile.TemporaryDirectory() as folder:
        for count in (5, 50, 1_500):
            data.assign(g=np.arange(len(data)) % count).to_parquet(path := Path(folder, "rows.parquet"))
            formula = "y ~ " + " + ".join(data.columns[:-1])

            def loop(path=path, formula=formula):
                return [smf.ols(formula, own).fit().bse for _, own in pd.read_parquet(path).groupby("g")]

            mine, note = ours(f"{formula} | by(g)", path, 2), f"{ours(formula, path, 2):.2f} s without by"
            yield Row(
                f"{count:,} groups, streamed, 2,000,000 × 10",
                mine,
                "statsmodels",
                best_time(loop, 1),
                2,
                note,
            )


def folds():
    search, data = "y ~ . | select(BIC, method=stepwise)", simulated(400_000, 40)
    alone, validated = ours(search, data), ours(f"{search} | validate(folds=10)", data)
    note = f"{validated / alone:.1f} times the search alone; the target is at most 4"
    yield Row("ten-fold validation of stepwise, 400,000 × 40", validated, note=note)


if __name__ == "__main__":
    jobs = [backward, plain, wide, stability, groups, streamed_groups, folds]
    print_table(row for job in jobs if job.__name__ in (sys.argv[1:] or [job.__name__]) for row in job())
