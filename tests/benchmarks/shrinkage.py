"""The lasso beside glmnet and scikit-learn, and averaging beside a refit of every model.

Run: python tests/benchmarks/shrinkage.py [lasso] [average] [reach] [first]
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from harness import Row, best_time, print_table, r_timer, run_r
from scipy import special
from sklearn.linear_model import LassoCV

import regsel_formula as rs


def table(n, p, correlation, family="gaussian", real=12):
    rng = np.random.default_rng([n, p, real])
    x = rng.normal(size=(n, p))
    for j in range(1, p):
        x[:, j] = correlation * x[:, j - 1] + np.sqrt(1 - correlation**2) * x[:, j]
    eta = x[:, rng.choice(p, min(real, p // 2), replace=False)] @ rng.normal(0, 0.5, min(real, p // 2))
    y = eta + rng.normal(size=n) if family == "gaussian" else rng.binomial(1, special.expit(eta))
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


def lasso():
    shapes = [(60_000, 120, 0.5), (300, 2500, 0), (300, 2500, 0.8), (1000, 300, 0.9), (100, 10, 0.5)]
    shapes = [(*shape, "gaussian") for shape in shapes]
    shapes += [(*shape, "binomial") for shape in [(60_000, 120, 0.5), (300, 2500, 0.5), (200, 10, 0.5)]]
    for n, p, correlation, family in shapes:
        data, job = (
            table(n, p, correlation, family).assign(k=np.arange(n) % 10 + 1),
            f"{family}, {n:,} × {p:,}, {correlation}",
        )
        formula = f"y ~ . | family({family}) | lasso(folds=k)"
        ours, result = best_time(partial(rs.fit, formula, data), 4), rs.fit(formula, data)
        call = f'fit <- cv.glmnet(x, d$y, family="{family}", foldid=d$k)'
        printed = run_r(
            f"x <- as.matrix(d[, 1:{p}])\n{r_timer(call, 4)}\ncat(min(fit$cvm))", data, ["glmnet"]
        )
        theirs, error = map(float, printed.split()[-2:]) if printed else (None, np.nan)
        target = {(60_000, "gaussian"): 4, (300, "gaussian"): 1}.get((n, family), 2)
        note = f"least CV {result.tables['lasso'].CV[0]:.5g}, against {error:.5g}"
        yield Row(job, ours, "cv.glmnet", theirs, target, note)
        if family == "gaussian":
            with warnings.catch_warnings(action="ignore"):
                peer = LassoCV(eps=0.01 if p > n else 1e-4, cv=10, n_jobs=-1)
                yield Row(job, ours, "LassoCV", best_time(partial(peer.fit, data.iloc[:, :p], data.y), 2), 2)


def average():
    """The peers' times are those of 2,000 random models, scaled to all 2^20."""
    data, rng = table(500, 20, 0.5, real=6), np.random.default_rng(0)
    x, y = np.column_stack([np.ones(500), data.iloc[:, :20]]), data.y.to_numpy()
    models = np.column_stack([np.ones(2000, bool), rng.random((2000, 20)) < 0.5])
    by_numpy = best_time(lambda: [np.linalg.lstsq(x[:, own], y) for own in models], 2) * 2**20 / 2000
    loop = "for (i in 1:2000) .lm.fit(x[, c(TRUE, runif(20) < 0.5), drop=FALSE], d$y)"
    printed = run_r(f"x <- cbind(1, as.matrix(d[, 1:20]))\n{r_timer(loop, 2)}", data)
    for criterion in "BIC", "AIC":
        formula = f"y ~ . | average({criterion})"
        ours, note = (
            best_time(partial(rs.fit, formula, data)),
            f"{len(rs.fit(formula, data).subsets):,} models",
        )
        job = f"{criterion}, 500 × 20"
        yield Row(job, ours, "a loop over NumPy's lstsq", by_numpy, 200, note)
        yield Row(
            job, ours, "a loop over R's .lm.fit", printed and float(printed.split()[-1]) * 2**20 / 2000, 200
        )


def reach():
    for criterion, family, sizes in [
        ("BIC", "gaussian", range(40, 201, 20)),
        ("AIC", "gaussian", range(20, 61, 5)),
        ("BIC", "binomial", range(30, 101, 10)),
    ]:
        for p in sizes:
            data, start = table(1000, p, 0.5, family, real=8), time.perf_counter()
            result = rs.fit(f"y ~ . | family({family}) | average({criterion})", data)
            seconds, title = (
                time.perf_counter() - start,
                next(s for s in str(result).splitlines() if "Average:" in s),
            )
            yield Row(f"{family}, 1,000 × {p}", seconds, note=title)
            if not result.proven:
                break


def first():
    """A whole process, with numba's cache empty and then filled."""
    command = [
        sys.executable,
        "-c",
        "import regsel_formula as rs; rs.fit('y ~ . | lasso()', 'docs/examples/cement.csv')",
    ]
    with tempfile.TemporaryDirectory() as cache:
        subprocess.run([*command[:2], "import regsel_formula.api, numba"], check=True)
        for job in "the first lasso after installing", "the first in any later process":
            start = time.perf_counter()
            subprocess.run(command, env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True)
            yield Row(job, time.perf_counter() - start)


if __name__ == "__main__":
    for part in [globals()[name] for name in sys.argv[1:]] or [lasso, average, reach, first]:
        print_table(list(part()))
