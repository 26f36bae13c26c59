"""Adjusted p-values, against SciPy and statsmodels."""

from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.stats.multitest import multipletests

import regsel_formula as rs
from regsel_formula.inference.multiplicity import holm, tukey

close = partial(np.testing.assert_allclose, rtol=2e-6, atol=1e-11)
RNG = np.random.default_rng(5)
DATA = pd.DataFrame(
    {"g": RNG.choice(list("abcd"), 90), "h": RNG.choice(list("uv"), 90), "x": RNG.normal(size=90)}
)
DATA["y"] = DATA.x + (DATA.g == "c") + RNG.normal(size=90)


@pytest.mark.parametrize("df", [1, 3, 20, 900, np.inf])
@pytest.mark.parametrize("groups", [3, 8, 60])
def test_tukeys_p_is_the_tail_of_the_studentized_range(groups, df):
    t = np.resize([0.3, -2.5, 4.4], groups * (groups - 1) // 2)

    close(tukey(t, df)[:3], stats.studentized_range.sf(np.sqrt(2) * np.abs(t[:3]), groups, df))


def test_far_in_the_tail_tukeys_p_lies_between_the_plain_one_and_bonferronis():
    t = np.array([0, 9, 15, 30, 36, 1e3])
    for df in 5, 200, np.inf:
        plain, adjusted = 2 * stats.t.sf(t, df), tukey(t, df)
        assert (plain * 0.99999 <= adjusted).all() and (adjusted <= 6.0001 * plain).all()
    close(tukey(t, np.inf)[2:5] / stats.norm.sf(t[2:5]), 12, rtol=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_holms_p_leaves_out_what_was_not_compared(seed):
    p = np.random.default_rng(seed).uniform(size=9) ** 3

    close(holm(np.insert(p, 4, np.nan)), np.insert(multipletests(p, method="holm")[1], 4, np.nan))


def test_all_pairs_of_unequal_groups_are_tukey_and_kramers():
    other = stats.tukey_hsd(*(own.y for _, own in DATA.groupby("g")))
    earlier, later = np.transpose([*combinations(range(4), 2)])

    table = rs.fit("y ~ g | differences(g, pairs=all)", DATA).tables["differences"]

    assert (table.versus + table.g).tolist() == ["ab", "ac", "ad", "bc", "bd", "cd"]
    close(table.estimate, other.statistic[later, earlier])
    close(table.p_adjusted, other.pvalue[later, earlier])


def test_each_cell_is_a_family_of_its_own():
    result, other = rs.fit("y ~ g*h + x", DATA), smf.ols("y ~ g*h + x", DATA).fit()

    first, every = result.differences("g", by="h"), result.differences("g", by="h", pairs="all")

    close(first.p_adjusted[first.h == "u"], multipletests(other.pvalues[1:4], method="holm")[1])
    close(
        every.p_adjusted[:6:2],
        stats.studentized_range.sf(np.sqrt(2) * other.tvalues[1:4].abs(), 4, other.df_resid),
    )
    assert every.h.tolist() == ["u", "v"] * 6
    with pytest.raises(rs.RegselError, match="pairs"):
        result.differences("g", pairs="some")
