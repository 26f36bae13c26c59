"""Models side by side, and the table of a paper in each format."""

import shutil
import subprocess
from html.parser import HTMLParser

import docx
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from click.testing import CliRunner
from markdown_it import MarkdownIt
from shrinkage_rows import rows

import regsel_formula as rs
from regsel_formula.frontends.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::regsel_formula.RegselWarning")
ODD = 'r_d & 5% {a}~\\ <b>|#$ "--" *x*'


def fits(data, *formulas):
    return [rs.fit(formula, data) for formula in formulas]


def cells_of(html):
    found = []

    class Reader(HTMLParser):
        def handle_starttag(self, tag, attrs):
            found.append([]) if tag == "tr" else tag in ("td", "th") and found[-1].append("")

        def handle_data(self, data):
            if self.lasttag in ("td", "th") and found[-1]:
                found[-1][-1] += data.strip()

    Reader().feed(html)
    return found


def by_label(table):
    return {label: cells for label, *cells in cells_of(table)}


def test_nested_models_get_the_f_test_and_their_criteria_even_once_saved(tmp_path):
    data = rows(0)
    models = fits(data, "y ~ x1", "y ~ x1^2 + g", "y ~ x2 + x3", "y ~ 1")
    peers = [
        smf.ols(formula, data).fit()
        for formula in ("y ~ x1", "y ~ x1 + I(x1**2) + g", "y ~ x2 + x3", "y ~ 1")
    ]
    models[1].save(tmp_path / "second.json")
    both = rs.compare(models[0], rs.load(tmp_path / "second.json"), *models[2:])
    assert both.tests.against.to_dict() == {"(2)": "(1)", "(4)": "(3)"}
    assert both.tests.loc["(2)", ["F", "p_value", "df"]].tolist() == pytest.approx(
        peers[1].compare_f_test(peers[0])
    )
    assert both.tests.F["(4)"] == pytest.approx(peers[2].fvalue)
    assert both.criteria.AIC.diff()[1:].tolist() == pytest.approx(np.diff([peer.aic for peer in peers]))
    assert both.criteria.sigma.tolist() == pytest.approx([peer.scale**0.5 for peer in peers])
    assert both.coef.loc["x2"].isna().tolist() == [True, True, False, True]
    assert "x1 centered at" in " ".join(str(both).split()) and "<table" in both._repr_html_()


@pytest.mark.parametrize("family", ["binomial", "poisson", "negbin", "quasipoisson"])
def test_generalized_models_get_the_test_of_their_family(family):
    data = rows(1, 200, family=family)
    test = rs.compare(fits(data, f"y ~ x1 | family({family})", f"y ~ x1 + g | family({family})")).tests.iloc[
        0
    ]
    if family == "negbin":
        small, large = (
            smf.negativebinomial(formula, data).fit(disp=0, method="nm", maxiter=5000)
            for formula in ("y ~ x1", "y ~ x1 + g")
        )
    else:
        own = sm.families.Binomial() if family == "binomial" else sm.families.Poisson()
        small, large = (smf.glm(formula, data, family=own).fit() for formula in ("y ~ x1", "y ~ x1 + g"))
    gain = 2 * (large.llf - small.llf)
    if family == "quasipoisson":
        assert pytest.approx(gain / 3 / (large.pearson_chi2 / large.df_resid)) == test.F
    else:
        assert test.chi2 == pytest.approx(gain, rel=1e-3)


def test_a_robust_larger_model_gives_a_wald_test():
    data = rows(2)
    test = rs.compare(*fits(data, "y ~ x1", "y ~ x1 + x2 + x3 | robust(HC1)")).tests.iloc[0]
    assert (
        pytest.approx(smf.ols("y ~ x1 + x2 + x3", data).fit(cov_type="HC1").f_test("x2, x3").fvalue) == test.F
    )


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("y ~ x1", "I(2*y) ~ x1 + x2"),
        ("y ~ x1", "y ~ x1 + x2 | weights(w)"),
        ("y ~ x1 | where(k < 2)", "y ~ x1 + x2 | where(k > 1)"),
        ("event ~ x1 | family(binomial)", "event ~ x1 + x2 | family(poisson)"),
        ("event ~ x1 + gap1 | family(binomial)", "event ~ x1 + x2 + gap2 | family(binomial)"),
    ],
)
def test_criteria_of_other_rows_responses_or_likelihoods_are_not_compared(first, second):
    data = rows(3).assign(event=lambda d: (d.y > 0) * 1, gap1=lambda d: d.x3, gap2=lambda d: d.x3)
    events = data.index[data.event == 1]
    data.loc[events[0], "gap1"] = data.loc[events[-1], "gap2"] = (
        np.nan
    )  # so both have as many rows and events
    both = rs.compare(*fits(data, first, second))
    assert not {"AIC", "BIC"} & {*both.criteria, *by_label(both.to_html())} and both.tests.empty
    assert "shown only among" in str(both)


def test_two_sets_of_comparable_models_get_rows_of_their_own():
    formulas = [f"y ~ {terms} | where(k {side})" for side in ("< 2", "> 1") for terms in ("x1", "x2")]
    both = rs.compare(fits(rows(4), *formulas))
    filled = [list(map(bool, cells)) for label, *cells in cells_of(both.to_html()) if label == "AIC"]
    assert filled == [
        [True, True, False, False],
        [False, False, True, True],
    ] and both.criteria.set.tolist() == [1, 1, 2, 2]


@pytest.mark.parametrize(
    ("small", "large"),
    [
        ("x1:x2", "x1 + x1:x2 | center(x1)"),
        ("x1", "x1 + x2 + offset(x3)"),
        ("x1", "x1 + x2 | lasso(0.01)"),
        ("x1", "0 + x1 + x2 + x3"),
    ],
)
def test_models_that_only_look_nested_get_no_test(small, large):
    assert rs.compare(fits(rows(5), f"y ~ {small}", f"y ~ {large}")).tests.empty


def test_a_column_of_the_same_name_with_other_values_is_not_nested():
    data = rows(5)
    assert rs.compare(rs.fit("y ~ x1", data), rs.fit("y ~ x1 + x2", data.assign(x1=data.x3))).tests.empty


def test_validated_errors_are_in_the_responses_own_units():
    data = rows(6).assign(y=lambda d: np.exp(d.y / 6))
    models = fits(data, "y ~ x1 | validate(folds=k)", "log(y) ~ x1 | validate(folds=k)")
    expected = [models[0].validation.rmse, models[1].validation.mspr_response ** 0.5]
    assert rs.compare(models).criteria.rmse.tolist() == pytest.approx(expected)


def test_the_cells_hold_what_was_asked_for():
    data = rows(7, 200, family="binomial")
    model, peer = rs.fit("y ~ x1 + g | family(binomial)", data), smf.logit("y ~ x1 + g", data).fit(disp=0)
    b, se, (lower, upper) = peer.params["g[T.b]"], peer.bse["g[T.b]"], np.exp(peer.conf_int().loc["g[T.b]"])
    assert by_label(rs.compare(model, model, decimals=2).to_html())["g[T.b]"] == [f"{b:.2f} ({se:.2f})"] * 2
    table = by_label(model.to_html(ratios=True, decimals=3, labels={"g[T.b]": "Treated"}))
    assert table[""] == ["Odds ratio", "95% limits", "p"] and "Intercept" not in table
    assert table["Treated"] == [
        f"{np.exp(b):.3f}",
        f"{lower:.3f} to {upper:.3f}",
        f"{peer.pvalues['g[T.b]']:.4f}",
    ]
    assert table["All terms: Chi-square (df)"][0] == f"{peer.llr:.2f} (4)"


def test_after_a_search_the_limits_allow_for_it_unless_the_textbooks_are_asked_for():
    model = rs.fit("y ~ x1 + x2 + x3 + x4 | select(AIC)", rows(8))
    for options, source in [({}, model.selective()), ({"selective": False}, model.coef_table)]:
        limits = by_label(model.to_html(decimals=4, **options))["x1"][2]
        assert limits == f"{source.lower['x1']:.4f} to {source.upper['x1']:.4f}"


@pytest.fixture
def odd():
    data = rows(9).rename(columns={"x2": ODD, "x3": "[x] 3"})
    return rs.compare({"a_b": rs.fit("y ~ `[x] 3`", data), "<i>": rs.fit(f"y ~ `[x] 3` + `{ODD}`", data)})


def test_names_stay_text_in_html_markdown_and_word(odd, tmp_path):
    expected = cells_of(odd.to_html())
    assert expected[0] == ["", "a_b", "<i>"] and expected[3][0] == ODD
    odd.to_docx(tmp_path / "table.docx")
    assert [
        [cell.text for cell in row.cells] for row in docx.Document(tmp_path / "table.docx").tables[0].rows
    ] == expected

    assert cells_of(MarkdownIt().enable("table").render(odd.to_markdown(tmp_path / "table.md"))) == expected
    assert (tmp_path / "table.md").read_text(encoding="utf-8") == odd.to_markdown()


@pytest.mark.parametrize(
    ("left", "shown"), [("`a:b`", "a:b"), ("log(`my y`)", "log(my y)"), ("`it``s`", "it`s")]
)
def test_a_model_is_described_without_backticks(left, shown):
    data = rows(9).assign(**dict.fromkeys(["a:b", "my y", "it`s"], np.exp(rows(9).x2)), mark="`q`")
    formula = f'{left} ~ x1 + offset(`my y`) | weights(`my y`) | where(`my y` > 0 and mark == "`q`")'

    result = rs.fit(formula, data)

    cells = by_label(result.to_html())
    assert (cells["Response"][0], cells["Offset"][0]) == (shown, "my y")
    text = " ".join(str(rs.compare(result, result)).split())
    assert 'where my y > 0 and mark == "`q`"' in text and "weighted by my y." in text


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs LaTeX")
def test_the_latex_compiles_without_any_package(odd, tmp_path):
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}\begin{{document}}{odd.to_latex()}\end{{document}}"
    )
    subprocess.run(
        ["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, check=True, capture_output=True, input=b""
    )
    text = subprocess.run(
        ["pdftotext", "-layout", "paper.pdf", "-"], cwd=tmp_path, capture_output=True, text=True
    ).stdout
    assert all(part in text for part in ("[x] 3", "& 5% {a}", "<b>|#$", '"--" *x*', "<i>"))


def test_the_command_compares_saved_models_and_their_groups(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small, large, grouped = fits(rows(10), "y ~ x1", "y ~ x1 + x2", "y ~ x1 | by(k > 1)")
    for name, model in {"small": small, "large": large, "k": grouped}.items():
        model.save(f"{name}.json")
    expected = rs.compare({"small": small, "large": large}, show=["limits", "p"])

    def regsel(*arguments):
        return CliRunner().invoke(main, ["compare", *arguments])

    assert regsel("small.json", "large.json", "--show", "limits", "--show", "p").output == f"{expected}\n"
    assert regsel("k.json", "-o", "groups.HTML").exit_code == 0
    assert cells_of((tmp_path / "groups.HTML").read_text(encoding="utf-8"))[0] == ["", "k: False", "k: True"]
    assert ".docx" in regsel("small.json", "-o", "table.pdf").output


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: rs.compare(), "at least one"),
        (lambda model: rs.compare(model, pd.DataFrame()), r"\(2\) is a DataFrame"),
        (lambda model: rs.compare(model, show="stars"), "no show='stars'"),
        (lambda model: rs.compare(model, digits=2), 'no option "digits"'),
        (lambda model: rs.compare(model, show=3), "no show=3"),
        (lambda model: model.to_latex(ratios=True), "only under a logit or log link"),
        (lambda model: model.to_latex(labels={"x9": "Dose"}), "no coefficient here"),
    ],
)
def test_what_cannot_be_tabulated_is_refused(call, message):
    with pytest.raises(rs.RegselError, match=message):
        call(rs.fit("y ~ x1", rows(0)))


@pytest.mark.parametrize("family", ["negbin", "binomial, firth=true"])
def test_the_overall_test_is_by_the_likelihood_even_once_saved(family, tmp_path):
    data = rows(1, 200, family=family.split(",")[0])
    model = rs.fit(f"y ~ x1 + g | family({family})", data)
    chi2 = model.test("x1, g").chi2
    if family == "negbin":
        small, large = (
            smf.negativebinomial(formula, data).fit(disp=0, method="nm", maxiter=5000)
            for formula in ("y ~ 1", "y ~ x1 + g")
        )
        assert chi2 == pytest.approx(2 * (large.llf - small.llf), rel=1e-3)
    model.save(tmp_path / "model.json")
    for own in model, rs.load(tmp_path / "model.json"):
        assert f"chi2 = {chi2:.2f} on" in str(own) and f"{chi2:.2f} (" in own.to_markdown()


def test_coefficients_against_other_references_get_rows_of_their_own():
    data = pd.DataFrame({"g": list("aabbbcc"), "y": [0, 2, 4, 5, 6, 9, 11]})
    both = rs.compare(*fits(data, "y ~ g", "y ~ g | levels(ref=largest)"))
    assert both.coef.loc["g[T.c] against a"].tolist() == pytest.approx([9, np.nan], nan_ok=True)
    assert both.coef.loc["g[T.c] against b"].tolist() == pytest.approx([np.nan, 5], nan_ok=True)
    assert "G against b" in by_label(both.to_html(labels={"g[T.c]": "G"}))
    assert "In (2), the reference level is g = b." in both.to_html()


def test_other_rows_or_weights_are_told_apart_where_the_responses_agree():
    data = rows(3).assign(
        event=lambda d: (d.index > 30) * 1, twice=lambda d: d.w, back=lambda d: d.w.array[::-1]
    )
    data.loc[0, "x1"] = data.loc[5, "x2"] = np.nan
    for family in "binomial", "gaussian":
        assert (
            "AIC"
            not in rs.compare(fits(data, *(f"event ~ {x} | family({family})" for x in ("x1", "x2")))).criteria
        )
    weighted = fits(data, *(f"y ~ x3 | weights({w})" for w in ("w", "back", "twice")))
    assert rs.compare(weighted).criteria.set.tolist() == [1, 2, 1]
    relabelled = data.set_axis([f"row {i}" for i in data.index])
    assert "AIC" in rs.compare(rs.fit("y ~ x3", data), rs.fit("y ~ g", relabelled)).criteria
    assert (
        "AIC"
        in rs.compare(fits(relabelled, *(f"event ~ {x} | family(binomial)" for x in ("x3", "g")))).criteria
    )


@pytest.mark.parametrize(
    ("formula", "fact"),
    [
        ("event ~ x1 + mark | family(binomial)", "marked separated"),
        ("event ~ x1 | family(binomial, firth=true)", "binomial, logit, Firth"),
        ("event ~ x1 + offset(x2) | family(poisson)", "Offset"),
        ("k ~ x1 | family(binomial, trials=k + 1)", "Trials"),
        ("k ~ x1 | family(negbin)", "Theta"),
        ("boxcox(w) ~ x1", "Box-Cox power"),
        ("y ~ x1 | where(k > 0)", "rows are those where k > 0"),
        ("y ~ x1 + I(2*x1)", "include its effect"),
        ("y ~ scale(x1) | by(g)", "own knots or scales for scale(x1)"),
        ("y ~ ns(x1, 2) | by(k > 1)", "own knots or scales for ns(x1, 2)"),
        ("event ~ x1 | family(binomial) | by(mark)", "could not be fitted: True"),
    ],
)
def test_a_table_says_what_is_needed_to_read_it(formula, fact):
    data = rows(6).assign(event=lambda d: (d.y > d.y.median()) * 1, mark=lambda d: d.y == d.y.max())
    assert fact in rs.fit(formula, data).to_markdown()
    assert fact not in rs.fit("y ~ x1", data).to_markdown()


def test_a_table_has_no_noise_and_no_empty_test():
    data = rows(7).assign(lone=lambda d: d.index == 0, half=lambda d: d.index % 2)
    assert "centered" not in rs.fit("y ~ scale(x1)^2", data).to_html()
    assert "e+" not in by_label(rs.compare(fits(data, "y ~ x1", "y ~ lone")).to_html())["PRESS"][0]
    both = str(rs.compare(fits(data, "y ~ x1", "y ~ x1 + x2 + x3 | robust(cluster=half)")))
    assert "Tested against" not in both and "No test of (2) against (1)" in both


def test_models_that_gaps_keep_from_a_test_get_a_cure_that_works():
    data = pd.DataFrame({"y": [1, 3, 2, 6, 4, 9, 5], "x": range(7), "in come": [2, 1, 4, 3, None, 5, 9]})
    crude, adjusted = fits(data, "y ~ x", "y ~ x + `in come`")
    cure = "where(`in come` == `in come`)"

    assert f"give (2) the directive {cure}" in " ".join(str(rs.compare(adjusted, crude)).split())
    mended = rs.compare(rs.fit(f"y ~ x | {cure}", data), adjusted)
    assert "No test" not in str(mended)
    assert mended.tests.F.iloc[0] == pytest.approx(
        smf.ols("y ~ x + Q('in come')", data).fit().tvalues.iloc[2] ** 2
    )
    assert "No test" not in str(rs.compare(crude, rs.fit("log(y) ~ x + `in come`", data)))


def test_the_notes_say_what_a_reader_could_not_guess_of_the_statistics():
    data = {"y": [1, 3, 2, 6, 4, 9, 5, 8], "x": range(8), "id": [*"aabbccdd"]}

    notes = rs.fit("log(y) ~ x | robust(cluster=id) | validate(folds=2)", data).to_markdown()

    assert "clustered by id (4 clusters)" in notes
    assert "validated RMSE is of y itself" in notes
    assert "AIC is n ln(SSE/n) + 2p" in notes
    assert "SSE" not in rs.fit("y ~ x | family(poisson)", data).to_markdown()


def test_the_note_on_several_conditions_keeps_their_meaning():
    result = rs.fit("y ~ 1 | where(y < 3 or y > 4) | where(y > 1)", {"y": range(8)})

    assert "where (y < 3 or y > 4) and y > 1" in str(rs.compare(result))
