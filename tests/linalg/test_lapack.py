import runpy

import numpy as np
import pytest
from scipy.linalg import cython_lapack

from regsel_formula.linalg import lapack

SHAPES = [(0, 3), (1, 1), (2, 5), (300, 30), (40, 300), (2100, 192), (2100, 193), (2100, 700)]


@pytest.fixture(params=["with SciPy's table for Cython", "without it"])
def routines(request, monkeypatch):
    if request.param == "without it":
        monkeypatch.delattr(cython_lapack, "__pyx_capi__")
    return runpy.run_path(lapack.__file__)


def matrices(height, width):
    rng = np.random.default_rng(0)
    upper = np.triu(rng.normal(size=(width, width))) + 20 * np.eye(width)
    return np.asfortranarray(rng.normal(size=(height, width))), np.asfortranarray(upper)


@pytest.mark.parametrize("shape", SHAPES)
def test_an_updated_factor_is_that_of_all_the_rows(routines, shape):
    block, r = matrices(*shape)
    expected = np.linalg.qr(np.vstack([r, block]), mode="r")

    got = routines["update_factor"](r, block)

    np.testing.assert_allclose(
        got * np.sign(got.diagonal() * expected.diagonal())[:, None], expected, atol=1e-10
    )


@pytest.mark.parametrize("shape", SHAPES)
def test_a_triangular_product_is_written_over_the_block(routines, shape):
    block, upper = matrices(*shape)
    expected = block @ upper

    got = routines["times_upper"](block, upper)

    np.testing.assert_allclose([got, block], [expected, expected], atol=1e-10)
