"""How often 95% limits miss after a search: python tests/benchmarks/misses.py [runs]

A chosen coefficient's target is what that model would give for the true means. Intercepts are not counted.
"""

import sys
import warnings

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import special

import regsel_formula as rs

TEN = "y ~ " + " + ".join(f"x{i}" for i in range(10))
SEARCHES = {
    "best subset by BIC": f"{TEN} | select(BIC)",
    "best subset by AIC": f"{TEN} | select(AIC)",
    "stepwise by F": f"{TEN} | select(F, method=stepwise)",
    "stepwise by AIC": f"{TEN} | select(AIC, method=stepwise)",
    "swaps by AIC": f"{TEN} | select(AIC, method=swap)",
    "backward by Cp, 20 rows": f"{TEN} | select(Cp, method=backward)",
    "order": "y ~ poly(x0, 4) + poly(x1, 4) | order()",
    "factors": "y ~ x0 + x1 + x2 + g + h | select(AIC)",
    "hierarchy": "y ~ quad(x0, x1, x2, x3) | select(AIC, method=stepwise)",
    "weights": f"{TEN} | weights(w) | select(AIC)",
    "logistic": f"{TEN} | family(binomial) | select(AIC)",
}


def simulate(name, correlation, rng):
    """The rows and their true means. x0 is strong in half the runs, two effects are weak, and the rest are nothing."""
    n = 20 if "20 rows" in name else 400 if name == "logistic" else 100
    x = np.sqrt(correlation) * rng.normal(size=(n, 1)) + np.sqrt(1 - correlation) * rng.normal(size=(n, 10))
    data = pd.DataFrame(x, columns=[f"x{i}" for i in range(10)])
    data["g"], data["h"] = (rng.permutation(np.resize(list("abcd"), n)) for _ in "gh")
    data["w"] = rng.uniform(0.2, 5, n) if name == "weights" else 1.0
    strong = rng.choice([0, rng.uniform(8, 14)])
    mean = (strong * x[:, 0] + 2 * x[:, 1] + x[:, 2]) / np.sqrt(n * (1 - correlation))
    if name in ("order", "hierarchy"):
        mean += x[:, 1] ** 2 / np.sqrt(n)
    if name == "factors":
        mean += 4 * (data.g == "b").to_numpy() / np.sqrt(n)
    if name == "logistic":
        mean = special.expit(2 * mean)
        return data.assign(y=rng.binomial(1, mean)), mean
    return data.assign(y=mean + rng.normal(size=n) / np.sqrt(data.w)), mean


def coverage(name, correlation, runs, seed=0):
    """One row for each chosen coefficient of each run."""
    rng, found = np.random.default_rng(seed), []
    for _ in range(runs):
        data, mean = simulate(name, correlation, rng)
        result = rs.fit(SEARCHES[name], data)
        family = sm.families.Binomial() if name == "logistic" else sm.families.Gaussian()
        with warnings.catch_warnings(action="ignore"):
            target = sm.GLM(mean, result.design_matrix(data), family, var_weights=data.w).fit().params
        textbook, selective = result.coef_table, result.selective()
        own = {
            "textbook": ~target.between(textbook.lower, textbook.upper),
            "selective": ~target.between(selective.lower, selective.upper),
            "width": (selective.upper - selective.lower) / (textbook.upper - textbook.lower),
            "is_strong": (textbook.estimate / textbook.se).abs() > 8,
            "is_significant": selective.p_value < 0.05,
        }
        found.append(pd.DataFrame(own)[1:])
    return pd.concat(found)


if __name__ == "__main__":
    warnings.simplefilter("ignore", rs.RegselWarning)
    for name in SEARCHES:
        for correlation in (0, 0.9):
            rows = coverage(name, correlation, int(sys.argv[1]) if sys.argv[1:] else 1000)
            strong = rows[rows.is_strong]
            print(
                f"{name:24} correlation {correlation:3}: of {len(rows):5}, the textbook misses "
                f"{rows.textbook.mean():5.1%} and selective() {rows.selective.mean():4.1%}, "
                f"{rows.width.median():.2f} times as wide; "
                f"{strong.is_significant.sum()} of {len(strong)} with t > 8 are significant",
                flush=True,
            )
