"""The shortcuts that reach into numba's compiler. `compiling.py` does without them where they fail.

Together they cut the time to compile the exact search to about a seventh.
"""

# mypy: disable-error-code="no-untyped-call, import-untyped, override, untyped-decorator"

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, compiler, registry
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model


def link_only(jit: Any) -> Any:
    """A variant of numba's decorator for callees, which does no work that the entry point will do again."""

    def decorate(function: Callable[..., Any], **options: Any) -> Any:
        dispatcher = jit(function, no_cpython_wrapper=True, pipeline_class=_LinkOnlyCompiler, **options)
        # Every integer argument counts as an intp. Otherwise numba compiles a copy for each constant passed.
        template_for = dispatcher.get_call_template
        dispatcher.get_call_template = lambda args, kws: template_for(
            tuple(types.intp if isinstance(kind, types.Integer) else kind for kind in args), kws
        )
        return dispatcher

    return decorate


class _LinkOnlyCompiler(compiler.Compiler):
    """A compiler that stops at unoptimized LLVM code, for the entry point to link and finish.

    numba would optimize each callee and make machine code of it, then do both again inside each caller.
    """

    def compile_extra(self, func: Callable[..., Any]) -> Any:
        state = self.state
        state.flags.no_compile = True
        library = state.library = state.targetctx.codegen().create_library(func.__qualname__)
        library._optimize_final_module = lambda: None
        library._finalize_final_module = lambda: setattr(library, "_finalized", True)
        result = super().compile_extra(func)
        result = result._replace(entry_point=object().__sizeof__)  # only a key, but it must be a built-in
        state.targetctx.insert_user_function(result.entry_point, result.fndesc, [library])
        return result


class _TupleAddress(types.Type):
    """The type of a named tuple's address. It has the tuple's fields, and gives inner tuples by address too.

    numba would pass each shape, stride and pointer of each array in the tuple as an argument of its own.
    Reading a field takes no reference, so this is safe only in code that counts none.
    """

    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"&{target.instance_class.__name__}")

    @property
    def key(self) -> Any:
        return self.target


register_model(_TupleAddress)(
    lambda manager, kind: models.PrimitiveModel(
        manager, kind, manager[kind.target].get_value_type().as_pointer()
    )
)


@infer_getattr
class _FieldTypes(AttributeTemplate):
    """Tells numba the type of each field that is read through an address."""

    key = _TupleAddress

    def generic_resolve(self, kind: Any, name: str) -> Any:
        field = kind.target[kind.target.fields.index(name)]
        return _TupleAddress(field) if isinstance(field, types.BaseNamedTuple) else field


@lower_getattr_generic(_TupleAddress)
def _field(context: Any, builder: Any, kind: Any, address: Any, name: str) -> Any:
    index = kind.target.fields.index(name)
    address = cgutils.gep_inbounds(builder, address, 0, index)
    return address if isinstance(kind.target[index], types.BaseNamedTuple) else _read(builder, address)


def _read(builder: Any, address: Any) -> Any:
    """Load a structure number by number, marked as constant, so that LLVM drops the loads or hoists them."""
    kind = address.type.pointee
    if not isinstance(kind, ir.Aggregate):
        value = builder.load(address)
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value
    value = kind(ir.Undefined)
    for index in range(len(kind.elements)):
        element = _read(builder, cgutils.gep_inbounds(builder, address, 0, index))
        value = builder.insert_value(value, element, index)
    return value


def by_reference_type() -> Any:
    """numba's type for `_by_reference`, which `numba.typeof` does not give for an intrinsic."""
    return registry.cpu_target.typing_context.resolve_value_type(_by_reference)


@intrinsic
def _by_reference(typing: Any, target: Any) -> Any:
    """The address of a copy of a named tuple, valid until the calling function returns."""

    def lower(context: Any, builder: Any, sig: Any, values: Any) -> Any:
        address = cgutils.alloca_once_value(builder, values[0])
        # An empty instruction hides the address, so that no constant load is moved before the copy is made.
        identity = ir.FunctionType(address.type, [address.type])
        return builder.asm(identity, "", "=r,0,~{memory}", [address], True)

    return _TupleAddress(target)(target), lower
