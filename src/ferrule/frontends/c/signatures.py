"""The signature of a C function, from the System V form that clang has already given it.

clang passes a small struct or union as integers even if it holds a pointer. So that the capability
travels, any eightbyte that could be a pointer is a PTR. Caller and callee are compiled apart, and
each can tell:

- A scalar parameter is `noundef`, so an i64 that is not is part of an aggregate.
- An i64 in a struct of results is part of an aggregate.
- A lone i64 result is an aggregate with an eight-byte member if it passes through `coerce.dive`.
"""

from __future__ import annotations

import re

from ferrule.frontends.c.layout import Layout
from ferrule.frontends.c.syntax import last_type, split_operands, split_type
from ferrule.frontends.c.unit import Entity
from ferrule.ir.types import I64, PTR, VOID, Signature, Type, signature

_RETURNS_AGGREGATE = re.compile(r"ptr %coerce\.dive\d*, .*\n  ret i64 %")


def is_coerced(argument: str) -> bool:
    """Whether a parameter or an argument is an eightbyte of an aggregate."""
    return argument[:4] in ("i64", "i64 ") and not argument.startswith("noundef", 4)


def member_types(aggregate: Layout) -> list[Type]:
    """What a struct of results is flattened to."""
    return [PTR if field.type is I64 else field.value_type for field in aggregate.fields]


def result_types(result: Layout, coerced: bool) -> list[Type]:
    if result.fields:
        return member_types(result)
    return [] if result.type is VOID else [PTR if coerced else result.value_type]


def signature_of(function: Entity) -> Signature:
    layouts = function.unit.layouts
    params = split_operands(function.text)
    result = layouts[last_type(function.prefix)]
    coerced = result.type is I64 and bool(_RETURNS_AGGREGATE.search(function.body))
    return signature(
        [
            PTR if param == "..." or is_coerced(param) else layouts[split_type(param)[0]].value_type
            for param in params
        ],
        result_types(result, coerced),
        variadic=params[-1:] == ["..."],
    )
