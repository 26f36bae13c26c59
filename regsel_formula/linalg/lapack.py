"""The two routines that every row goes through, called so that other threads can run meanwhile.

SciPy's Python wrappers of them hold the interpreter's lock, so these go through its table for Cython.
"""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import cython_blas, cython_lapack

from regsel_formula.linalg.arrays import Floats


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
            assert value.dtype == np.float64 and value.flags.f_contiguous
            return value.ctypes.data
        return value if isinstance(value, bytes) else ctypes.byref(kinds[type(value)](value))

    return lambda *arguments: function(*map(reference, arguments))


_dtpqrt, _dtrmm = _routine(cython_lapack, "dtpqrt"), _routine(cython_blas, "dtrmm")


def update_factor(r: Floats | None, block: Floats) -> Floats:
    """The triangular factor of `r` stacked on `block`. Both are in Fortran order, and are overwritten."""
    height, width = block.shape
    r = np.zeros((width, width), order="F") if r is None else r
    assert r.shape == (width, width)
    panel = min(width, 4 if width < 24 else 8 if width < 80 else 16 if width < 400 else 32)
    reflectors, work = np.empty((2, panel * width))
    _dtpqrt(height, width, 0, panel, r, width, block, max(height, 1), reflectors, panel, work, 0)
    return r


def times_upper(block: Floats, upper: Floats) -> Floats:
    """`block @ upper` in half the work, written over `block`. Both are in Fortran order."""
    height, width = block.shape
    assert upper.shape == (width, width)
    _dtrmm(b"R", b"U", b"N", b"N", height, width, 1.0, upper, width, block, max(height, 1))
    return block
