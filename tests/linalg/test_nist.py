"""The hardest polynomial fits among NIST's Statistical Reference Datasets (StRD) for linear regression.

The data and certified values in nist/ are published by the US National Institute of Standards and Technology.
Filip is by A. Filippelli, and the five Wampler sets are by R. H. Wampler (1970).
"""

import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import regsel_formula as rs

FOLDER = Path(__file__).with_name("nist")
CERTIFIED = tomllib.loads((FOLDER / "certified.toml").read_text())
# The correct digits that every coefficient must have.
DIGITS = {"filip": 12, "wampler1": 8.5, "wampler2": 12, "wampler3": 8.5, "wampler4": 8, "wampler5": 6.5}

pytestmark = pytest.mark.filterwarnings("ignore::regsel_formula.RegselWarning")  # two fits are exact


def read(name):
    if name == "filip":
        return pd.read_csv(FOLDER / "filip.csv")
    return pd.read_csv(FOLDER / "wampler.csv").rename(columns={f"y{name[-1]}": "y"})


@pytest.mark.parametrize("name", DIGITS)
def test_a_polynomial_has_the_certified_coefficients_and_fit(name):
    certified, data = CERTIFIED[name], read(name)

    result = rs.fit(f"y ~ x^{len(certified['coef']) - 1}", data)

    np.testing.assert_allclose(result.raw_coef, certified["coef"], rtol=10 ** -DIGITS[name])
    assert result.criteria["R2"] == pytest.approx(certified["r2"], abs=1e-13)
    rounding = 1e-14 * data.y.abs().max()
    assert result.criteria["MSE"] ** 0.5 == pytest.approx(certified["residual_sd"], rel=1e-11, abs=rounding)
    # Centering changes every standard error but that of the highest power.
    assert result.coef_table.se.iloc[-1] == pytest.approx(certified["se"][-1], rel=1e-11, abs=rounding / 1e4)


@pytest.mark.parametrize("name", ["wampler3", "wampler4", "wampler5"])
def test_plain_powers_have_the_certified_standard_errors(name):
    result = rs.fit("y ~ x + I(x^2) + I(x^3) + I(x^4) + I(x^5)", read(name))

    np.testing.assert_allclose(result.coef_table.se, CERTIFIED[name]["se"], rtol=1e-11)
