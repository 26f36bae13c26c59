"""What a user sees of an exact search, through `rs.fit`."""

import itertools
import os
import subprocess
import sys
import textwrap
import threading
from types import SimpleNamespace

import numba
import numpy as np
import pandas as pd
import pytest

import regsel_formula as rs
from regsel_formula import progress
from regsel_formula.search import deadline
from regsel_formula.search.least_squares import branching


def table(n, p, seed=0, shared=0.0, noise=1.0):
    """y is x0 + x2 + x4 and noise."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n, p)) + shared * rng.standard_normal((n, 8)) @ rng.standard_normal((8, p))
    return (
        pd.DataFrame(x).add_prefix("x").assign(y=x[:, 0] + x[:, 2] + x[:, 4] + noise * rng.standard_normal(n))
    )


# No machine could prove the best model of these.
TOO_HARD = table(200, 150, shared=1)


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """The tree search's clock runs by its work, a second for 10,000 nodes, however busy the machine is."""
    clock = SimpleNamespace(seconds=0.0, monotonic=lambda: clock.seconds)
    end_round = branching._TreeSearch._end_round

    def end_round_and_tick(*args, **kwargs):
        n_nodes = end_round(*args, **kwargs)
        clock.seconds += n_nodes / 10_000
        return n_nodes

    monkeypatch.setattr(deadline, "time", clock)
    monkeypatch.setattr(branching._TreeSearch, "_end_round", end_round_and_tick)


def python(code, **environment):
    """What the code prints in a new process."""
    prelude = "import sys, numpy as np, pandas as pd, regsel_formula as rs\n"
    command = [sys.executable, "-c", prelude + textwrap.dedent(code)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_small_searches_and_swaps_do_not_import_numba():
    out = python("""
        data = pd.DataFrame(np.random.default_rng(0).standard_normal((60, 16))).add_prefix("x")
        rs.fit("x0 ~ . | select()", data).subsets
        rs.fit("x0 ~ quad(x1, x2, x3, x4) | select(PRESS, method=subsets)", data).subsets
        rs.fit("x0 ~ quad(x1, x2, x3, x4) | select(Cp, method=all)", data).subsets
        rs.fit("x0 ~ quad(.) | select(BIC)", data).steps
        print("numba" in sys.modules)
    """)

    assert out == "False\n"


def test_an_easy_search_of_thirty_terms_is_printed_without_numba():
    out = python("""
        data = pd.DataFrame(np.random.default_rng(0).standard_normal((500, 31))).add_prefix("x")
        data["x0"] += data.x3 + data.x17 - data.x29
        result = rs.fit("x0 ~ . | select(BIC)", data)
        print({"x3", "x17", "x29"} <= {*result.terms}, result.selective().attrs["method"], "numba" in sys.modules)
    """)

    assert out == "True conditional False\n"


def test_the_summary_of_an_easy_search_neither_loads_numba_nor_changes_once_it_is_loaded():
    """The rivals of a model of these collinear columns are too many for the tree in NumPy."""
    out = python("""
        from sklearn.datasets import load_breast_cancer
        data, formula = load_breast_cancer(as_frame=True).frame, "`mean texture` ~ . | select(BIC)"
        before, is_loaded = rs.fit(formula, data).selective(), "numba" in sys.modules
        import regsel_formula.search.least_squares.branching
        print(is_loaded, before.equals(rs.fit(formula, data).selective()))
    """)

    assert out == "False True\n"


def test_searches_work_when_numba_is_told_not_to_compile():
    """Both searches would be compiled. The noise is orthogonal to every column, so only x0 and x2 help."""
    out = python(
        """
        x = np.linalg.qr(np.random.default_rng(0).standard_normal((2000, 25)))[0]
        data = pd.DataFrame(x[:, :24]).add_prefix("x").assign(y=x[:, 0] + x[:, 2] + x[:, 24])
        best = rs.fit("y ~ 0 + . | select(BIC, method=best, time_limit=1e9)", data)
        fewer = data.drop(columns=data.columns[13:24])
        listed = rs.fit("y ~ 0 + . | select(PRESS, method=all, time_limit=1e9)", fewer)
        print(*best.terms, best.proven, *listed.terms, len(listed.subsets))
        """,
        NUMBA_DISABLE_JIT="1",
    )

    assert out.split() == ["x0", "x2", "True", "x0", "x2", str(2**13)]


@pytest.mark.parametrize(
    "select", ["AIC, method=best, top=20", "BIC, method=subsets, top=2", "CV, method=best"]
)
def test_the_answer_is_the_same_for_any_number_of_threads(monkeypatch, select):
    data = table(150, 22 if "CV" in select else 36, shared=1).assign(twin=lambda d: d.x0)
    tables = []
    for threads in 1, 2, 5:
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        tables.append(rs.fit(f"y ~ . | select({select})", data).subsets)

    assert tables[0].equals(tables[1])
    assert tables[0].equals(tables[2])


@pytest.mark.parametrize("select", ["AIC, method=best", "AIC, method=subsets", "PRESS, method=best"])
@pytest.mark.parametrize("seconds", [0.001, 0.1])
def test_at_the_time_limit_the_model_is_unproven_and_no_worse_than_stepwise(select, seconds):
    criterion = select.split(",")[0]
    stepwise = rs.fit(f"y ~ . | select({criterion}, method=stepwise)", TOO_HARD)

    with pytest.warns(rs.RegselWarning, match="time limit"):
        result = rs.fit(f"y ~ . | select({select}, time_limit={seconds})", TOO_HARD)

    assert not result.proven
    assert result.criteria[criterion] <= stepwise.criteria[criterion] + 1e-9


def test_a_size_is_met_even_when_there_is_no_time():
    with pytest.warns(rs.RegselWarning, match="time limit"):
        result = rs.fit("y ~ . | select(BIC, method=best, size=40, time_limit=0.001)", TOO_HARD)

    assert len(result.terms) == 40


def test_a_listing_that_runs_out_of_time_still_holds_the_stepwise_model(monkeypatch):
    monkeypatch.setattr(deadline, "time", SimpleNamespace(monotonic=itertools.count().__next__))
    data = table(50, 19)
    stepwise = rs.fit("y ~ . | select(BIC, method=stepwise)", data)

    with pytest.warns(rs.RegselWarning, match="time limit"):
        result = rs.fit("y ~ . | select(BIC, method=all, time_limit=0.001)", data)

    assert not result.proven
    assert result.criteria["BIC"] <= stepwise.criteria["BIC"] + 1e-9


def test_ctrl_c_stops_threads_that_would_otherwise_never_return(monkeypatch):
    wait, threads = branching.wait, set(threading.enumerate())

    def interrupted(running, timeout):
        if wait(running, timeout).not_done:
            raise KeyboardInterrupt
        return wait(running)

    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 1)  # so that none stops in order to share
    monkeypatch.setattr(branching, "_BREADTH_FIRST_TASKS", 0)
    monkeypatch.setattr(branching, "wait", interrupted)

    with pytest.raises(KeyboardInterrupt):
        rs.fit("y ~ . | select(AIC, method=best, time_limit=1e9)", TOO_HARD)

    assert set(threading.enumerate()) <= threads


@pytest.mark.filterwarnings("ignore::regsel_formula.RegselWarning")
@pytest.mark.parametrize("is_watched", [True, False])
def test_progress_goes_only_to_a_watched_standard_error(monkeypatch, capsys, is_watched):
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", -1.0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_watched)

    rs.fit("y ~ . | select(AIC, method=best, time_limit=0.4)", TOO_HARD)

    out, err = capsys.readouterr()
    assert not out
    assert ("exact search:" in err) == is_watched


def test_progress_tells_the_best_value_so_far(monkeypatch):
    notes = []
    monkeypatch.setattr(progress.Progress, "advance", lambda self, amount=1, note="": notes.append(note))

    with pytest.warns(rs.RegselWarning, match="time limit"):
        result = rs.fit("y ~ . | select(AIC, method=best, time_limit=0.4)", TOO_HARD)

    values = [float(note.removeprefix("best AIC so far ")) for note in notes if note]
    assert values == sorted(values, reverse=True)
    assert values[-1] >= result.criteria["AIC"] - 1e-3


def test_too_many_models_to_list_is_refused_with_the_cure():
    with pytest.raises(rs.ModelError, match=r"1,048,576 models.*2,097,152.*method=best"):
        rs.fit("y ~ . | select(BIC, method=all)", table(50, 21))


def test_a_listing_counts_only_the_models_that_few_rows_allow():
    result = rs.fit("y ~ . | select(BIC, method=all)", table(8, 25))

    assert len(result.subsets) == 1 + 25 + 300 + 2300


def test_a_list_of_the_best_does_not_repeat_a_model_with_a_redundant_term_added():
    data = table(50, 5)[["x0", "x2", "y"]].assign(both=lambda d: d.x0 + d.x2, y=lambda d: d.y + 2 * d.x0)

    best = rs.fit("y ~ x0 + x2 + both | select(BIC, method=best, top=8)", data).subsets.terms.tolist()

    assert best[:3] == [("x0", "x2"), ("x0", "both"), ("x2", "both")]
    assert len(best) == 7


def test_an_exact_fit_among_many_terms_ends_at_once():
    data = table(100, 45, noise=0)

    assert rs.fit("y ~ . | select(BIC, time_limit=5)", data).terms == ["x0", "x2", "x4"]
    result = rs.fit("y ~ . | select(BIC, method=subsets, time_limit=5)", data)

    assert result.proven
    assert result.subsets.terms.iloc[20] == tuple(f"x{i}" for i in range(20))


def test_a_constant_response_among_many_terms_chooses_none():
    result = rs.fit("y ~ . | select(BIC, time_limit=5)", table(100, 45).assign(y=3.0))

    assert (result.terms, result.proven) == ([], True)


@pytest.mark.parametrize("select", ["PRESS, method=best", "CV, method=best", "PRESS, method=subsets"])
def test_a_strong_factor_with_a_level_of_one_row_is_refused_rather_than_left_out(select):
    group = np.append(np.arange(199) % 2, 2)
    data = table(200, 22).assign(g=pd.Categorical(group), y=lambda d: d.y + 5 * group)

    with pytest.raises(rs.ModelError, match="infinite for any model with g, though by BIC"):
        rs.fit(f"y ~ . | select({select}, time_limit=10)", data)


def test_a_pair_that_only_works_together_is_found_among_far_more_columns_than_rows():
    data = table(40, 600)
    data["x599"] = data.x17 + 0.01 * data.y
    data["y"] += 1e-3 * data.x1

    result = rs.fit("y ~ . | select(SSE, method=best, size=2)", data)

    assert (result.terms, result.proven) == (["x17", "x599"], True)
