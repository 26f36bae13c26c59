"""This checkout beside an earlier commit, job by job: python tests/benchmarks/before_after.py COMMIT [WORDS]

Each version runs in a process of its own, and the two take turns, so that both meet the same machine.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

ROOT = Path(__file__).parents[2]
DESIGNS = {
    "numeric": " + ".join(f"x{i}" for i in range(20)),
    "factors": "x0 + x1 + x2 + a*b + c*x3 + d",
    "second order": "quad(x0, x1, x2, x3, x4) + a",
}
# A directive, and what is then asked of the result.
JOBS = {
    "fit": ("", "r.coef_table"),
    "summary": ("| select(BIC)", "r.summary()"),
    "HC3": ("| robust()", "r.coef_table"),
    "backward": ("| select(BIC, method=backward)", "r.steps"),
    "forward by PRESS": ("| select(PRESS, method=forward)", "r.steps"),
    "forward by CV": ("| select(CV, method=forward)", "r.steps"),
    "ten folds": ("| select(AIC, method=stepwise) | validate(folds=10)", "r.validation"),
    "split": ("| validate(split=0.3)", "r.validation"),
    "stability": ("| select(AIC, method=stepwise) | stability(reps=10)", "r.stability"),
    "order and anova": ("| order() | anova(type=2)", "r.tables"),
    "means": ("", "r.means('x0'), r.slopes('x1')"),
    "predict": ("", "r.predict(data, 'prediction')"),
    "by": ("| by(group)", "r.comparison"),
}
WIDE = {
    "backward, 5,000 x 100": ("y ~ . | select(BIC, method=backward)", 5000, 100),
    "backward, 30,000 x 200": ("y ~ . | select(BIC, method=backward)", 30_000, 200),
    "forward, 5,000 x 1,000": ("y ~ . | select(BIC, method=forward)", 5000, 1000),
    "fit, 1,000,000 x 50": ("y ~ .", 1_000_000, 50),
}


@cache
def table(rows, width=20, factors=True):
    rng = np.random.default_rng(rows)
    data = pd.DataFrame(rng.normal(size=(width, rows)).T).add_prefix("x")
    data["y"] = data.iloc[:, :3].sum(axis=1) + data.x0 * data.x1 + rng.normal(size=rows)
    for name, count in {"a": 3, "b": 4, "c": 6, "d": 12, "group": 50}.items() if factors else ():
        data[name] = pd.Categorical.from_codes(
            rng.integers(count, size=rows), [f"l{i}" for i in range(count)]
        )
    return data


def serve():
    """Times each job that standard input names."""
    import regsel_formula as rs

    warnings.simplefilter("ignore")
    for line in sys.stdin:
        formula, then, shape = json.loads(line)
        data = table(*shape)
        start = time.perf_counter()
        eval(then, {"r": rs.fit(formula, data), "data": data})
        print(time.perf_counter() - start, flush=True)


def worker(folder):
    environment = {**os.environ, "PYTHONPATH": str(folder)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    process = subprocess.Popen([sys.executable, __file__], env=environment, **pipes)

    def seconds(*job):
        print(json.dumps(job), file=process.stdin, flush=True)
        return float(process.stdout.readline())

    return seconds


def main(commit, words=""):
    jobs = {
        f"{job}, {design}, {rows:,} rows": (f"y ~ {terms} {directive}", then, (rows,))
        for rows in (5000, 300_000)
        for job, (directive, then) in JOBS.items()
        for design, terms in DESIGNS.items()
    } | {name: (formula, "r.coef_table", (*shape, False)) for name, (formula, *shape) in WIDE.items()}
    with tempfile.TemporaryDirectory() as earlier:
        archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True, check=True)
        subprocess.run(["tar", "-x", "-C", earlier], input=archive.stdout, check=True)
        for folder in earlier, ROOT:  # compiling would leave one of the timed processes with a larger heap
            worker(folder)("y ~ . | select()", "r", (5000, 20, False))
        versions = worker(earlier), worker(ROOT)
        for seconds in versions:
            seconds("y ~ x0 + a", "r", (5000,))  # imports
        print("| job | first, before | first, after | repeated, before | repeated, after | after / before |")
        print("|---|--:|--:|--:|--:|--:|")
        for name, job in ((name, job) for name, job in jobs.items() if words in name):
            times = [[seconds(*job) for seconds in versions]]
            while len(times) < 4 or (len(times) < 60 and np.sum(times) < 1):
                times.append([seconds(*job) for seconds in versions])
            before, after = np.min(times[1:], axis=0)
            cells = " | ".join(f"{1000 * t:.1f} ms" for t in (*times[0], before, after))
            print(f"| {name} | {cells} | {after / before:.2f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 1 else serve()
