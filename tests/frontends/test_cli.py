import gc
import io
import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import click
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from frontends.command import CEMENT, REGSEL, installed, refusal, regsel

from regsel_formula.frontends import cli, job


def read(text):
    return pd.read_csv(io.StringIO(text))


def test_the_installed_command_fits_saves_reports_validates_and_predicts(cement):
    old, new = cement[:9], cement[9:]
    old.to_csv("old.csv", index=False)
    new.to_csv("new.csv", index=False)
    theirs = smf.ols("y ~ x1 + x2", old).fit()
    outputs = ["--json", "--save", "model.json", "--report", "report.html", "--validation", "new.csv"]

    printed = json.loads(installed("fit", "y ~ x1 + x2", "old.csv", *outputs).stdout)
    predicted = installed(
        *("predict", "model.json", "-", "--interval", "prediction", "--level", "0.9"), input=new.to_csv()
    )

    assert printed == json.loads(Path("model.json").read_text())
    assert printed["coef"] == pytest.approx(theirs.params.to_dict())
    assert printed["validation"]["mspr"] == pytest.approx(np.mean((new.y - theirs.predict(new)) ** 2))
    assert "Validation: new data" in Path("report.html").read_text(encoding="utf-8")
    expected = theirs.get_prediction(new).summary_frame(alpha=0.1)[["mean", "obs_ci_lower", "obs_ci_upper"]]
    assert list(read(predicted.stdout)) == ["fit", "lower", "upper"]
    np.testing.assert_allclose(read(predicted.stdout), expected)


def test_the_installed_command_refuses_with_status_2():
    done = installed("fit", "y ~ x1 | select(Cp, method=bakward)", CEMENT, status=2)

    assert done.stdout == ""
    assert done.stderr.startswith("FormulaError: ") and 'Did you mean "backward"?' in done.stderr


def test_a_name_that_the_output_cannot_encode_is_escaped(cement):
    cement.rename(columns={"x1": "热"}).to_csv("d.csv", index=False)

    done = installed("check", "y ~ .", "d.csv", env=os.environ | {"PYTHONIOENCODING": "cp1252"})

    assert "\\u70ed, x2" in done.stdout


def test_a_warning_is_said_once_and_never_spoils_the_json():
    formula = "y ~ x1 + I(2*x1)"

    text, as_json = regsel("fit", formula, CEMENT), regsel("fit", formula, CEMENT, "--json")

    assert text.output.count("Warning: x1 cannot be estimated") == 1
    assert json.loads(as_json.stdout)["coef"]["I(2*x1)"] is None
    assert "Warning: x1 cannot be estimated" in as_json.stderr


def test_reading_options_reach_the_validation_file_too(cement):
    cement.assign(x1=cement.x1.mask(cement.index == 0, -999)).to_csv("d.csv", index=False)

    done = regsel("fit", "y ~ x1", "d.csv", "--missing", "-999", "--validation", "d.csv", "--json")

    assert json.loads(done.stdout)["validation"]["n"] == 12


def test_check_counts_the_hierarchical_models():
    # 1, a, b, a + b, a*b
    assert "5 admissible" in regsel("check", "y ~ a*b").stdout


def test_help_lists_the_options_that_are_checked():
    assert "time_limit" in regsel("help", "select").stdout
    assert 'Did you mean "select"?' in refusal("help", "selct")


@pytest.fixture
def model():
    pd.DataFrame({"g": list("aabb"), "x": [0, 1, 0, 1], "y": [0, 2, 10, 12]}).to_csv("d.csv", index=False)
    regsel("fit", "y ~ x + g", "d.csv", "--save", "model.json")
    return "model.json"


def test_predict_gives_one_row_for_each_row_even_where_it_is_missing(model):
    Path("new.csv").write_text("x,g\n3,a\n,b\n1,\n1,c\n2,b\n")

    fits = read(regsel("predict", model, "new.csv", "--unseen", "nan").stdout).fit

    np.testing.assert_allclose(fits, [6, np.nan, np.nan, np.nan, 14])


def test_predict_gives_a_header_for_no_rows(model):
    Path("new.csv").write_text("x,g\n")

    assert regsel("predict", model, "new.csv", "--interval", "confidence").stdout == "fit,lower,upper\n"


def test_a_failed_prediction_leaves_the_earlier_file_whole(model):
    x = np.arange(300_000)
    pd.DataFrame({"x": x, "g": "a"}).to_parquet("good.parquet")
    pd.DataFrame({"x": x, "g": ["a"] * (len(x) - 1) + ["c"]}).to_parquet("bad.parquet")

    regsel("predict", model, "good.parquet", "-o", "out.csv")
    message = refusal("predict", model, "bad.parquet", "-o", "out.csv")

    assert 'the level "c"' in message
    np.testing.assert_allclose(pd.read_csv("out.csv").fit, 2 * x, atol=1e-6)
    assert not list(Path().glob(".*"))


@pytest.mark.skipif(os.name == "nt", reason="a closed pipe is another error on Windows")
def test_predict_ends_quietly_when_its_reader_has_had_enough(model):
    pd.DataFrame({"x": np.arange(300_000) / 7, "g": "a"}).to_parquet("new.parquet")

    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([REGSEL, "predict", model, "new.parquet"], **pipes) as process:
        assert process.stdout.readline() == b"fit\n"
        process.stdout.close()
        assert process.stderr.read() == b""


def failing_output(arguments, output):
    Path("s.toml").write_text('data = "d.csv"\nanalyses.a.formula = "y ~ x"')
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    done = subprocess.run([REGSEL, *arguments.split()], stdout=output, stderr=subprocess.PIPE, env=buffered)
    assert done.returncode == 2
    [line] = done.stderr.decode().splitlines()
    return line


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize(
    "arguments",
    ["fit y~x d.csv", "predict model.json d.csv", "run s.toml", "check y~x", "help", "--version", "fit -h"],
)
def test_a_full_disk_under_standard_output_is_one_clear_error(model, arguments):
    with open("/dev/full", "w") as full:
        assert "Cannot write the output: No space left" in failing_output(arguments, full)


@pytest.mark.skipif(os.name == "nt", reason="a closed pipe is another error on Windows")
@pytest.mark.parametrize("arguments", ["fit y~x d.csv", "help"])
def test_a_closed_pipe_is_one_clear_error(model, arguments):
    reader, writer = os.pipe()
    os.close(reader)

    with open(writer, "w") as pipe:
        assert "Cannot write the output: Broken pipe" in failing_output(arguments, pipe)


@pytest.mark.skipif(os.name == "nt", reason="needs a POSIX shell")
def test_predict_without_a_standard_output_asks_for_a_file(model):
    done = subprocess.run(["sh", "-c", f'"$0" predict {model} d.csv >&-', REGSEL], capture_output=True)

    assert done.returncode == 2 and b"with -o" in done.stderr


def test_running_out_of_memory_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(job.Job, "run", lambda _: np.empty(2**59))

    assert "The memory ran out" in refusal("fit", "y ~ x1", CEMENT)


def test_arguments_arrive_as_typed_on_windows(monkeypatch):
    typed, seen = ["fit", "~ a*b + `$HOME`", "*.csv"], []
    for name in ("1.csv", "2.csv"):
        Path(name).touch()
    monkeypatch.setattr(click.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr(sys, "argv", ["regsel", *typed])
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setattr(
        cli.fit, "invoke", lambda ctx: seen.extend([ctx.params["formula"], ctx.params["file"]])
    )

    cli.main(standalone_mode=False)

    assert seen == typed[1:]


def test_a_command_called_within_another_program_leaves_its_garbage_collector_alone():
    before = gc.get_freeze_count()

    regsel("fit", "y ~ x1", CEMENT)

    assert gc.isenabled() and gc.get_freeze_count() <= before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit y~x d.csv --save d.csv", "it is also read"),
        ("fit y~x d.csv --report ./d.csv", "it is also read"),
        ("fit y~x *.csv --save d.csv", "it is also read"),
        ("fit y~x ~/d.csv --save d.csv", "it is also read"),
        ("fit y~x ~/*.csv --report d.csv", "it is also read"),
        ("fit y~x d.csv --save a --report a", "named for two outputs"),
        ("fit y~x d.csv --save .", "it is a folder"),
        ("fit y~x d.csv --save no/a.json", "a folder that does not exist"),
        ("fit y~x d.csv --validation none.csv", 'No file is named "none.csv"'),
        ("fit y~x|by(g) d.csv --validation d.csv", "does not go with by()"),
        ("fit ~x d.csv", "has no response"),
        ("predict model.json d.csv -o model.json", "it is also read"),
        ("predict model.json d.csv --level 0.9", "Add --interval"),
        ("predict model.json d.csv --interval confidence --level 95", "give 0.95"),
        ("predict d.csv model.json", "d.csv is not a saved model"),
        ("predict none.json d.csv", "Cannot read none.json"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_no_file(model, monkeypatch, arguments, message):
    for name in "HOME", "USERPROFILE":
        monkeypatch.setenv(name, str(Path.cwd()))
    before = {path: path.read_bytes() for path in Path().iterdir()}

    assert message in refusal(*arguments.split())
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_predict_takes_one_weight_for_all_the_rows(tmp_path):
    data = pd.read_csv(CEMENT)
    regsel("fit", "y ~ x1 | weights(x2)", CEMENT, "--save", model := tmp_path / "m.json")
    data[["x1"]].to_csv(bare := tmp_path / "bare.csv", index=False)
    data.assign(x2=4).to_csv(weighed := tmp_path / "weighed.csv", index=False)

    assert "--weight" in refusal("predict", model, bare, "--interval", "prediction")
    given = regsel("predict", model, bare, "--interval", "prediction", "--weight", 4)
    assert given.stdout == regsel("predict", model, weighed, "--interval", "prediction").stdout
