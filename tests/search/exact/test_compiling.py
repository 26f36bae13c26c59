"""The disk cache and the routes to compiled code, mostly on a function that compiles in a moment."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import regsel_formula

# The constant reaches the job through a module that has no compiled code, and through a callee.
JOB = """
import sys
from typing import NamedTuple
import numpy as np
exec(sys.argv[1])
from regsel_formula.jit import compiling
from regsel_formula.jit.simd import dot
from regsel_formula.relay import FACTOR

class Operands(NamedTuple):
    rows: np.ndarray
    result: np.ndarray

@compiling.compiled
def scaled_product(operands):
    operands.result[0] = FACTOR * dot(operands.rows, 0, operands.rows, 1, 0, 8)

@compiling.EntryPoint
def multiply(operands):
    scaled_product(compiling.by_reference(operands))

operands = Operands(np.array([np.ones(8), np.arange(8)]), np.zeros(1))
multiply.prepare("a product", operands)
multiply(operands)
print(operands.result[0], len(compiling._routes))
"""
PRODUCT = sum(range(8))
ANNOUNCEMENT = "regsel: compiling a product once. This takes some seconds.\n"
WITHOUT_INTERNALS = "sys.modules['regsel_formula.jit.internals'] = None"
BROKEN_INTERNALS = (
    "from regsel_formula.jit import internals; internals._LinkOnlyCompiler.compile_extra = None"
)
WITHOUT_PRIVATE_OPTION = """
import numba
jit = numba.jit
numba.jit = lambda *args, **options: jit(*args, **{name.replace("_nrt", "unknown"): options[name] for name in options})
from regsel_formula.jit import compiling
numba.jit = jit
"""


@pytest.fixture
def run(tmp_path):
    """Runs the job beside a copy of the package. Gives its product, how many routes are left, and its messages."""
    package = tmp_path / "regsel_formula"
    shutil.copytree(
        Path(regsel_formula.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    (package / "__init__.py").write_text("")
    (package / "constant.py").write_text("FACTOR = 2")
    (package / "relay.py").write_text("from regsel_formula.constant import FACTOR")
    (tmp_path / "job.py").write_text(JOB)
    env = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    env |= {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(tmp_path / "home")}

    def run(first=""):
        command = [sys.executable, "-B", tmp_path / "job.py", first]
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return *map(float, done.stdout.split()), done.stderr

    return run


def test_code_is_compiled_once_and_again_when_an_imported_constant_changes(run, tmp_path):
    assert run() == (2 * PRODUCT, 3, ANNOUNCEMENT)
    (tmp_path / "regsel_formula" / "api.py").write_text("# nothing that the job imports")
    assert run() == (2 * PRODUCT, 3, "")
    (tmp_path / "regsel_formula" / "constant.py").write_text("FACTOR = 3")
    assert run() == (3 * PRODUCT, 3, ANNOUNCEMENT)


@pytest.mark.parametrize("suffix", ["nbi", "nbc", "sha256"])
def test_a_damaged_cache_is_rebuilt(run, tmp_path, suffix):
    assert run() == (2 * PRODUCT, 3, ANNOUNCEMENT)
    (file,) = (tmp_path / "__pycache__").glob(f"*.{suffix}")
    content = bytearray(file.read_bytes())
    content[len(content) // 4] ^= 0xFF
    file.write_bytes(content)

    product, n_routes, messages = run()

    assert (product, n_routes) == (2 * PRODUCT, 3)
    assert "compiling a product once" in messages
    assert run() == (2 * PRODUCT, 3, "")


@pytest.mark.skipif(sys.platform == "win32", reason="the user's cache folder is not under HOME")
def test_an_install_with_nowhere_to_write_still_works(run, tmp_path):
    (tmp_path / "__pycache__").touch()  # a file in the folder's place stops even root
    (tmp_path / "home").touch()

    product, _, messages = run()

    assert product == 2 * PRODUCT
    assert "NUMBA_CACHE_DIR" in messages


@pytest.mark.skipif(sys.platform == "win32", reason="limits the size of files")
def test_a_disk_too_full_for_the_cache_does_no_harm(run):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))"

    assert run(full) == (2 * PRODUCT, 3, ANNOUNCEMENT)
    assert run() == (2 * PRODUCT, 3, ANNOUNCEMENT)


@pytest.mark.parametrize(
    ("change", "n_routes"),
    [(WITHOUT_INTERNALS, 2), (BROKEN_INTERNALS, 2), (WITHOUT_PRIVATE_OPTION, 1)],
    ids=["absent", "broken", "unknown option"],
)
def test_the_next_route_serves_when_numbas_internals_change(run, change, n_routes):
    assert run(change)[:2] == (2 * PRODUCT, n_routes)


def test_the_kernel_finds_the_optimum_without_the_compilers_internals(cache):
    """By the second route, which takes a minute to compile, so pytest's cache keeps it.

    The last route differs only in counting references.
    """
    script = """
from regsel_formula.jit import compiling
from regsel_formula.search import exact
from search.exact.test_against_brute_force import check

del compiling._routes[0]
exact._is_small = exact._is_easy = lambda *_: False
check(range(8000, 8040), ["best", "subsets"], fewest_terms=5, most_terms=9)
"""
    folders = [str(Path(regsel_formula.__file__).parents[1]), str(Path(__file__).parents[2])]
    env = {
        "NUMBA_CACHE_DIR": str(cache.mkdir("kernel")),
        "NUMBA_OPT": "0",
        "PYTHONPATH": os.pathsep.join(folders),
    }

    done = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | env, capture_output=True, text=True
    )

    assert done.returncode == 0, done.stderr
