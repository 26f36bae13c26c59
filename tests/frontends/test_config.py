import csv
import hashlib
import json
import re
import shutil
from pathlib import Path
from textwrap import indent

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from frontends.command import CEMENT, EXAMPLES, installed, refusal, regsel

import regsel_formula as rs
from regsel_formula.frontends import job
from regsel_formula.report import spreadsheet
from regsel_formula.report.plots import canvas


@pytest.fixture(autouse=True)
def quick(in_an_empty_folder, monkeypatch):
    """Drawing takes most of a run's time, and has its own tests."""
    monkeypatch.setattr(canvas, "svg", lambda panel: b"")
    shutil.copy(CEMENT, "d.csv")


def config(top='data = "d.csv"', **formulas):
    analyses = (f"[analyses.{name}]\nformula = '{formula}'" for name, formula in formulas.items())
    Path("s.toml").write_text("\n".join([top, *analyses]), encoding="utf-8")
    return "s.toml"


def saved(name):
    return json.loads(Path(f"results/{name}.json").read_text())


def contents(folder="results"):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_the_installed_command_runs_the_example_from_another_folder(patients):
    shutil.copytree(EXAMPLES, "a [b]", ignore=shutil.ignore_patterns("results"))
    new = pd.read_csv("a [b]/creatinine_new.csv")
    truth = smf.ols("PCr ~ BMI*BP + F + age + I(age**2)", patients).fit()

    installed("run", "a [b]/study.toml")

    results = Path("a [b]/results")
    model = rs.load(results / "second_order.json")
    np.testing.assert_allclose(model.predict(new), truth.predict(new))
    assert model.validation.mspr == pytest.approx(np.mean((new.PCr - truth.predict(new)) ** 2))
    assert pd.read_csv(results / "second_order.criteria.csv").SSE[0] == pytest.approx(truth.ssr)
    stacked = pd.read_csv(results / "by_sex.coefficients.csv").set_index(["F", "coefficient"]).estimate
    women = smf.ols("PCr ~ BMI*BP + age", patients[patients.F == 1]).fit()
    assert stacked[1].to_dict() == pytest.approx(women.params.to_dict())
    assert (results / "report.html").read_text(encoding="utf-8").count("<article") == 3


def test_a_run_records_its_circumstances():
    formula = "y ~ . | validate(folds=3, seed=7)"

    regsel("run", config('data = "d.csv"\nmissing = -999', a=formula))

    assert saved("a")["run"] == {
        "analysis": "a",
        "formula": formula,
        "version": rs.__version__,
        "seeds": [{"directive": "validate", "seed": 7}],
        "data": {
            "files": [{"path": "d.csv", "sha256": hashlib.sha256(CEMENT.read_bytes()).hexdigest()}],
            "options": {"missing": "-999"},
        },
        "validation": None,
        "tables": ["a.coefficients.csv", "a.criteria.csv", "a.validation.csv"],
    }


def test_a_rerun_from_elsewhere_writes_the_same_bytes(monkeypatch, tmp_path):
    monkeypatch.undo()  # with real pictures
    monkeypatch.chdir(tmp_path)
    regsel("run", config(a="y ~ 1 + x1 | select(AIC) | stability(reps=5)"))
    first = contents()
    shutil.rmtree("results")

    regsel("run", tmp_path / "s.toml")

    assert contents() == first


def test_yaml_says_what_toml_does_and_keeps_names_as_typed():
    Path("d.csv").write_text("a title\n" + CEMENT.read_text())
    Path("s.yaml").write_text(
        "data: d.csv\nskip: 1\nanalyses:\n  no:\n    formula: |-\n      y ~ x1\n  1.10: {formula: y ~ x2}\n"
    )
    regsel("run", "s.yaml")
    from_yaml = contents()
    shutil.rmtree("results")

    regsel("run", config('data = "d.csv"\nskip = 1', **{"no": "y ~ x1", '"1.10"': "y ~ x2"}))

    assert contents() == from_yaml
    assert {"no.json", "1.10.json"} < from_yaml.keys()


@pytest.mark.parametrize(
    "scalar",
    [
        ">\n  y ~ x1  # one\n  + x2 + `item\n  #3`\n  | where(x1 > 1)",
        ">-  # a note\n  # a whole line\n  y ~ x1 + x2 + `item #3`  # all\n  | where(x1 > 1)",
        "&f >2\n  y ~ x1 + x2  # two\n  + `item #3`  # and one\n  | where(x1 > 1)  # | weights(x2)",
        "|\n  y ~ x1 + x2 + `item #3`  # all\n  | where(x1 > 1)",
        "'y ~ x1 + x2 + `item #3`  # it''s all\n  | where(x1 > 1)'",
        '"y ~ x1 + x2 + `item #3`  # all \\\n  | where(x1 > 1)"',
        "y ~ x1 + x2# two\n  + `item\n  3` | where(x1 > 1)",
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_comment_in_a_yaml_formula_ends_with_its_line(cement, scalar, newline):
    cement.rename(columns={"x3": "item #3"}).assign(**{"item 3": cement.x3}).to_csv("d.csv", index=False)
    analysis = indent(f"formula: {scalar}\ndata: d.csv", "    ")
    Path("s.yaml").write_text(f"title: 热\nanalyses:\n  a:\n{analysis}", encoding="utf-8", newline=newline)

    regsel("run", "s.yaml")

    expected = smf.ols("y ~ x1 + x2 + x3", cement[cement.x1 > 1]).fit().params
    assert list(saved("a")["coef"].values()) == pytest.approx(list(expected))


def test_a_comment_in_a_toml_formula_ends_with_its_line(cement):
    formula = '"""y ~ x1  # one \\\n  | where(x1 > 1)"""'

    regsel("run", config(f'data = "d.csv"\nanalyses.a.formula = {formula}'))

    assert saved("a")["criteria"]["n"] == (cement.x1 > 1).sum()


def test_yamls_null_takes_back_a_key_and_merge_keys_share_them(cement):
    cement.assign(x1=["NULL", *cement.x1[1:]]).to_csv("gap.csv", index=False)
    text = """
        title:
        output: ~
        validation: d.csv
        shared: &shared {data: d.csv, formula: y ~ x1, sheet: null}
        analyses:
          null: &first {<<: *shared, formula: y ~ x2}
          b: {<<: [*first, *shared], validation: null}
          c: {<<: *shared, data: gap.csv, missing: NULL}
          d: {<<: *shared, data: gap.csv, missing: [NULL, -999]}
    """
    Path("s.yaml").write_text(text)

    regsel("run", "s.yaml")

    assert (saved("null")["terms"], saved("null")["validation"]["n"]) == (["x2"], 13)
    assert (saved("b")["terms"], saved("b")["validation"]) == (["x2"], None)
    assert saved("c")["criteria"]["n"] == saved("d")["criteria"]["n"] == 12


def test_each_analysis_and_each_file_can_have_its_own_options(cement):
    Path("in [2]").mkdir()
    with pd.ExcelWriter("in [2]/book.xlsx") as book:
        cement[:8].to_excel(book, sheet_name="old", index=False)
        cement[8:].to_excel(book, sheet_name="new", index=False)
    for part in (1, 2):
        cement.rename(columns={"y": "热"}).to_csv(f"in [2]/part{part}.csv", index=False, encoding="gbk")
    text = """
        data = { path = "book.xlsx", sheet = "old" }
        validation = { path = "book.xlsx", sheet = "new" }
        output = "../results"
        analyses.book.formula = "y ~ x1"
        analyses.parts = { formula = "热 ~ x1", data = "part*.csv", encoding = "gbk", validation = "" }
    """
    Path("in [2]/s.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")

    regsel("run", "in [2]/s.toml")

    assert (saved("book")["criteria"]["n"], saved("book")["validation"]["n"]) == (8, 5)
    assert (saved("parts")["criteria"]["n"], saved("parts")["validation"]) == (26, None)
    assert [file["path"] for file in saved("parts")["run"]["data"]["files"]] == ["part1.csv", "part2.csv"]


def test_criteria_are_compared_only_where_response_weights_and_rows_agree(cement):
    cement[::-1].assign(y=cement.y.to_numpy()).to_csv("other.csv", index=False)
    # The other file has the same responses, so its likelihood can be compared.
    top = 'data = "d.csv"\nanalyses.other = { formula = "y ~ x1", data = "other.csv" }'
    formulas = {
        "a": "y ~ x1",
        "b": "y ~ x2 | where(x1 > 0)",
        "logged": "log(y) ~ x1",
        "weighted": "y ~ x1 | weights(x2)",
        "rich": "y ~ x1 | where(x2 > 50)",
        "also_rich": "y ~ x3 | where(x2 >= 52)",
        "as_many": "y ~ x1 | where(x2 < 53)",
    }
    assert (cement.x2 > 50).sum() == (cement.x2 < 53).sum()

    regsel("run", config(top, **formulas))

    report = Path("results/report.html").read_text(encoding="utf-8")
    table = re.search(r"<h2>Comparison</h2>(.*?)</table>", report, re.DOTALL)[1]
    names, *rows = (
        re.findall(r"<t[dh][^>]*>(.*?)</t[dh]>", row) for row in re.findall(r"<tr>(.*?)</tr>", table)
    )
    aic = [
        {name: cell for name, cell in zip(names, row, strict=True) if name and cell}
        for row in rows
        if row[0] == "AIC"
    ]
    assert [list(own) for own in aic] == [["other", "a", "b"], ["rich", "also_rich"]]
    assert aic[0]["a"] == f"{13 * np.log(smf.ols('y ~ x1', cement).fit().ssr / 13) + 4:.2f}"


def test_a_failing_analysis_loses_neither_the_others_nor_its_earlier_files():
    regsel("run", config(b="y ~ x2"))
    earlier = {name: content for name, content in contents().items() if name.startswith("b.")}

    done = regsel("run", config(a="y ~ x1", b="y ~ x22", c="y ~ x3"), status=2)

    assert "1 of 3 analyses failed: b" in done.stderr and 'Did you mean "x2"?' in done.stderr
    assert (saved("a")["terms"], saved("c")["terms"]) == (["x1"], ["x3"])
    assert earlier.items() < contents().items()
    assert "This analysis failed" in Path("results/report.html").read_text(encoding="utf-8")


def test_running_out_of_memory_costs_one_analysis(monkeypatch):
    run = job.runner.run

    def greedy(plan, table):
        if "x1" in plan.text:
            raise MemoryError("too much")
        return run(plan, table)

    monkeypatch.setattr(job.runner, "run", greedy)

    assert "a: MemoryError" in regsel("run", config(a="y ~ x1", b="y ~ x2"), status=2).stderr
    assert saved("b")["terms"] == ["x2"]


@pytest.mark.parametrize(("fault", "status"), [(KeyboardInterrupt(), 1), (OSError(28, "No space left"), 2)])
def test_a_run_that_stops_while_writing_leaves_the_earlier_output_whole(monkeypatch, fault, status):
    regsel("run", config(a="y ~ x1"))
    earlier, write = contents(), spreadsheet.write_table

    def stopping(stream, rows):
        write(stream, rows)
        if "SSE" in rows[0]:  # the last of its files
            raise fault

    monkeypatch.setattr(spreadsheet, "write_table", stopping)
    regsel("run", config(a="y ~ x2"), status=status)

    assert contents() == earlier


def test_a_table_that_the_formula_no_longer_makes_is_removed():
    regsel("run", config(a="y ~ x1 | anova()"))
    Path("results/a.notes.csv").write_text("the user's own")

    regsel("run", config(a="y ~ x1"))

    assert set(contents()) == {"a.json", "a.coefficients.csv", "a.criteria.csv", "a.notes.csv", "report.html"}


def test_output_never_replaces_the_data():
    Path("d.csv").rename("a.criteria.csv")

    done = regsel("run", config('data = "a.criteria.csv"\noutput = "."', a="y ~ x1"), status=2)

    assert "is also read" in done.stderr
    assert Path("a.criteria.csv").read_bytes() == CEMENT.read_bytes()


def test_names_that_a_spreadsheet_would_run_stay_text(cement):
    levels = np.resize(["=cmd()", "-1+1", "@x"], 13)
    cement.assign(**{"+g": levels}).rename(columns={"x1": "=cmd()"}).to_csv("d.csv", index=False)

    regsel(
        "run", config(a="y ~ `=cmd()` + x4 + `+g` | select(R2, size=3) | means(`+g`)", b="y ~ x4 | by(`+g`)")
    )

    cells = {
        cell
        for path in Path("results").glob("*.csv")
        for row in csv.reader(path.read_text(encoding="utf-8-sig").splitlines())
        for cell in row
    }
    assert {"'=cmd()", "'-1+1", "'@x", "'+g", "'=cmd() + x4 + +g"} <= cells
    risky = [cell for cell in cells if cell.startswith(("=", "+", "-", "@"))]
    assert risky and all(float(cell) < 0 for cell in risky)


GOOD = 'data = "d.csv"\n[analyses.good]\nformula = "y ~ x1"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('ouput = "x"\n' + GOOD, 'no key "ouput" here. Did you mean "output"?'),
        (
            GOOD + 'validaton = "d.csv"',
            'analysis "good": There is no key "validaton" here. Did you mean "validation"',
        ),
        (GOOD + 'output = "x"', "Move it to the top"),
        ('formula = "y ~ x"\n' + GOOD, "Move it into an analysis"),
        (GOOD + 'data = { path = "d.csv", shet = 1 }', 'Did you mean "sheet"?'),
        (GOOD + "data = { sheet = 1 }", "There is no path"),
        (
            GOOD + "[analyses.b]\nformula = 'y ~ x | select(Cq)'",
            'FormulaError: In s.toml, analysis "b": select has',
        ),
        (GOOD + "[analyses.b]\nformula = '~ x'", "has no response"),
        (GOOD + "[analyses.b]\nformula = 3", "formula must be some text"),
        (GOOD + "[analyses.b]", "There is no formula"),
        (GOOD + "[analyses.b]\nformula = 'y ~ x | by(g)'\nvalidation = 'd.csv'", "does not go with by()"),
        (GOOD + "skip = 'two'", "skip must be a whole number"),
        (GOOD + "[analyses.GOOD]\nformula = 'y ~ x'", "would share files"),
        ("[analyses.a]\nformula = 'y ~ x'", "There is no data"),
        ("analyses.a = 'y ~ x'", "such as formula ="),
        ("[[analyses]]\nformula = 'y ~ x'", "no named analyses"),
        ("", "no named analyses"),
        ('data = "C:\\Users\\d.csv"', "not valid TOML"),
        ('output = "d.csv"\n' + GOOD, "Cannot make the folder"),
        *(
            (GOOD + f"[analyses.{json.dumps(name)}]\nformula = 'y ~ x1'", "needs another name")
            for name in [
                "../up",
                "/abs",
                "a\\b",
                "C:a",
                "..",
                "",
                "nul",
                "a\nb",
                "a\0",
                "<script>",
                "x" * 300,
            ]
        ),
    ],
    ids=lambda value: value[-30:],
)
def test_a_faulty_config_is_refused_before_anything_is_written(text, message):
    Path("s.toml").write_text(text)

    assert message in refusal("run", "s.toml")
    assert set(contents(".")) == {"d.csv", "s.toml"}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("s.yml", b"analyses:\n  a: {formula: y ~ x}\n  a: {formula: y ~ z}", '"a" stands twice, on line 3'),
        ("s.yml", b"analyses:\n\ta: 1", "not valid YAML"),
        ("s.yml", b"- a", "Keys with values are expected"),
        (
            "s.yml",
            b"data: !!python/object/apply:os.getcwd []\nanalyses: {a: {formula: y ~ x}}",
            "not valid YAML",
        ),
        ("s.yml", b"data: null\nanalyses: {a: {formula: y ~ x}}", "There is no data"),
        ("s.yml", b"unused: &a {data: d.csv}\nanalyses: {a: {formula: y ~ x}}", 'no key "unused"'),
        ("s.yml", b"analyses: {a: {<<: d.csv}}", "not valid YAML"),
        ("s.yml", b"analyses:\n  a:\n    formula: y ~ x  # all\n      | select(BIC)", "not valid YAML"),
        ("s.toml", "title = 'é'".encode("utf-16"), "Save it as UTF-8"),
        ("s.json", b"{}", "ends in .toml, .yaml or .yml"),
    ],
)
def test_a_file_that_is_no_config_is_refused(name, content, message):
    Path(name).write_bytes(content)

    assert message in refusal("run", name)


def test_a_generalized_model_has_a_file_of_ratios():
    Path("d.csv").write_text("y,g\n2,a\n4,a\n5,b\n7,b\n")

    regsel("run", config(a="y ~ g | family(poisson)", b="y ~ g"))

    assert pd.read_csv("results/a.ratios.csv").set_index("coefficient").ratio.to_dict() == pytest.approx(
        {"g[T.b]": 2}
    )
    assert not Path("results/b.ratios.csv").exists()
