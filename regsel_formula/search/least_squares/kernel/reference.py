"""Passes a named tuple by its address, in compiled code.

numba would pass each shape, stride and pointer of each array in it as an argument of its own. With a
worker's sixty arrays, that makes every call slow, and takes most of the time spent compiling.
"""

# mypy: disable-error-code="no-untyped-call, import-untyped, override, untyped-decorator"

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, lower_getattr_generic, models, register_model

from regsel_formula.jit.compiling import primitive


class Reference(types.Type):
    """Has the fields of its tuple. Those that are named tuples themselves are references too."""

    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"&{target.instance_class.__name__}")

    @property
    def key(self) -> Any:
        return self.target


register_model(Reference)(
    lambda manager, kind: models.PrimitiveModel(
        manager, kind, manager[kind.target].get_value_type().as_pointer()
    )
)


@infer_getattr
class _Fields(AttributeTemplate):
    key = Reference

    def generic_resolve(self, reference: Any, name: str) -> Any:
        field = reference.target[reference.target.fields.index(name)]
        return Reference(field) if isinstance(field, types.BaseNamedTuple) else field


@lower_getattr_generic(Reference)
def _field(context: Any, builder: Any, reference: Any, address: Any, name: str) -> Any:
    index = reference.target.fields.index(name)
    address = cgutils.gep_inbounds(builder, address, 0, index)
    return address if isinstance(reference.target[index], types.BaseNamedTuple) else _read(builder, address)


def _read(builder: Any, address: Any) -> Any:
    """Number by number, each marked as unchanging, so that unused ones vanish and the rest leave the loops."""
    kind = address.type.pointee
    if not isinstance(kind, ir.Aggregate):
        value = builder.load(address)
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value
    value = kind(ir.Undefined)
    for index in range(len(kind.elements)):
        value = builder.insert_value(
            value, _read(builder, cgutils.gep_inbounds(builder, address, 0, index)), index
        )
    return value


@primitive
def by_reference(typing: Any, target: Any) -> Any:
    """Valid until the calling function returns."""

    def lower(context: Any, builder: Any, sig: Any, values: Any) -> Any:
        address = cgutils.alloca_once_value(builder, values[0])
        # An empty instruction that hides the address, so that no unchanging read moves before this write.
        return builder.asm(
            ir.FunctionType(address.type, [address.type]), "", "=r,0,~{memory}", [address], True
        )

    return Reference(target)(target), lower
