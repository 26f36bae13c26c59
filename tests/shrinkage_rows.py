"""Simulated rows of each family, for the tests of averaging and the lasso."""

import numpy as np
import pandas as pd
from scipy import special

FAMILIES = ["gaussian", "binomial", "poisson", "quasipoisson", "negbin", "gamma"]
FAMILIES += ["binomial, link=probit", "gamma, link=inverse"]
MAIN = "y ~ x1 + x2 + x3 + x4 + x5 + x6"
NAMES = [f"x{i}" for i in range(1, 7)]


def rows(seed, n=80, p=6, rho=0.6, family="gaussian"):
    rng = np.random.default_rng(seed)
    x = np.sqrt(rho) * rng.normal(size=(n, 1)) + np.sqrt(1 - rho) * rng.normal(size=(n, p))
    data = pd.DataFrame(x * rng.uniform(0.1, 30, p) + 5, columns=[f"x{i + 1}" for i in range(p)])
    data["g"], data["w"], data["k"] = rng.choice(list("abcd"), n), rng.uniform(0.3, 3, n), np.arange(n) % 4
    eta = 0.7 * x[:, 0] - 0.5 * x[:, 1] + 0.3 * x[:, 0] * x[:, 1] + 0.6 * (data.g == "b").to_numpy()
    draw = {
        "gaussian": lambda: 3 * (eta + rng.normal(size=n)),
        "binomial": lambda: rng.binomial(1, special.expit(eta)),
        "poisson": lambda: rng.poisson(np.exp(eta)),
        "negbin": lambda: rng.negative_binomial(2, 2 / (2 + np.exp(eta + 1))),
        "gamma": lambda: rng.gamma(5, np.exp(eta / 2) / 5),
    }
    return data.assign(y=draw[family.removeprefix("quasi").split(",")[0]]())
