"""The exact search beside its peers: python tests/benchmarks/exact.py [PART ...]

The parts are hard, simulated, moderate, terms, listing, prediction and reach; by default all run. Ours are
whole `rs.fit` calls with the kernel already compiled. The data are generated here, but for the diabetes
study, which comes with scikit-learn. A peer in R must also find the same sums of squares.
"""

import sys
import time
from itertools import combinations, count

import numpy as np
import pandas as pd
import statsmodels.api as sm
from harness import Row, best_time, print_table, r_timer, run_r
from sklearn.datasets import load_diabetes

import regsel_formula as rs

# By peer and goal: the R call to time, and the SSE of its best model, or of the best of each size from one up.
PEERS = {
    "lmSubsets": {
        "subsets": ("lmSubsets(y ~ ., d)", "na.omit(fit$submodel$RSS)"),
        "AIC": ('lmSelect(y ~ ., d, penalty="AIC")', "deviance(fit)"),
        "BIC": ('lmSelect(y ~ ., d, penalty="BIC")', "deviance(fit)"),
    },
    "leaps": {"subsets": ("regsubsets(y ~ ., d, nvmax=ncol(d) - 1, really.big=TRUE)", "summary(fit)$rss")},
}


def correlated(p, shape, strength, seed, n=1000):
    """A quarter of the columns matter, some barely."""
    rng = np.random.default_rng(seed)
    i, j = np.indices((p, p))
    loadings = rng.standard_normal((p, 5))
    correlation = {
        "ar1": strength ** abs(i - j),
        "equal": strength + (1 - strength) * (i == j),
        "blocks": strength * (i // 10 == j // 10) + (1 - strength) * (i == j),
        "latent": strength * loadings @ loadings.T / 5 + (1 - strength) * (i == j),
    }[shape]
    x = rng.standard_normal((n, p)) @ np.linalg.cholesky(correlation).T
    effects = rng.permutation(np.arange(p) < p // 4) * rng.uniform(0.05, 0.5, p) * rng.choice([-1, 1], p)
    return pd.DataFrame(x).add_prefix("x").assign(y=x @ effects + rng.standard_normal(n))


def with_factors(n_numeric, n_factors, seed, n=1000):
    """Factors of 3 to 8 levels, each related to a numeric column. Every third one matters."""
    data, rng = correlated(n_numeric, "ar1", 0.5, seed, n), np.random.default_rng(seed)
    for f in range(n_factors):
        levels = rng.integers(3, 9)
        codes = pd.qcut(data.iloc[:, f % n_numeric] + 2 * rng.standard_normal(n), levels, labels=False)
        data[f"g{f}"] = pd.Categorical(codes)
        data["y"] += 0.2 * (f % 3 == 0) * rng.standard_normal(levels)[codes]
    return data


def curved(q, seed, n=500):
    data = correlated(q, "ar1", 0.5, seed, n)
    return data.assign(y=data.eval("y + 0.3 * (x0 + x1 + x0 * x1) + 0.2 * x2**2 + 0.15 * x3 * x5"))


def diabetes():
    """Ten measurements of 442 patients (Efron, Hastie, Johnstone and Tibshirani, 2004)."""
    return load_diabetes(as_frame=True, scaled=False).frame.rename(columns={"target": "y"})


def multiplied_out(data, width):
    """The first columns of the second-order design, as plain columns without a hierarchy."""
    x = data.drop(columns="y")
    x = x - x.mean()
    squares = [x[a] ** 2 for a in x if x[a].nunique() > 2]
    columns = [x[a] for a in x] + squares + [x[a] * x[b] for a, b in combinations(x, 2)]
    return pd.DataFrame(np.column_stack(columns[:width])).add_prefix("x").assign(y=data.y)


def timed_fit(formula, data):
    results = []
    seconds = best_time(lambda: results.append(rs.fit(formula, data)), budget=3)
    return seconds, results[-1]


def proven_row(job, formula, data):
    seconds, result = timed_fit(formula, data)
    return Row(job, seconds, note="" if result.proven else "NOT proven")


def peer_time(peer, goal, data, our_sse):
    """The seconds that a peer takes, or None if it is not installed."""
    call, sse = PEERS[peer][goal]
    code = r_timer(f"fit <- {call}", budget=1) + f'\ncat(sprintf("%.15g", {sse}))'
    if (printed := run_r(code, data, [peer])) is None:
        return None
    seconds, *their_sse = map(float, printed.split("seconds")[-1].split())
    np.testing.assert_allclose(our_sse, their_sse, rtol=1e-7)
    return seconds


def beside_peers(cases, peers=("lmSubsets",)):
    """A row for each case and peer, and the geometric means. A case is a name, a goal and its data."""
    rows = []
    for name, goal, data in cases:
        select = "BIC, method=subsets" if goal == "subsets" else f"{goal}, method=best"
        ours, result = timed_fit(f"y ~ . | select({select})", data)
        assert result.proven
        sse = (
            result.subsets.SSE[1:] if goal == "subsets" else result.subsets.SSE
        )  # peers omit the empty model
        rows += [Row(f"{name}, {goal}", ours, peer, peer_time(peer, goal, data, sse)) for peer in peers]
    for peer in peers:
        if pairs := [(row.ours, row.theirs) for row in rows if row.peer == peer and row.theirs]:
            ours, theirs = np.exp(np.log(pairs).mean(axis=0))
            rows.append(Row("geometric mean", ours, peer, theirs))
    return rows


def hard():
    cases = [
        ("60 columns, neighbours correlated 0.8", "subsets", correlated(60, "ar1", 0.8, 1)),
        ("80 columns, neighbours correlated 0.35", "AIC", correlated(80, "ar1", 0.35, 1)),
    ]
    for width, goal in (45, "subsets"), (55, "BIC"), (55, "AIC"), (55, "subsets"), (64, "BIC"):
        cases.append((f"diabetes, {width} second-order columns", goal, multiplied_out(diabetes(), width)))
    return beside_peers(cases)


def simulated():
    cases = [
        ("60 columns, neighbours correlated 0.8", "subsets", correlated(60, "ar1", 0.8, 11)),
        ("80 columns, neighbours correlated 0.35", "AIC", correlated(80, "ar1", 0.35, 12)),
        ("60 columns, all correlated 0.7", "subsets", correlated(60, "equal", 0.7, 13)),
        ("80 columns in correlated blocks", "AIC", correlated(80, "blocks", 0.8, 14)),
        ("90 columns with five latent factors", "BIC", correlated(90, "latent", 0.8, 15)),
        ("54 second-order columns", "subsets", multiplied_out(curved(9, 16), 54)),
        ("65 second-order columns", "BIC", multiplied_out(curved(10, 17), 65)),
    ]
    return beside_peers(cases)


def moderate():
    """Sizes that leaps can finish too."""
    cases = [
        ("30 columns, neighbours correlated 0.8", "subsets", correlated(30, "ar1", 0.8, 1)),
        ("40 columns, neighbours correlated 0.8", "subsets", correlated(40, "ar1", 0.8, 1)),
        ("diabetes, 40 second-order columns", "subsets", multiplied_out(diabetes(), 40)),
    ]
    return beside_peers(cases, PEERS)


def terms():
    for goal in "BIC", "AIC":
        formula = f"y ~ quad(.) | select({goal}, method=best)"
        yield proven_row(f"diabetes, `quad(.)`, {goal}", formula, diabetes())
    mixed = with_factors(20, 10, 1)
    for select in "BIC, method=best", "AIC, method=best", "BIC, method=subsets":
        yield proven_row(f"20 numeric + 10 categorical, {select}", f"y ~ . | select({select})", mixed)
    for p in 100, 150:
        data = correlated(p, "ar1", 0.35, 2)
        yield proven_row(f"{p} columns, BIC", "y ~ . | select(BIC, method=best)", data)
    for p in 10, 30:
        yield proven_row(f"{p} columns, `select()`", "y ~ . | select()", correlated(p, "ar1", 0.5, 3, n=200))


def listing():
    """The peer fits a random thousand of the models, with AIC and BIC but without PRESS."""
    data = correlated(20, "ar1", 0.5, 4, n=500)
    x, y = sm.add_constant(data.to_numpy()[:, :-1]), data.y.to_numpy()
    masks = np.random.default_rng(0).random((1000, 21)) < np.append(1, np.full(20, 0.5))
    theirs = best_time(lambda: [(fit.aic, fit.bic) for fit in (sm.OLS(y, x[:, m]).fit() for m in masks)])
    formula, theirs = "y ~ . | select(BIC, method=all)", theirs / len(masks) * 2**20
    yield Row("rank all 2^20 models", best_time(lambda: rs.fit(formula, data), 2), "statsmodels", theirs)
    ours = best_time(lambda: rs.fit(formula, data).subsets, 2)
    yield Row("and build their table, with PRESS", ours, "statsmodels", theirs)


def prediction():
    for criterion in "PRESS", "CV":
        formula = f"y ~ . | select({criterion}, method=best)"
        for p in 20, 30, 40:
            yield proven_row(f"{p} columns, {criterion}", formula, correlated(p, "ar1", 0.5, 5, n=500))
        yield proven_row(f"20 numeric + 10 categorical, {criterion}", formula, with_factors(20, 10, 1))


def reach():
    """Second-order models on 1,000 rows, two more predictors at a time, until 60 seconds are too few."""
    for goal, smallest in ("BIC", 16), ("AIC", 10):
        for q in count(smallest, 2):
            start = time.perf_counter()
            result = rs.fit(f"y ~ quad(.) | select({goal}, method=best)", curved(q, 6, n=1000))
            job = f"`quad` of {q} predictors, {len(result.candidates)} terms, {goal}"
            yield Row(job, time.perf_counter() - start, note="" if result.proven else "NOT proven")
            if not result.proven:
                break


if __name__ == "__main__":
    parts = {part.__name__: part for part in (hard, simulated, moderate, terms, listing, prediction, reach)}
    rs.fit("y ~ . | select(PRESS, method=all)", correlated(15, "ar1", 0.5, 0))  # loads the compiled code
    rs.fit("y ~ . | select()", correlated(30, "ar1", 0.5, 0))
    for name in sys.argv[1:] or parts:
        print(f"\n{name}\n", flush=True)
        print_table(list(parts[name]()))
