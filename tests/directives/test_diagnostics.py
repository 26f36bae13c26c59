"""vif, influence and breusch_pagan; a search to a given size; and a table that cannot be made."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from shrinkage_rows import MAIN, NAMES, rows
from statsmodels.stats.diagnostic import het_breuschpagan

import regsel_formula as rs


def test_the_gvif_of_a_factor_is_a_ratio_of_determinants_and_its_root_reads_as_a_vif():
    data = rows(0).assign(x1=lambda d: d.x1 + 20 * (d.g == "b"))
    result = rs.fit("y ~ g + x1 + x2 | vif()", data)
    r = result.design_matrix(data).iloc[:, 1:].corr().to_numpy()
    expected = np.linalg.det(r[:3, :3]) * np.linalg.det(r[3:, 3:]) / np.linalg.det(r)
    assert result.tables["vif"].iloc[0].tolist() == pytest.approx(["g", 3, expected, expected ** (1 / 3)])
    assert result.vif().name == "GVIF"


@pytest.mark.parametrize("seed", range(4))
def test_dffits_and_dfbetas_are_what_leaving_each_row_out_does(seed):
    data = rows(seed, 30).assign(w=lambda d: d.w if seed % 2 else 1.0)
    formula = f"y ~ {seed < 2:d} + x1*x2 + g"
    result, peer = (
        rs.fit(f"{formula} | weights(w) | influence(4)", data),
        smf.wls(formula, data, weights=data.w).fit(),
    )
    table = result.influence()
    for row in range(0, 30, 7):
        without = smf.wls(formula, data.drop(row), weights=data.w.drop(row)).fit()
        moves = (peer.params - without.params) / (peer.bse * np.sqrt(without.scale / peer.scale))
        assert table.loc[row, "dfbetas_" + moves.index].tolist() == pytest.approx(moves.tolist())
        se = peer.get_prediction(data.loc[[row]]).se_mean[0] * np.sqrt(without.scale / peer.scale)
        assert table.dffits[row] == pytest.approx(
            (peer.fittedvalues[row] - without.predict(data.loc[[row]])[row]) / se
        )
    worst, shown = table.nlargest(4, "cooks"), result.tables["influence"]
    assert shown.row.tolist() == [f"row {label}" for label in worst.index]
    assert shown.dfbetas.abs().tolist() == pytest.approx(
        worst.filter(like="dfbetas").abs().max(axis=1).tolist()
    )


def test_those_of_a_logistic_model_are_the_one_step_approximation():
    data = rows(1, 150, family="binomial")
    peer = smf.glm("y ~ x1 + g", data, family=sm.families.Binomial()).fit(tol=1e-13)
    found, influence = rs.fit("y ~ x1 + g | family(binomial)", data).influence(), peer.get_influence()
    np.testing.assert_allclose(found["dfbetas_" + peer.params.index], influence.dfbetas, atol=1e-6)


def test_dfbetas_is_left_out_once_the_data_has_changed_unless_it_is_small():
    data = {name: own.to_numpy().copy() for name, own in rows(2, 2001).items()}
    result = rs.fit("y ~ x1", data)
    before = result.influence()
    data["x1"][3] += 1
    with pytest.warns(rs.RegselWarning, match="has changed"):
        assert result.influence().equals(before.iloc[:, :4])
    with pytest.raises(rs.DataError, match="has changed"):
        result.breusch_pagan()


@pytest.mark.parametrize("terms", ["x1^2 + g", "0 + x1 + x2"])
@pytest.mark.parametrize("studentize", [True, False])
def test_breusch_pagan_is_that_of_statsmodels(terms, studentize):
    data = rows(3, 200).assign(y=lambda d: d.y * (1 + (d.g == "b")))
    result = rs.fit(f"y ~ {terms} | weights(w) | breusch_pagan(studentize={studentize})", data)
    peer = het_breuschpagan(
        result.residuals * data.w**0.5, sm.add_constant(result.design_matrix(data)), studentize
    )
    assert result.tables["breusch_pagan"].loc[0, ["chi2", "p_value"]].tolist() == pytest.approx(peer[:2])
    assert result.breusch_pagan(studentize).chi2 == pytest.approx(peer[0])


def test_a_streamed_file_gives_the_same_diagnostics_and_names_its_lines(tmp_path, monkeypatch):
    data, formula = rows(4, 300), "y ~ x1 + g | influence(5) | breusch_pagan()"
    data.to_csv(tmp_path / "rows.csv", index=False)
    monkeypatch.setattr("regsel_formula.tables.parts.MEMORY_CELLS", 0)
    monkeypatch.setattr("regsel_formula.tables.text.BLOCK_CHARACTERS", 5000)
    streamed, whole = (rs.fit(formula, own).tables for own in (tmp_path / "rows.csv", data))
    assert streamed["influence"].dfbetas.tolist() == pytest.approx(whole["influence"].dfbetas.tolist())
    assert streamed["breusch_pagan"].chi2[0] == pytest.approx(whole["breusch_pagan"].chi2[0])
    assert f"line {int(whole['influence'].row[0].split()[1]) + 2} " in streamed["influence"].row[0]


@pytest.mark.parametrize("criterion", ["R2", "BIC", "F", "EBICc"])
@pytest.mark.parametrize(
    ("method", "size"), [("forward", 5), ("forward", 1), ("backward", 5), ("backward", 1)]
)
def test_a_search_in_one_direction_runs_to_the_size_given(criterion, method, size):
    data, terms = rows(5), set() if method == "forward" else set(NAMES)
    while len(terms) != size:
        neighbours = [terms ^ {name} for name in NAMES if (name in terms) == (method == "backward")]
        terms = min(neighbours, key=lambda own: smf.ols(f"y ~ {' + '.join(own)}", data).fit().ssr)
    result = rs.fit(f"{MAIN} | select({criterion}, method={method}, size={size})", data)
    assert set(result.terms) == terms and result.selective().attrs["method"] == "conditional"


def test_a_size_that_cannot_be_reached_is_refused():
    with pytest.raises(rs.ModelError, match="ends at 2 terms"):
        rs.fit("y ~ x1 + x2 + I(x1 + x2) | select(R2, method=forward, size=3)", rows(0))


def test_a_table_that_cannot_be_made_costs_only_itself():
    with pytest.warns(rs.RegselWarning, match=r"lack_of_fit\(\) has no table.*needs replicates"):
        result = rs.fit("y ~ x1 | lack_of_fit() | anova()", rows(0))
    assert list(result.tables) == ["anova"] and "needs replicates" in str(result)
