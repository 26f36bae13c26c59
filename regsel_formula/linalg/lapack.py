"""The two matrix operations that every row goes through: a QR update, and a product with a triangular matrix.

SciPy's Python wrappers of them hold the interpreter's lock, so threads would only take turns. Its table of
routines for Cython has no such lock, but is not meant for Python. Only this module uses that table, and the
wrappers serve if it is absent.
"""

import ctypes
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.linalg import blas, cython_blas, cython_lapack, lapack

from regsel_formula.linalg.arrays import Floats
from regsel_formula.parallel import ahead

# A wide matrix is factored in strips of this many columns, and threads update the columns to the right of each.
_STRIP, _WIDE = 64, 192
# The multiplications that make a thread worth starting: about a millisecond's.
_WORTH_A_THREAD = 2**24


def _routine(module: Any, name: str) -> Callable[..., None]:
    """Takes arrays, letters, and whole or real numbers, and passes each by reference."""
    capsule, api = module.__pyx_capi__[name], ctypes.pythonapi
    signature = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))(capsule)
    address = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", api)
    )
    function = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * signature.count(b"*"))(address(capsule, signature))
    kinds: dict[type, Any] = {
        int: ctypes.c_int if b", int *" in signature else ctypes.c_int64,
        float: ctypes.c_double,
    }

    def reference(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return value.ctypes.data
        return value if isinstance(value, bytes) else ctypes.byref(kinds[type(value)](value))

    return lambda *arguments: function(*map(reference, arguments))


try:
    _dtpqrt, _dtpmqrt = _routine(cython_lapack, "dtpqrt"), _routine(cython_lapack, "dtpmqrt")
    _dtrmm, _HAS_TABLE = _routine(cython_blas, "dtrmm"), True
except (AttributeError, KeyError, ValueError):
    _HAS_TABLE = False


def update_factor(r: Floats | None, block: Floats) -> Floats:
    """The triangular factor of `r` stacked on `block`. Both are in Fortran order, and are overwritten."""
    height, width = block.shape
    r = np.zeros((width, width), order="F") if r is None else r
    _check_layout(block, r)
    panel = min(width, 4 if width < 24 else 8 if width < 80 else 16 if width < 400 else 32)
    if not height:
        return r
    if not _HAS_TABLE:
        return np.asarray(lapack.dtpqrt(0, panel, r, block, overwrite_a=True, overwrite_b=True)[0])
    strip = width if width < _WIDE else _STRIP
    scales, work = np.empty((2, panel * width))

    def at(row: int, column: int) -> tuple[Floats, int, Floats, int]:
        """Both matrices from this column on, each with the distance between its columns."""
        return r[row:, column:], width, block[:, column:], height

    def reflect(start: int, first: int, count: int) -> None:
        reflectors = block[:, start:], height, scales, panel
        _dtpmqrt(
            b"L",
            b"T",
            height,
            count,
            strip,
            0,
            panel,
            *reflectors,
            *at(start, first),
            work[panel * first :],
            0,
        )

    for start in range(0, width, strip):
        count = min(strip, width - start)
        _dtpqrt(height, count, 0, min(panel, count), *at(start, start), scales, panel, work, 0)
        if start + count < width:
            _in_parts(partial(reflect, start), start + count, width, 2 * height * strip)
    return r


def times_upper(block: Floats, upper: Floats) -> Floats:
    """`block @ upper` in half the work, written over `block`. Both are in Fortran order."""
    height, width = block.shape
    _check_layout(block, upper)
    if not _HAS_TABLE:
        return np.asarray(blas.dtrmm(1.0, upper, block, side=1, overwrite_b=True)) if block.size else block

    def multiply(first: int, count: int) -> None:
        _dtrmm(b"R", b"U", b"N", b"N", count, width, 1.0, upper, max(width, 1), block[first:], max(height, 1))

    _in_parts(multiply, 0, height, width * width // 2)
    return block


def _check_layout(block: Floats, square: Floats) -> None:
    assert square.shape == (block.shape[1],) * 2
    assert all(matrix.dtype == np.float64 and matrix.flags.f_contiguous for matrix in (block, square))


def _in_parts(work: Callable[[int, int], None], start: int, stop: int, cost: int) -> None:
    """Call work(first, count) on parts of a range, each of whose items takes `cost` multiplications.

    The parts never depend on the number of cores, so nor does the rounding.
    """
    worth = (stop - start) * cost // _WORTH_A_THREAD
    if worth < 2:
        work(start, stop - start)
        return
    parts = 4 if worth >= 16 else 2
    edges = [start + (stop - start) * part // parts for part in range(parts + 1)]
    list(ahead(lambda part: work(part[0], part[1] - part[0]), pairwise(edges)))
