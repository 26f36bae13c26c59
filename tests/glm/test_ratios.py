"""Odds and rate ratios, wherever they are shown."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import regsel_formula as rs

COUNTS = pd.DataFrame(
    {
        "w": [1, 2, 4, 1, 3, 2, 1, 5, 2, 1, 3, 2, 4, 1],
        "x": [1, 2, 2, 3, 4, 4, 5, 6, 6, 7, 8, 9, 9, 10],
        "g": list("ababaababaabab"),
    }
)


def test_differences_as_ratios_are_those_of_emmeans():
    result = rs.fit("w ~ g*x | family(poisson) | differences(g, by=x, at=[2, 8], ratios=true)", COUNTS)

    for table in (result.tables["differences"], result.differences("g", by="x", at=[2, 8], ratios=True)):
        assert table.ratio.tolist() == approx([0.6313912903, 0.4491441211])
        assert table.lower.tolist() == approx([0.1777645055, 0.1655180754])
        assert table.upper.tolist() == approx([2.242601583, 1.218781943])
        assert table.p_value.tolist() == approx([0.4770, 0.1161], abs=5e-5)
    assert "of w, as rate ratios" in result.summary()


def test_slopes_as_ratios_are_those_of_emtrends_even_by_a_column_called_ratio():
    result = rs.fit("w ~ ratio*x | family(poisson)", COUNTS.rename(columns={"g": "ratio"}))

    table = result.slopes("x", by="ratio", ratios=True)

    assert table["`ratio`"].tolist() == ["a", "b"]
    assert table.ratio.tolist() == approx([1.0514764788, 0.9934532104])
    assert table.upper.tolist() == approx([1.227926981, 1.243923400])


@pytest.mark.parametrize(
    ("family", "scale", "cause"), [("gaussian", None, "identity"), ("poisson", "response", "link's scale")]
)
def test_ratios_that_would_mean_nothing_are_refused(family, scale, cause):
    with pytest.raises(rs.ModelError, match=cause):
        rs.fit(f"w ~ g | family({family})", COUNTS).differences("g", scale=scale, ratios=True)


def test_the_summary_tells_the_ratio_of_a_small_unit_from_1():
    result = rs.fit(
        "y ~ pay + g | family(poisson)", {"y": [100, 200] * 2, "pay": [0, 1e5] * 2, "g": [*"aabb"]}
    )

    # The rate doubles over 100,000 units, and the variance of that logarithm is 1/200 + 1/400.
    ratios = np.exp((np.log(2) + np.array([0, -1, 1]) * 1.959964 * 0.0075**0.5) / 1e5)
    assert "pay " + " ".join(f"{own:.7f}" for own in ratios) in " ".join(result.summary().split())


def test_a_papers_table_rounds_no_ratio_to_0():
    result = rs.fit("y ~ g | family(poisson)", {"y": [100, 1], "g": ["a", "b"]})

    # The limits are 0.01 exp(-/+ 1.96 sqrt(1/100 + 1)), which is 0.0014 and 0.072.
    assert "0.01 (<0.01 to 0.07)" in str(rs.compare(result, ratios=True, decimals=2))
