"""Random terms, families, searches and holders of data, in groups, against statsmodels on every subset of the terms."""

import random
from itertools import combinations

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from scipy import linalg, special

import regsel_formula as rs
from regsel_formula.tables import parts

FAMILIES = {
    "gaussian": sm.families.Gaussian,
    "binomial": sm.families.Binomial,
    "poisson": sm.families.Poisson,
}


def rows(seed, family, n=360):
    """With gaps, and sorted so that no chunk has all the levels."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({name: rng.choice(list(levels), n) for name, levels in [("g", "abc"), ("h", "pq")]})
    data = data.assign(x=rng.normal(size=n), z=rng.normal(size=n), o=rng.normal(0, 0.2, n))
    eta = data.o + rng.normal(0, 0.3, 4) @ [data.x, data.g == "b", data.h == "p", data.x * data.z]
    draws = {
        "gaussian": rng.normal(eta),
        "binomial": rng.binomial(1, special.expit(eta)),
        "poisson": rng.poisson(np.exp(eta)),
    }
    data = data.assign(y=draws[family], w=rng.integers(1, 3, n), site=rng.choice([10, 9, -1], n))
    data = data.mask(
        pd.DataFrame(rng.random((n, 3)) < 0.03, columns=["x", "g", "site"]).reindex_like(data) == 1
    )
    return data.sort_values(str(rng.choice(["g", "site"])), ignore_index=True)


def held(data, holder, folder):
    if holder in ("csv", "parquet"):
        for start in range(0, len(data), 100):
            getattr(data[start : start + 100], f"to_{holder}")(folder / f"{start}.{holder}", index=False)
        return folder / f"*.{holder}"
    return {
        "pandas": lambda: data.convert_dtypes().set_axis([7] * len(data)),
        "polars": lambda: pl.from_pandas(data).lazy(),
        "arrow": lambda: pa.Table.from_pandas(data).to_reader(50),
        "dask": lambda: dd.from_pandas(data, npartitions=3),
    }[holder]()


def peer(terms, intercept, data, family):
    """The AIC, but for a constant, and the fitted means. Only the span of the columns matters to either."""
    blocks = [np.ones((len(data), int(intercept)))]
    for term in terms:
        first, second = (
            pd.get_dummies(data[[name]]).to_numpy(float) for name in [*term.split(":"), "one"][:2]
        )
        blocks.append((first[:, :, None] * second[:, None]).reshape(len(data), -1))
    basis = linalg.orth(np.hstack(blocks))
    fit = sm.GLM(data.y, basis, FAMILIES[family](), offset=data.o, var_weights=data.w).fit()
    loss = len(data) * np.log(fit.deviance) if family == "gaussian" else fit.deviance
    return loss + 2 * basis.shape[1], fit.fittedvalues


@pytest.mark.filterwarnings("ignore::regsel_formula.RegselWarning")
@pytest.mark.parametrize("holder", ["pandas", "polars", "arrow", "dask", "csv", "parquet"])
@pytest.mark.parametrize("family", FAMILIES)
def test_each_group_gets_the_model_that_brute_force_finds(holder, family, tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "CHUNK_CELLS", 400)
    monkeypatch.setattr(parts, "MEMORY_CELLS", 100)
    rng = random.Random(holder + family)
    data, mains, intercept = rows(rng.getrandbits(32), family), rng.sample("xzgh", 3), rng.random() < 0.6
    terms, method = [*mains, ":".join(mains[:2])], rng.choice(["best", "backward"])
    formula = (
        f"y ~ {intercept:d} + {' + '.join(terms)} + offset(o) | family({family}) | weights(w) "
        f"| select(AIC, method={method}, keep=[{mains[0]}]) | by(site)"
    )

    rs.fit(formula, held(data, holder, tmp_path)).save(tmp_path / "groups.json")
    groups = rs.load(tmp_path / "groups.json")

    assert list(groups) == [-1, 9, 10]
    models = [(mains[0], *rest) for size in range(4) for rest in combinations(terms[1:], size)]
    models = [model for model in models if terms[-1] not in model or mains[1] in model]
    for site, own in data.dropna(subset=mains).assign(one=1.0).groupby("site"):
        fits = {frozenset(model): peer(model, intercept, own, family) for model in models}
        best = frozenset(terms)
        while True:
            near = [model for model in fits if method == "best" or (model <= best and len(best - model) < 2)]
            if best == (best := min(near, key=lambda model: fits[model][0])):
                break
        assert set(groups[site].terms) == best, formula
        np.testing.assert_allclose(groups.predict(own), fits[best][1], atol=1e-6, err_msg=formula)
