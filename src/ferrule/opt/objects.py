"""What is known about the object that a pointer or an address leads to."""

from __future__ import annotations

from ferrule.ir import ops
from ferrule.ir.checks import size_of
from ferrule.ir.module import Global
from ferrule.ir.types import Type, is_pointer
from ferrule.ir.values import Value, signed


def base_and_offset(place: Value) -> tuple[Value, int]:
    """A simplified pointer or address, as something plus a constant."""
    if (place.op is ops.PTRADD or place.op is ops.ADD) and place.args[1].op is ops.CONST:
        return place.args[0], signed(place.args[1])
    return place, 0


def known_size(base: Value) -> int | None:
    """The size of the object that `base` is the start of, if nothing can free or replace it."""
    return int(base.aux.size) if base.op is ops.LOCAL else size_of(base)


def constant_table(base: Value) -> Global | None:
    """The global that `base` is the start of, if its contents are known and never change."""
    if base.op is not ops.SYMBOL or not isinstance(base.aux, Global):
        return None
    return base.aux if base.aux.read_only and base.aux.is_final else None


def bytes_touched(type_: Type) -> int:
    """By a load or a store: an int<24> or a long double leaves its padding alone."""
    return (type_.count + 7) // 8 if type_.kind in ("int", "longdouble") else type_.size


def is_valid_access(load: Value) -> bool:
    """Whether a LOAD is plain and cannot fault."""
    base, offset = base_and_offset(load.args[0])
    size = known_size(base)
    if size is None or not is_pointer(base.type):
        return False
    return bool(load.aux.is_plain and 0 <= offset <= size - load.type.size)
