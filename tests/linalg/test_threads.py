from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import ThreadpoolController

import regsel_formula as rs
from regsel_formula.linalg import lapack
from regsel_formula.linalg.threads import threads_for

BLAS = ThreadpoolController().select(user_api="blas")
pytestmark = pytest.mark.skipif(not BLAS.info(), reason="this BLAS has no setting for threads")


def threads():
    return {library["num_threads"] for library in BLAS.info()}


@pytest.fixture(autouse=True)
def two_threads():
    """Set by a thread that then ends, so that threadpoolctl lets any other change them."""

    def limit(limits):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(BLAS.limit, limits=limits).result()

    before = BLAS.info()
    limit(2)
    yield
    limit(before)


def noise(rows, columns):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(rows, columns))).add_prefix("x")


@pytest.mark.parametrize("first_to_leave", [0, 1])
def test_threads_are_restored_whichever_of_two_jobs_ends_first(first_to_leave):
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        jobs = [(pool, threads_for(1000, 10)) for pool in (one, other)]
        for pool, job in jobs:
            pool.submit(job.__enter__).result()
        assert one.submit(threads).result() == {1}

        for pool, job in (jobs[first_to_leave], jobs[1 - first_to_leave]):
            pool.submit(job.__exit__, None, None, None).result()

        assert one.submit(threads).result() == other.submit(threads).result() == threads() == {2}


def test_threads_are_restored_after_predictions_and_refusals():
    data = noise(100_000, 8)
    result = rs.fit("x0 ~ .", data[:50])

    for _ in range(5):
        result.predict(data, interval="confidence")
        assert threads() == {2}
    with pytest.raises(rs.DataError):
        result.predict(data.assign(x1=np.inf))
    assert threads() == {2}


def test_a_wide_fit_does_not_wait_for_blas_threads(monkeypatch):
    seen, check = set(), lapack._check_layout
    monkeypatch.setattr(lapack, "_check_layout", lambda *matrices: seen.update(threads()) or check(*matrices))

    rs.fit("x0 ~ .", noise(400, 300))

    assert (seen, threads()) == ({1}, {2})
