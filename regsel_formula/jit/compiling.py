"""How the kernel is compiled, and kept on disk."""

import contextlib
import hashlib
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, compiler
from numba.extending import intrinsic

from regsel_formula.progress import is_watched

Function = TypeVar("Function", bound=Callable[..., Any])

# Compiled code allocates nothing, so it can do without reference counts. Infinities keep their meaning.
_jit: Any = partial(numba.jit, error_model="numpy", fastmath={"contract"}, _nrt=False, no_cfunc_wrapper=True)
_SOURCES = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))


def thread_count() -> int:
    """The cores that this process may use, unless NUMBA_NUM_THREADS says otherwise."""
    return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


def compiled(function: Function) -> Function:
    """For a function that only compiled code calls."""
    return cast(Function, _callee(function, forceinline=False))


def inlined(function: Function) -> Function:
    """As `compiled`, where passing the arguments would cost as much as the work."""
    return cast(Function, _callee(function, forceinline=True))


def _callee(function: Callable[..., Any], forceinline: bool) -> Any:
    """Every integer argument counts as an intp. Otherwise numba compiles a copy for each constant passed."""
    dispatcher = _jit(no_cpython_wrapper=True, forceinline=forceinline, pipeline_class=_LinkOnly)(function)
    template_for = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, kws: template_for(
        tuple(numba.intp if isinstance(kind, numba.types.Integer) else kind for kind in args), kws
    )
    return dispatcher


class _LinkOnly(compiler.Compiler):
    """Stops at LLVM's own code, for the entry point to link and finish.

    numba would optimize each callee and make machine code of it, then do both again inside each caller.
    """

    def compile_extra(self, func: Callable[..., Any]) -> Any:
        state = self.state
        state.flags.no_compile = True
        library = state.library = state.targetctx.codegen().create_library(func.__qualname__)
        library._optimize_final_module = lambda: None
        library._finalize_final_module = lambda: setattr(library, "_finalized", True)
        result = super().compile_extra(func)  # type: ignore[no-untyped-call]
        result = result._replace(entry_point=object().__sizeof__)  # only a key, but it must be a built-in
        state.targetctx.insert_user_function(result.entry_point, result.fndesc, [library])
        return result


def primitive(typer: Callable[..., Any]) -> Any:
    """For a function written in LLVM's own instructions."""
    return intrinsic(typer)


def entry_point(purpose: str) -> Callable[[Function], Function]:
    """For a function that Python calls. It releases the GIL, and is compiled once per installation."""

    def decorate(function: Function) -> Function:
        dispatcher = _jit(nogil=True)(function)
        dispatcher._cache = _Cache(function, purpose)
        return cast(Function, dispatcher)

    return decorate


class _Cache(caching.NullCache):
    """numba's disk cache, but one that notices changes in callees' files and may be unwritable."""

    def __init__(self, function: Callable[..., Any], purpose: str) -> None:
        self._purpose = purpose
        try:
            self._disk: Any = caching.FunctionCache(function)  # type: ignore[no-untyped-call]
            self._disk._cache_file._source_stamp = _SOURCES.hexdigest()
        except RuntimeError:  # neither the package nor the user's cache folder can be written
            self._disk = None

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        loaded = self._disk and self._disk.load_overload(sig, target_context)
        if loaded is None and is_watched():
            when = (
                "once"
                if self._disk
                else "for this process (set NUMBA_CACHE_DIR to a writable folder to keep it)"
            )
            print(f"regsel: compiling {self._purpose} {when}. This takes some seconds.", file=sys.stderr)
        return loaded

    def save_overload(self, sig: Any, cres: Any) -> None:
        if self._disk:
            with contextlib.suppress(OSError):
                self._disk.save_overload(sig, cres)
