"""Memory, chunks and Dask give one result."""

import json
import os
import subprocess
import sys
import warnings
from itertools import pairwise

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from distributed import Client, LocalCluster

import regsel_formula as rs
from regsel_formula.tables import cluster as on_dask
from regsel_formula.tables import parts

ROWS = 300
# The pieces that files and partitions hold: two are empty, and in one every g is missing.
CUTS = [0, 0, 70, 80, 80, 170, 290, ROWS]
SELECTION = "y ~ quad(x, z) + g + x:g + b + noise | select(BIC, method=stepwise)"


def simulated():
    random = np.random.default_rng(5)
    data = pd.DataFrame(
        {
            "x": 1e4 + np.linspace(0, 60, ROWS) + random.normal(size=ROWS),  # a mean that drifts
            "z": random.normal(size=ROWS),
            "noise": random.normal(size=ROWS),
            "g": random.choice(["m", "n"], ROWS),
            "b": random.random(ROWS) < 0.5,
            "w": random.integers(1, 4, ROWS),
        }
    )
    data.loc[292:, "g"] = "a"  # the reference level comes last
    data["y"] = (data.x - 10_020) ** 2 / 200 + data.z + 2 * (data.g == "a") + random.normal(size=ROWS)
    data.loc[70:79, "g"] = None
    data.loc[[3, 150], "z"] = np.nan
    return data


DATA = simulated()
PIECES = [DATA.iloc[start:stop] for start, stop in pairwise(CUTS)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pieces")
    for number, piece in enumerate(PIECES):
        piece.to_csv(folder / f"{number}.csv.gz")
        piece.to_parquet(folder / f"{number}.parquet", index=False, row_group_size=40)
    DATA.to_excel(folder / "all.xlsx")
    return folder


def partitioned():
    return dd.from_delayed([dask.delayed(piece) for piece in PIECES], meta=DATA.iloc[:0])


@pytest.fixture(params=["*.csv.gz", "*.parquet", "all.xlsx", "Polars lazy", "Dask"])
def streamed(request, folder, small_pieces, monkeypatch):
    monkeypatch.setattr(on_dask, "_FAN_IN", 2)
    makers = {"Polars lazy": lambda: pl.from_pandas(DATA).lazy(), "Dask": partitioned}
    return makers[request.param]() if request.param in makers else folder / request.param


def assert_same(found, expected):
    if isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(found, expected, rtol=1e-7)
    else:
        pd.testing.assert_series_equal(found, expected, rtol=1e-7, check_index_type=False)


def assert_same_selection(found):
    expected = rs.fit(SELECTION, DATA)
    assert found.terms == expected.terms
    assert "x^2" in found.terms
    assert_same(found.steps, expected.steps)
    assert_same(found.coef_table, expected.coef_table)
    assert dict(found.criteria) == pytest.approx(dict(expected.criteria))
    assert_same(found.residuals, expected.residuals)


def test_a_fit_is_that_of_statsmodels(streamed):
    expected = smf.wls("y ~ x + z + g + b", DATA, weights=DATA.w).fit()

    found = rs.fit("y ~ x + z + g + b | weights(w)", streamed)

    assert found.coef.to_dict() == pytest.approx(expected.params.to_dict(), rel=1e-6)
    assert found.criteria["SSE"] == pytest.approx(expected.ssr)


def test_selection(streamed):
    assert_same_selection(rs.fit(SELECTION, streamed))


@pytest.mark.parametrize("criterion", ["PRESS", "CV, folds=3"])
def test_selection_by_prediction_error(streamed, criterion):
    formula = f"y ~ x^2 + g + noise | select({criterion}, method=backward)"

    assert_same(rs.fit(formula, streamed).steps, rs.fit(formula, DATA).steps)


def test_tests_and_effects(streamed):
    formula = "y ~ x^2 + z*g | where(noise < 2) | robust(HC3) | test(x^2, z:g)"
    found, expected = rs.fit(formula, streamed), rs.fit(formula, DATA)

    assert_same(found.tests, expected.tests)
    assert_same(found.anova(type=3), expected.anova(type=3))
    assert_same(found.means("g"), expected.means("g"))
    assert_same(found.slopes("z", by="g"), expected.slopes("z", by="g"))


@pytest.mark.parametrize("how", ["folds=3", "folds=w", "split=0.3", "holdout=noise > 1"])
def test_validation(streamed, how):
    formula = f"y ~ x^2 + z + g + noise | select(AIC, method=forward) | validate({how})"
    found, expected = rs.fit(formula, streamed).validation, rs.fit(formula, DATA).validation

    for score in ("mspr", "mspr_full", "mspr_null"):
        assert getattr(found, score) == pytest.approx(getattr(expected, score))


def test_groups(streamed):
    found, expected = rs.fit("y ~ x + z | by(w)", streamed), rs.fit("y ~ x + z | by(w)", DATA)

    assert list(found) == list(expected) == [1, 2, 3]
    assert_same(found[2].coef, expected[2].coef)


@pytest.mark.parametrize("by", ["g", "x > 10030"])
def test_groups_with_factors_gaps_and_a_search(streamed, by):
    formula = f"y ~ x + z + noise + C(w) + b | select(AIC, method=backward) | validate(folds=2) | by({by})"
    with warnings.catch_warnings(action="ignore", category=rs.RegselWarning):
        found, expected = rs.fit(formula, streamed), rs.fit(formula, DATA)

    pd.testing.assert_frame_equal(found.comparison, expected.comparison)
    for level, own in expected.items():
        assert found[level].residuals.tolist() == pytest.approx(own.residuals.tolist())


def test_a_file_is_read_no_more_often_for_more_groups(tmp_path, small_pieces, monkeypatch):
    passes, chunks = [], parts.PartsScan.chunks
    monkeypatch.setattr(parts.PartsScan, "chunks", lambda scan: passes.append(1) or chunks(scan))
    for count in (2, 30):
        data = DATA.assign(site=[f"s{row * 7 % count}" for row in range(ROWS)])
        data.to_parquet(tmp_path / "sites.parquet")
        passes.clear()
        groups = rs.fit("y ~ noise | by(site)", tmp_path / "sites.parquet")
        own = data[data.site == "s1"]

        assert len(groups) == count and groups["s1"].residuals.index.tolist() == own.index.tolist()
        assert groups["s1"].coef.tolist() == pytest.approx(np.polyfit(own.noise, own.y, 1)[::-1])
        assert len(passes) == 3


def test_prediction_keeps_every_row_in_order(streamed):
    result = rs.fit(SELECTION, DATA)

    assert_same(result.predict(streamed), result.predict(DATA))


def test_an_infinite_value_is_named_by_its_line(write, small_pieces):
    path = write("x,y\n\n" + "1,2\n2,5\n" * 200 + "inf,3\n")

    with pytest.raises(rs.DataError, match=r'"x" is infinite in line 403 of'):
        rs.fit("y ~ x", path)


def test_a_stray_cell_in_a_partition_is_named():
    data = dd.from_pandas(pd.DataFrame({"x": ["1", "2", "3", "<5"], "y": range(4)}), 2)

    with pytest.raises(rs.DataError, match='"<5" in row 1 of partition 1'):
        rs.fit("y ~ x", data)


def test_partitions_are_matched_by_name(tmp_path):
    DATA[:150][["y", "x", "noise"]].to_csv(tmp_path / "1.csv", index=False)
    DATA[150:][["y", "noise", "x"]].to_csv(tmp_path / "2.csv", index=False)

    found = rs.fit("y ~ .", dd.read_csv(tmp_path / "*.csv")).coef

    assert found.to_dict() == pytest.approx(smf.ols("y ~ x + noise", DATA).fit().params.to_dict(), rel=1e-6)


def test_a_table_that_changes_between_passes_is_refused():
    seeds = iter(range(100))
    shuffled = dask.delayed(lambda: DATA.sample(frac=1, random_state=next(seeds)))()
    data = dd.from_delayed([shuffled], meta=DATA.iloc[:0])

    with pytest.raises(rs.DataError, match=r"another order.*persist\(\)"):
        rs.fit("y ~ x", data)
    assert rs.fit("y ~ x", data.persist()).criteria["n"] == ROWS


@pytest.fixture(scope="module")
def scheduler():
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=50
    ) as cluster:
        yield cluster.scheduler_address


on_one_cluster = pytest.mark.xdist_group("cluster")


@on_one_cluster
@pytest.mark.parametrize("pattern", ["*.csv.gz", "*.parquet"])
def test_files_on_a_cluster(scheduler, folder, pattern):
    assert_same_selection(rs.fit(SELECTION, folder / pattern, scheduler=scheduler))


@on_one_cluster
def test_a_workers_refusal_reaches_the_user(scheduler, write):
    with pytest.raises(rs.DataError, match=r"line 3 of .* has 3 cells"):
        rs.fit("y ~ x", write("x,y\n1,2\n3,4,5\n6,7\n7,9\n"), scheduler=scheduler)
    with pytest.raises(rs.DataError, match="infinite in line 3 of"):
        rs.fit("y ~ x", write("x,y\n1,2\n3,inf\n6,7\n"), scheduler=scheduler)


@on_one_cluster
def test_the_command_line_on_a_cluster(scheduler, folder):
    def tasks_seen(client):
        return client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)

    start = "from regsel_formula.frontends.cli import main; main()"
    arguments = ["fit", "y ~ x + g", str(folder / "*.parquet"), "--scheduler", scheduler, "--json"]
    with Client(scheduler) as client:
        before = tasks_seen(client)
        done = subprocess.run([sys.executable, "-c", start, *arguments], capture_output=True, check=True)
        assert tasks_seen(client) > before

    expected = smf.ols("y ~ x + g", DATA).fit().params.to_dict()
    assert json.loads(done.stdout)["coef"] == pytest.approx(expected, rel=1e-6)


@on_one_cluster
def test_losing_a_worker_midway_changes_nothing(scheduler, tmp_path):
    visits, lost = tmp_path / "visits", tmp_path / "lost"

    def fatal_once(piece):
        """Ends its own process in the pass after the survey, when the partition comes for the third time."""
        if 200 in piece.index:
            with visits.open("a") as file:
                file.write(".")
            if len(visits.read_text()) == 3:
                lost.touch()
                os._exit(1)
        return piece

    with Client(scheduler):
        assert_same_selection(rs.fit(SELECTION, partitioned().map_partitions(fatal_once, meta=DATA.iloc[:0])))

    assert lost.exists()


@on_one_cluster
def test_a_table_persisted_on_a_closed_client(scheduler):
    with Client(scheduler):
        data = dd.from_pandas(DATA, 2).persist()
        result = rs.fit("y ~ x", data)

    with pytest.raises(rs.DataError, match="client that is now closed"):
        result.predict(data)
    with Client(scheduler), pytest.raises(rs.DataError, match="client that is now closed"):
        rs.fit("y ~ x", data)


def test_a_scheduler_that_is_no_address(folder):
    with pytest.raises(rs.RegselError, match="Cannot reach a Dask scheduler"):
        rs.fit("y ~ x", folder / "*.parquet", scheduler="nonsense://127.0.0.1")
