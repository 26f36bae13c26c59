"""The two matrix operations that every row goes through: a QR update, and a product with a triangular matrix.

SciPy's Python wrappers of them hold the interpreter's lock, so threads would only take turns. Its table of
routines for Cython has no such lock, but is not meant for Python. Only this module uses that table, and the
wrappers serve if it is absent.
"""

import ctypes
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.linalg import blas, cython_blas, cython_lapack, lapack

from regsel_formula.linalg.arrays import Floats
from regsel_formula.parallel import ahead, in_parallel, thread_count

# A wide matrix is factored in strips of this many columns, and threads update the columns to the right of each.
_STRIP = 64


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
except AttributeError, KeyError, ValueError:
    _HAS_TABLE = False


def update_factor(r: Floats | None, block: Floats) -> Floats:
    """The triangular factor of `r` stacked on `block`. Both are in Fortran order, and are overwritten."""
    height, width = block.shape
    r = np.zeros((width, width), order="F") if r is None else r
    _check_layout(block, r)
    panel = min(width, 4 if width < 24 else 8 if width < 80 else 16 if width < 400 else 32)
    if not height:
        return r
    if _is_wrapped(block):
        return np.asarray(lapack.dtpqrt(0, panel, r, block, overwrite_a=True, overwrite_b=True)[0])
    strip = _STRIP if _is_worth_threads(block) else width
    scales, work = np.empty((2, width, panel))

    def at(row: int, column: int) -> tuple[Floats, int, Floats, int]:
        """Both matrices from this column on, each with the distance between its columns."""
        return r[row:, column:], width, block[:, column:], height

    def factor(start: int) -> None:
        count = min(strip, width - start)
        _dtpqrt(
            height, count, 0, min(panel, count), *at(start, start), scales[start:], panel, work[start:], 0
        )

    def reflect(start: int, first: int, stop: int) -> None:
        """Apply the reflections of the strip at `start` to some later columns."""
        reflections = strip, 0, panel, block[:, start:], height, scales[start:], panel
        _dtpmqrt(b"L", b"T", height, stop - first, *reflections, *at(start, first), work[first:], 0)
        if first == start + strip:  # the next strip is ready, while other threads are still at work
            factor(first)

    factor(0)
    if strip < width:
        with ThreadPoolExecutor(thread_count()) as pool:
            for start in range(0, width - strip, strip):
                edges = [start + strip, *_edges(min(start + 2 * strip, width), width)]
                list(pool.map(partial(reflect, start), edges, edges[1:]))
    return r


def times_upper(block: Floats, upper: Floats) -> Floats:
    """`block @ upper` in half the work, written over `block`. Both are in Fortran order."""
    height, width = block.shape
    _check_layout(block, upper)
    if not block.size:
        return block
    if _is_wrapped(block):
        return np.asarray(blas.dtrmm(1.0, upper, block, side=1, overwrite_b=True))

    def multiply(rows: tuple[int, int]) -> None:
        part = block[rows[0] :], height
        _dtrmm(b"R", b"U", b"N", b"N", rows[1] - rows[0], width, 1.0, upper, width, *part)

    edges = _edges(0, height) if _is_worth_threads(block) else [0, height]
    list(ahead(multiply, pairwise(edges)))
    return block


def _check_layout(block: Floats, square: Floats) -> None:
    assert square.shape == (block.shape[1],) * 2
    assert all(matrix.dtype == np.float64 and matrix.flags.f_contiguous for matrix in (block, square))


def _is_wrapped(block: Floats) -> bool:
    """Whether SciPy's wrapper serves. Its call is quicker, which counts for a small block."""
    return not _HAS_TABLE or block.size < 2**14


def _is_worth_threads(block: Floats) -> bool:
    height, width = block.shape
    return width >= 2 * _STRIP and height * width**2 >= 2**26 and not in_parallel.get()


def _edges(start: int, stop: int) -> list[int]:
    """A range cut into up to four parts. They never depend on the number of cores, so nor does the rounding."""
    parts = min(-((start - stop) // (2 * _STRIP)), 4)
    return [*(start + (stop - start) * part // parts for part in range(parts)), stop]
