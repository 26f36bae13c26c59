"""Generalized models by the plainest means: scoring steps by `lstsq`, SciPy's densities, and every subset in turn."""

import itertools
import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from scipy import optimize, special, stats
from statsmodels.genmod import families

# The mean, one less the mean, and the mean's derivative.
LINKS = {
    "logit": (special.expit, lambda e: special.expit(-e), lambda e: special.expit(e) * special.expit(-e)),
    "probit": (special.ndtr, lambda e: special.ndtr(-e), lambda e: np.exp(-e * e / 2) / np.sqrt(2 * np.pi)),
    "cloglog": (
        lambda e: -np.expm1(-np.exp(e)),
        lambda e: np.exp(-np.exp(e)),
        lambda e: np.exp(e - np.exp(e)),
    ),
    "log": (np.exp, np.ones_like, np.exp),
    "inverse": (lambda e: 1 / e, np.ones_like, lambda e: -1 / e**2),
}


def unit_deviances(family, link, y, eta, theta=None):
    mean, rest = LINKS[link][0](eta), LINKS[link][1](eta)
    if family == "binomial":
        return 2 * (special.rel_entr(y, mean) + special.rel_entr(1 - y, rest))
    if family == "poisson":
        return 2 * special.kl_div(y, mean)
    if family == "negbin":
        return 2 * (special.rel_entr(y, mean) - special.rel_entr(y + theta, mean + theta))
    return 2 * (y / mean - 1 - np.log(y / mean))


@np.errstate(all="ignore")
def fit(x, y, family, link, offset=0.0, weights=1.0, theta=None):
    """The least deviance, or its limit; the rank; and the coefficients."""
    norms = np.linalg.norm(x, axis=0)
    norms[norms == 0] = 1
    u, values, vt = np.linalg.svd(x / norms, full_matrices=False)
    q = u[:, values > 1e-10]
    coef = q.T @ np.full(len(y), 1 / y.mean() if link == "inverse" else 0.0)

    def deviance(coef):
        return np.sum(weights * unit_deviances(family, link, y, q @ coef + offset, theta))

    now = deviance(coef)
    for _ in range(400 if q.size else 0):
        mean, rest, slope = (f(q @ coef + offset) for f in LINKS[link])
        variance = mean * {"binomial": rest, "poisson": 1, "gamma": mean}.get(family, 1 + mean / (theta or 1))
        error = y * rest - (1 - y) * mean if family == "binomial" else y - mean
        root = np.sqrt(weights / np.maximum(variance, 1e-300))
        step = np.linalg.lstsq(q * (slope * root)[:, None], error * root, rcond=1e-12)[0]
        while not deviance(coef + step) <= now and np.abs(step).max() > 1e-14:
            step /= 2
        coef, before, now = coef + step, now, deviance(coef + step)
        if before - now < 1e-11:
            break
    return now, q.shape[1], vt[values > 1e-10].T @ (coef / values[values > 1e-10]) / norms


@dataclass
class Case:
    """A random search. `columns` has each term's own, and `needs` its lower terms."""

    data: pd.DataFrame
    family: str
    link: str
    columns: dict
    needs: dict
    intercept: bool

    @property
    def formula(self):
        trials = ", trials=m" if "m" in self.data else ""
        terms = ["0"] * (not self.intercept) + list(self.columns) + ["offset(o)"] * ("o" in self.data)
        weights = " | weights(w)" * ("w" in self.data)
        return f"y ~ {' + '.join(terms)} | family({self.family}, link={self.link}{trials}){weights}"

    def models(self):
        sets = (
            s for size in range(len(self.columns) + 1) for s in itertools.combinations(self.columns, size)
        )
        return [frozenset(s) for s in sets if all(self.needs[term] <= set(s) for term in s)]

    def matrix(self, terms):
        ones = np.ones((len(self.data), int(self.intercept)))
        return np.hstack([ones, *(own for term, own in self.columns.items() if term in terms)])

    def column(self, name, default):
        return self.data[name].to_numpy(float) if name in self.data else np.full(len(self.data), default)

    def score(self, terms):
        """-2 log-likelihood, the rank, and the count of parameters."""
        x, y, m, w, o = self.matrix(terms), *map(self.column, "ymwo", (0, 1.0, 1.0, 0.0), strict=True)
        if self.family == "negbin":

            def at(log_theta):
                theta = np.exp(log_theta)
                saturated = w @ stats.nbinom.logpmf(y, theta, theta / (theta + y))
                return fit(x, y, "negbin", "log", o, w, theta)[0] - 2 * saturated

            deviance, rank, _ = fit(x, y, "poisson", "log", o, w)
            inner = optimize.minimize_scalar(at, bounds=(-6, 12), options={"xatol": 1e-4}).fun
            return min(inner, deviance - 2 * w @ stats.poisson.logpmf(y, y)), rank, rank + 1
        deviance, rank, _ = fit(x, y / m, self.family, self.link, o, w * m)
        if self.family == "gamma":
            shape = w.sum() / deviance
            saturated = w @ stats.gamma.logpdf(y, shape, scale=y / shape)
            return shape * deviance - 2 * saturated, rank, rank + 1
        saturated = (
            stats.binom.logpmf(y, m, y / m) if self.family == "binomial" else stats.poisson.logpmf(y, y)
        )
        return deviance - 2 * w @ saturated, rank, rank

    def criterion(self, name, terms):
        """Its value, and the rank."""
        (fitted, rank, count), n = self.score(terms), len(self.data)
        penalty = {
            "AIC": 2 * count,
            "AICc": 2 * count + 2 * count * (count + 1) / (n - count - 1),
            "BIC": count * np.log(n),
            "EBIC": count * np.log(n) + 2 * np.log(special.comb(len(self.columns), len(terms))),
        }
        return fitted + penalty[name], rank


KINDS = [
    *[("binomial", "logit")] * 4,
    ("binomial", "probit"),
    ("binomial", "cloglog"),
    *[("poisson", "log")] * 2,
    ("gamma", "log"),
    ("gamma", "inverse"),
]


def random_case(seed, kind=None, most_terms=7):
    """With factors, interactions, aliased and nearly aliased columns, outliers, rare events and separation."""
    rng = np.random.default_rng(seed)
    family, link = kind or KINDS[seed % len(KINDS)]
    n, rho = int(rng.choice([25, 40, 80, 300])), rng.choice([0, 0.6, 0.95])
    x = np.sqrt(rho) * rng.normal(size=(n, 1)) + np.sqrt(1 - rho) * rng.standard_t(
        rng.choice([2, 30]), (n, 6)
    )
    data = pd.DataFrame(x).add_prefix("x")
    data["g"] = np.array(list("abc"))[np.append([0, 1, 2], rng.choice(3, n - 3, p=[0.6, 0.3, 0.1]))]
    data["h"] = np.array(list("uv"))[np.append([0, 1], rng.choice(2, n - 2, p=[0.85, 0.15]))]
    data["total"] = data.x0 + data.x1 + rng.choice([0, 0, 1e-5]) * rng.normal(size=n)
    own = {name: data[[name]].to_numpy() for name in data if name not in "gh"}
    own |= {name: pd.get_dummies(data[name], drop_first=True).to_numpy(float) for name in "gh"}
    intercept = link == "inverse" or rng.random() < 0.85
    chances = {"x0": 1, "x1": 1, "total": 0.3, "g": 0.7 * intercept, "h": 0.6 * intercept}
    columns, needs = {name: own[name] for name, chance in chances.items() if rng.random() < chance}, {}
    for a, b in ("x0", "g"), ("g", "h"), ("x0", "x1"):
        if a in columns and b in columns and len(columns) < most_terms and rng.random() < 0.4:
            columns[f"{a}:{b}"] = (own[a][:, :, None] * own[b][:, None]).reshape(n, -1)
            needs[f"{a}:{b}"] = {a, b}
    columns |= {f"x{i}": own[f"x{i}"] for i in range(2, min(2 + most_terms - len(columns), 6))}
    matrix = np.hstack(list(columns.values()))
    effects = rng.normal(size=matrix.shape[1]) * (rng.random(matrix.shape[1]) < 0.4) * rng.choice([0.3, 1, 4])
    eta = matrix @ effects + rng.choice([0, -2.5])
    if link != "inverse" and rng.random() < 0.3:
        data["o"] = rng.normal(size=n) / 2
        eta += data.o.to_numpy()
    if rng.random() < 0.25:
        data["w"] = rng.integers(1, 4, n)
    if family == "binomial":
        trials = data.assign(m=rng.integers(1, 6, n)).m if rng.random() < 0.25 else 1
        data = data.assign(m=trials) if np.ndim(trials) else data
        data["y"] = rng.binomial(trials, special.expit(eta))
    elif family == "gamma":
        data["y"] = rng.gamma(3, np.exp(np.tanh(eta)) / 3)
    else:
        data["y"] = rng.poisson(np.exp(np.clip(eta, -9, 4)) * rng.gamma(2, 0.5, n) ** (family == "negbin"))
    return Case(data, family, link, columns, {term: needs.get(term, set()) for term in columns}, intercept)


def outcomes(seed, n=150):
    """Numbers x and z, a factor g, weights w, offsets o, trials m, folds k, and a response of each kind."""
    rng = np.random.default_rng(seed)
    d = pd.DataFrame({"x": rng.normal(1, 1, n), "z": rng.normal(size=n), "g": rng.choice(list("abc"), n)})
    d = d.assign(
        w=rng.integers(1, 4, n), o=rng.uniform(0, 0.05, n), m=rng.integers(1, 9, n), k=np.arange(n) % 4
    )
    eta = 0.5 * d.x - 0.7 * (d.g == "b") + 0.1 * d.z
    return d.assign(
        event=rng.binomial(1, special.expit(eta)),
        hits=rng.binomial(d.m, special.expit(eta)),
        count=rng.poisson(np.exp(eta + 1) * rng.gamma(2, 0.5, n)),
        amount=rng.gamma(5, np.exp(eta / 4) / 5),
    )


class Model(NamedTuple):
    response: str
    family: object
    has_dispersion: bool = False


MODELS = {
    "binomial": Model("event", families.Binomial()),
    "binomial, link=probit": Model("event", families.Binomial(families.links.Probit())),
    "binomial, link=cloglog": Model("event", families.Binomial(families.links.CLogLog())),
    "binomial, trials=m": Model("hits", families.Binomial()),
    "quasibinomial, trials=m": Model("hits", families.Binomial(), True),
    "poisson": Model("count", families.Poisson()),
    "quasipoisson": Model("count", families.Poisson(), True),
    "gamma": Model("amount", families.Gamma(families.links.Log()), True),
    "gamma, link=inverse": Model("amount", families.Gamma(), True),
}


def theirs(family, terms, data, weights=None, offset=None):
    """statsmodels' fit."""
    response, distribution, has_dispersion = MODELS[family]
    trials = data.m if "trials" in family else 1
    weights = trials * (np.ones(len(data)) if weights is None else weights)
    with warnings.catch_warnings(action="ignore"):
        model = smf.glm(
            f"y ~ {terms}",
            data.assign(y=data[response] / trials),
            family=distribution,
            var_weights=weights,
            offset=offset,
        )
        options = {"tol": 1e-11, "tol_criterion": "params", "use_t": has_dispersion}
        fit = model.fit(**options)
        return (
            model.fit(fit.params, scale=float(fit.pearson_chi2 / fit.df_resid), **options)
            if has_dispersion
            else fit
        )
