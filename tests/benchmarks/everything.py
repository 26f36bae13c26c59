"""Every feature through every interface, beside the fastest peer: python tests/benchmarks/everything.py [ROWS ...]

Prints one row for each job and language of peer, worst ratio first. A peer is stopped after PATIENCE seconds.
"""

import contextlib
import io
import signal
import subprocess
import sys
import tempfile
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from harness import Row, best_time, print_table, run_r
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures
from statsmodels.stats.outliers_influence import variance_inflation_factor

import regsel_formula as rs

PATIENCE = 10
REGSEL = str(Path(sys.executable).with_name("regsel"))
CEMENT = Path(__file__).parents[2] / "docs" / "examples" / "cement.csv"


def simulated(n, numbers, levels, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, numbers)) @ (np.eye(numbers) + 0.15) + rng.uniform(-5, 5, numbers)
    data = pd.DataFrame(x.round(4)).add_prefix("x")
    y = x[:, ::3].sum(axis=1) + 0.3 * x[:, 0] * x[:, 1] + rng.normal(size=n)
    for i, count in enumerate(levels):
        codes = rng.permutation(np.arange(n) % count)
        data[f"g{i}"] = pd.Categorical.from_codes(codes, [f"L{code}" for code in range(count)])
        y += (i % 2 == 0) * np.sin(codes)
    return data.assign(y=y.round(4))


def designs(n):
    """Name, data, our terms, the peers' terms, and what prepares the columns for scikit-learn."""
    small = n < 100
    data = simulated(n, 4 if small else 30, [], 1)
    terms = " + ".join(data.columns[:-1])
    yield "numeric", data, terms, terms, []
    data = simulated(n, 2 if small else 4, [2, 3] if small else [3, 12, 5, 8, 2, 20, 4, 6], 2)
    terms = " + ".join(data.columns[:-1])
    dummies = OneHotEncoder(drop="first", sparse_output=False), list(data.filter(like="g"))
    yield "factors", data, terms, terms, [make_column_transformer(dummies, remainder="passthrough")]
    data = simulated(n, 2 if small else 6, [], 3)
    names = list(data.columns[:-1])
    theirs = f"({' + '.join(names)})**2 + " + " + ".join(f"I({name}**2)" for name in names)
    yield "second order", data, f"quad({', '.join(names)})", theirs, [PolynomialFeatures(include_bias=False)]


def feature_jobs(design, data, terms, theirs, steps, folder):
    """Job, our call, Python peers by name, and R code by name. In R, `f` is the formula and `m` its fit."""

    def fit(directives=""):
        return rs.fit(f"y ~ {terms} {directives}", data)

    def ols(**options):
        return smf.ols(f"y ~ {theirs}", data).fit(**options)

    x, y, pipeline = data.drop(columns="y"), data.y, make_pipeline(*steps, LinearRegression())
    result, fitted, estimator = fit(), ols(), rs.RegselRegressor(f"~ {terms}")
    matrix, is_numeric = fitted.model.exog, design == "numeric"
    yield "fit", lambda: fit().coef_table, {"statsmodels": lambda: ols().bse}, {"lm": "summary(lm(f, d))"}
    yield "estimator fit", lambda: estimator.fit(x, y), {"scikit-learn": lambda: pipeline.fit(x, y)}, {}
    yield "estimator predict", lambda: estimator.predict(x), {"scikit-learn": lambda: pipeline.predict(x)}, {}
    yield (
        "predict, intervals",
        lambda: result.predict(x, "prediction"),
        {"statsmodels": lambda: fitted.get_prediction(x).conf_int(obs=True)},
        {"predict": 'predict(m, d, interval="prediction")'},
    )
    yield (
        "fit, HC3",
        lambda: fit("| robust(HC3)").coef_table,
        {"statsmodels": lambda: ols(cov_type="HC3").bse},
        {"sandwich": "sandwich::vcovHC(lm(f, d))"},
    )
    yield (
        "influence",
        result.influence,
        {"statsmodels": lambda: fitted.get_influence().summary_frame()},
        {"stats": "influence.measures(m)"},
    )
    inflation = {
        "statsmodels": lambda: [variance_inflation_factor(matrix, i) for i in range(1, matrix.shape[1])]
    }
    yield "vif", result.vif, inflation, {"car": "car::vif(m)"}
    yield (
        "anova, type 2",
        lambda: result.anova(2),
        {"statsmodels": lambda: sm.stats.anova_lm(fitted, typ=2)},
        {"car": "car::Anova(m)"},
    )
    yield (
        "test",
        lambda: result.test("x0 == x1"),
        {"statsmodels": lambda: fitted.f_test("x0 = x1")},
        {"car": 'car::linearHypothesis(m, "x0 = x1")'},
    )
    if design == "factors":
        yield (
            "means",
            lambda: result.means("g0"),
            {},
            {"emmeans": 'summary(emmeans::emmeans(m, "g0", nuisance=setdiff(names(m$xlevels), "g0")))'},
        )
    if design == "second order":
        yield (
            "slopes",
            lambda: result.slopes("x0"),
            {},
            {"emmeans": 'summary(emmeans::emtrends(m, ~1, "x0"))'},
        )
        yield "order", lambda: fit("| order()"), {}, {"anova": "anova(lm(y ~ ., d), lm(f, d))"}
    leaps = {"leaps": 'summary(leaps::regsubsets(f, d, nvmax=99, method="backward"))'} if is_numeric else {}
    yield (
        "backward",
        lambda: fit("| select(BIC, method=backward)"),
        {},
        leaps or {"step": "step(lm(f, d), k=log(nrow(d)), trace=0)"},
    )
    exact = {"lmSubsets": "lmSubsets::lmSelect(f, d)", "leaps": "leaps::regsubsets(f, d, nvmax=99)"}
    yield (
        "best",
        lambda: fit("| select(BIC, method=best)"),
        {},
        exact if design != "factors" else {"lmSubsets": exact["lmSubsets"]},
    )
    selectors = {
        "scikit-learn": lambda: SequentialFeatureSelector(
            LinearRegression(), tol=1e-9, cv=10, scoring="neg_mean_squared_error"
        ).fit(matrix[:, 1:], y)
    }
    if find_spec("mlxtend"):
        from mlxtend.feature_selection import SequentialFeatureSelector as Mlxtend

        size = max(len(fit("| select(CV, method=forward)").terms), 1)
        selectors["mlxtend"] = lambda: Mlxtend(
            LinearRegression(), size, cv=10, scoring="neg_mean_squared_error"
        ).fit(matrix[:, 1:], y)
    yield "forward by CV", lambda: fit("| select(CV, method=forward)"), selectors, {}
    yield "forward by PRESS", lambda: fit("| select(PRESS, method=forward)"), {}, {}
    yield (
        "ten folds",
        lambda: fit("| validate()"),
        {"scikit-learn": lambda: cross_val_score(pipeline, x, y, cv=10, scoring="neg_mean_squared_error")},
        {},
    )
    if is_numeric:
        drawn = {"plot.lm": "{ png(tempfile(), 900, 700); par(mfrow=c(2, 2)); plot(m); dev.off() }"}
        yield "residual plots", lambda: result.plot("residuals").savefig(io.BytesIO()), {}, drawn
        yield "report", lambda: result.report(folder / "report.html"), {}, {}


def grouped_jobs(data):
    def each_group():
        return [smf.ols("y ~ x0 + x1 + x2", part).fit().bse for _, part in data.groupby("g0", observed=True)]

    looped = {"lm": "lapply(split(d, d$g0), function(part) summary(lm(y ~ x0 + x1 + x2, part)))"}
    yield "by", lambda: rs.fit("y ~ x0 + x1 + x2 | by(g0)", data), {"statsmodels": each_group}, looped
    # At a million rows the peers' dense matrices would take 16 GB and more.
    fits = len(data) <= 100_000
    dense = (
        {"statsmodels": lambda: smf.ols("y ~ x0 + x1 + g1", data).fit().bse},
        {"lm": "summary(lm(y ~ x0 + x1 + g1, d))"},
    )
    yield "one factor", lambda: rs.fit("y ~ x0 + x1 + g1", data).coef_table, *(dense if fits else ({}, {}))


def process_jobs(data, terms, folder):
    path, config = folder / "data.csv", folder / "study.toml"
    data.to_csv(path, index=False)
    config.write_text(f'data = "data.csv"\noutput = "out"\n[analyses.all]\nformula = "y ~ {terms}"\n')
    script = "import pandas as pd, statsmodels.formula.api as smf\n"
    script += f"print(smf.ols('y ~ {terms}', pd.read_csv({str(path)!r})).fit().summary())"

    def process(*command):
        return lambda: subprocess.run(command, check=True, capture_output=True)

    process(sys.executable, "-c", "import statsmodels.formula.api")()
    yield (
        "regsel fit",
        process(REGSEL, "fit", f"y ~ {terms}", path),
        {"statsmodels": process(sys.executable, "-c", script)},
        {},
    )
    yield "regsel run, with its report", process(REGSEL, "run", config), {}, {}


def patiently(work):
    def stop(*_):
        raise KeyboardInterrupt  # as peers swallow an Exception

    signal.signal(signal.SIGALRM, stop)
    signal.alarm(PATIENCE)
    with contextlib.suppress(KeyboardInterrupt), warnings.catch_warnings(action="ignore"):
        try:
            return min(best_time(work, 20, budget=1.5), PATIENCE)
        finally:
            signal.alarm(0)
    return PATIENCE


def r_times(codes, data, formula):
    """One R process for all the jobs on a table. A job whose package is missing gets None."""
    program = f"""
        f <- {formula.replace("**", "^")}; m <- lm(f, d)
        for (code in c({", ".join(f"r'({code})'" for code in codes)})) {{
            job <- parse(text=code); times <- c()
            package <- sub("::", "", regmatches(code, regexpr("[A-Za-z]+::", code)))
            if (length(package) && !requireNamespace(package, quietly=TRUE)) {{ cat("seconds NA\\n"); next }}
            while (length(times) < 20 && sum(times) < 1.5) {{
                start <- Sys.time(); setTimeLimit(elapsed={PATIENCE})
                failure <- tryCatch({{ eval(job); NULL }}, error=function(e) e); setTimeLimit()
                times <- c(times, as.numeric(Sys.time() - start, units="secs"))
                if (!is.null(failure) && tail(times, 1) < {PATIENCE} - 1) stop(code, failure)
            }}
            cat("seconds", min(times), "\\n")
        }}"""
    printed = run_r(program, data) if codes else None
    words = [line.split()[1] for line in (printed or "").splitlines() if line.startswith("seconds ")]
    return {
        code: None if word == "NA" else float(word)
        for code, word in zip(codes, words or ["NA"] * len(codes), strict=True)
    }


def measure(label, jobs, data, formula="y ~ 1"):
    timed = []
    for job, ours, python, r in jobs:
        ours()  # compiles, imports, and fits what the next job predicts with
        timed.append(
            (job, best_time(ours, 20, budget=3), {name: patiently(work) for name, work in python.items()}, r)
        )
    in_r = r_times([code for *_, r in timed for code in r.values()], data, formula)
    for job, ours, python, r in timed:
        r = {f"R {name}": in_r[code] for name, code in r.items()}
        for peers, target in [
            (python, 1.5 if job == "regsel fit" else 2),
            (r, 2 if len(data) >= 5000 else None),
        ]:
            if peers:
                peer = min(peers, key=lambda name: peers[name] or np.inf)
                note = "peer stopped" if (peers[peer] or 0) >= PATIENCE else ""
                yield Row(f"{job}: {label}", ours, peer, peers[peer], target, note)
        if not python and not r:
            yield Row(f"{job}: {label}", ours)


def all_rows(sizes, folder):
    cement = pd.read_csv(CEMENT)
    example = "step(lm(y ~ (x1 + x2 + x3)^2, d), scale=5, trace=0)"
    job = (
        "README example",
        lambda: rs.fit("y ~ (x1+x2+x3)^2 | select(Cp, method=backward)", cement).summary(),
        {},
        {"step": example},
    )
    yield from measure("13 rows", [job], cement)
    for n in sizes:
        for design, data, terms, theirs, steps in designs(n):
            jobs = [*feature_jobs(design, data, terms, theirs, steps, folder)]
            if design != "second order":
                jobs += process_jobs(data, terms, folder)
            print(f"{n:,} rows, {design}", file=sys.stderr)
            yield from measure(f"{design}, {n:,}", jobs, data, f"y ~ {theirs}")
        if n >= 5000:
            data = simulated(n, 3, [1000, 2000], 4)
            yield from measure(f"1,000 groups or 2,000 levels, {n:,}", grouped_jobs(data), data)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        rows = list(all_rows([int(n) for n in sys.argv[1:]] or [20, 5000, 1_000_000], Path(folder)))
    print_table(sorted(rows, key=lambda row: row.ratio or np.inf))
