"""The decorators that compile functions with numba.

Three routes give the same answers, and each is tried if numba refuses the one before. The first uses the
compiler's internals. The second uses only the private option that turns off reference counts, which code
that allocates nothing does not need. The last is wholly public, and much the slowest to compile and run.
"""

import contextlib
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from threading import Lock
from typing import Any, NamedTuple, cast

import numba
from numba.extending import typeof_impl

from regsel_formula.jit.cache import CheckedCache, source_digest


class _Route(NamedTuple):
    """One way to compile: numba's decorator for entry points and for callees, and any own `by_reference`."""

    entry_jit: Any
    callee_jit: Any
    by_reference_type: Callable[[], Any] | None = None


# Of the fast-math options only fused multiply-add is allowed, so that infinities keep their meaning.
_public_jit: Any = partial(numba.jit, error_model="numpy", fastmath={"contract"}, no_cfunc_wrapper=True)
_uncounted_jit: Any = partial(_public_jit, _nrt=False)
_routes = [_Route(_uncounted_jit, _uncounted_jit), _Route(_public_jit, _public_jit)]
with contextlib.suppress(Exception):  # a numba with other internals may fail in any way
    from regsel_formula.jit import internals

    _link_only_jit = internals.link_only(_uncounted_jit)
    _routes.insert(0, _Route(_uncounted_jit, _link_only_jit, internals.by_reference_type))
_route_lock = Lock()


def kernel_threads() -> int:
    """The cores that this process may use, unless NUMBA_NUM_THREADS says otherwise."""
    return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


@dataclass(frozen=True)
class _Callee:
    """A function that only compiled code calls. It is handed to numba only once the route is known."""

    function: Callable[..., Any]
    is_inlined: bool


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """For a function that only compiled code calls."""
    return cast(Function, _Callee(function, is_inlined=False))


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """As `compiled`, where passing the arguments would cost as much as the work."""
    return cast(Function, _Callee(function, is_inlined=True))


@inlined
def by_reference(fields: Any) -> Any:
    """A named tuple itself, or by the first route its address, which is far cheaper to pass to callees."""
    return fields


@typeof_impl.register(_Callee)
def _type_of_callee(callee: Any, context: Any) -> Any:
    route = _routes[0]
    if callee is by_reference and route.by_reference_type:
        return route.by_reference_type()
    return numba.typeof(_dispatcher_for(callee, route))  # type: ignore[no-untyped-call]


@cache
def _dispatcher_for(callee: _Callee, route: _Route) -> Any:
    return route.callee_jit(callee.function, forceinline=callee.is_inlined)


class EntryPoint[**Arguments]:
    """A decorator for a compiled function that Python calls. It releases the GIL, and is cached on disk."""

    def __init__(self, function: Callable[Arguments, None], reorders_sums: bool = False) -> None:
        """A function that `reorders_sums` has its plain loops of sums turned into SIMD arithmetic."""
        self._options = {"fastmath": {"contract", "reassoc"}} if reorders_sums else {}
        self._function, self._sources = function, source_digest(function.__module__)
        self._dispatcher: Any = None

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        self._dispatcher(*args, **kwargs)

    def prepare(self, purpose: str, *args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        """Load or compile it, by a call with these arguments, which must ask for no work. This comes first."""
        with _route_lock:
            while self._dispatcher is None:
                try:
                    self._dispatcher = self._load_or_compile(purpose, lambda call: call(*args, **kwargs))
                except Exception:
                    if len(_routes) == 1:
                        raise
                    del _routes[0]

    def _load_or_compile(self, purpose: str, first_call: Callable[[Any], None]) -> Any:
        jit = partial(_routes[0].entry_jit, self._function, nogil=True, **self._options)
        try:
            dispatcher = jit(cache=True)
            disk = CheckedCache(dispatcher, self._sources)
            if not disk.is_intact():
                disk.clear()
                _announce(f"{purpose} once")
        except RuntimeError, OSError, AttributeError:  # no folder can be written, or numba names none
            _announce(f"{purpose} for this process (set NUMBA_CACHE_DIR to a writable folder to keep it)")
            first_call(dispatcher := jit())
            return dispatcher
        with contextlib.suppress(OSError):  # on a full disk it is compiled, though not saved
            first_call(dispatcher)
            disk.record_checksum()
        return dispatcher


def _announce(what: str) -> None:
    """Even where standard error is no terminal, as someone may be waiting at an editor's console or a log."""
    if sys.stderr is not None:
        with contextlib.suppress(OSError, ValueError):
            print(f"regsel: compiling {what}. This takes some seconds.", file=sys.stderr, flush=True)
