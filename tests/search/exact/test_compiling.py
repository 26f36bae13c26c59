"""The disk cache, on a function small enough to compile in a moment."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import sys
from regsel_formula.jit import compiling
sys.stderr.isatty = lambda: sys.argv[1] == "watched"
compiling._SOURCES.update(sys.argv[2].encode())

@compiling.entry_point("a sum")
def add(a, b):
    return a + b

print(add(2, 3))
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "job.py").write_text(SCRIPT)
    env = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    env |= {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(tmp_path / "home")}

    def standard_error(stream="watched", edit=""):
        done = subprocess.run(
            [sys.executable, tmp_path / "job.py", stream, edit], env=env, capture_output=True
        )
        assert done.stdout.strip() == b"5", done.stderr
        return done.stderr.decode()

    return standard_error


def test_compiling_is_announced_once_and_again_after_any_kernel_file_changes(run):
    assert "compiling a sum once" in run()
    assert run() == ""
    assert "compiling a sum once" in run(edit="changed")


def test_compiling_is_silent_when_piped(run):
    assert run("piped") == ""


@pytest.mark.skipif(sys.platform == "win32", reason="the user's cache folder is not under HOME")
def test_an_install_with_nowhere_to_write_still_works(run, tmp_path):
    (tmp_path / "__pycache__").touch()  # a file in the folder's place stops even root
    (tmp_path / "home").touch()

    assert "NUMBA_CACHE_DIR" in run()
