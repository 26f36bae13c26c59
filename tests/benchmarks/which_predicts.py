"""When best subset, averaging and the lasso each predict best: python tests/benchmarks/which_predicts.py [runs]

The figure is the mean squared distance of the predictions from the true means, as a share of the noise's variance.
"""

import sys
import warnings

import numpy as np
import pandas as pd

import regsel_formula as rs

METHODS = ["select(BIC)", "average(BIC)", "lasso()", "lasso(relax=true)"]
# Rows, columns, the correlation of any two, and the coefficients that are not 0. The noise has variance 1.
CASES = {
    "3 strong effects among 200": (80, 200, 0, [1] * 3),
    "3 strong effects among 20": (200, 20, 0, [1] * 3),
    "strong and borderline ones, correlated": (100, 12, 0.7, [1.5, -1.5, 1, -1, 0.45, -0.45]),
    "12 weak effects among 20": (100, 20, 0, [0.2] * 12),
    "5 effects among 20 nearly collinear columns": (100, 20, 0.95, [0.5] * 5),
    "10 moderate effects among 200": (80, 200, 0, [0.5] * 10),
}


def errors(n, p, correlation, effects, rng):
    x = np.sqrt(correlation) * rng.normal(size=(n + 2000, 1)) + np.sqrt(1 - correlation) * rng.normal(
        size=(n + 2000, p)
    )
    data, mean = pd.DataFrame(x).add_prefix("x"), x[:, : len(effects)] @ effects
    training = data[:n].assign(y=mean[:n] + rng.normal(size=n))
    methods = ["select()", None, *METHODS[2:]] if p > n else METHODS
    fits = (method and rs.fit(f"y ~ . | {method}", training) for method in methods)
    return [np.mean((fit.predict(data[n:]) - mean[n:]) ** 2) if fit else np.nan for fit in fits]


if __name__ == "__main__":
    warnings.simplefilter("ignore", rs.RegselWarning)
    print(f"| the truth | rows | {' | '.join(f'`{method}`' for method in METHODS)} |\n|---|{'--:|' * 5}")
    for name, case in CASES.items():
        rng = np.random.default_rng(0)
        found = np.array([errors(*case, rng) for _ in range(int(sys.argv[1]) if sys.argv[1:] else 200)])
        means = found.mean(axis=0)
        cells = [
            "" if np.isnan(m) else f"**{m:.3f}**" if m == np.nanmin(means) else f"{m:.3f}" for m in means
        ]
        print(f"| {name} | {case[0]} | {' | '.join(cells)} |", flush=True)
        print("standard errors", (found.std(axis=0) / len(found) ** 0.5).round(4), file=sys.stderr)
