"""System Python: the subset that the runtime is written in, and all that it can call on.

A runtime module is ordinary Python, and is imported before it is compiled. So its top level, and
every unmarked function, runs at *compile time* and may do anything. Only marked functions become
machine code: `@native`, `@cold`, `@export`, `@implements` and `@inline`. The same functions run
under CPython once `simulate` has given them a machine.

Values
    `int` is a signed 64-bit word, and also an address. It wraps when compiled; where that matters,
    `wrap` makes CPython agree. `//`, `%` and `>>` round down as in Python. `float` is a double.
    `Int32`, `Float32` and their like say how a value is passed or stored: in between it is an `int`
    or a `float`. A `Record` or an `Array` is an address with named or numbered fields, unchecked.
    A `Pointer` is C's: every access through it is checked. A tuple is several values, never an
    object: it can be unpacked, returned, joined by `+`, spread by `*` and indexed by a constant.

Statements
    Assignment, `if`, `while`, `for` over a `range` whose step is constant or positive, `break`,
    `continue`, `return` and `pass`. `assert` is checked under CPython only. Expressions are
    Python's operators, with `min`, `max`, `abs`, `divmod`, `len`, `int`, `bool` and `float`. A
    variable keeps one kind of value.

Compile time
    A name from outside the function, a closure's included, is a constant, and may be any object.
    What involves only constants is evaluated by Python, calls of unmarked functions too. Only the
    taken arm of an `if` on a constant is compiled. A `for` over a tuple or any other constant
    collection, or over `enumerate`, `zip` or `reversed` of one, is unrolled, as is `tuple(... for
    ...)`. An `@inline` function or method is expanded where it is called, so its arguments may be
    constants of any type, functions among them. That is how a table becomes functions:

        def define(row):
            target = foreign(row.name, row.result, *(rule.passed_as for rule in row.rules))

            @export(row.name, signature=([rule.type for rule in row.rules], row.result))
            def wrapper(*args):
                return target(*tuple(rule.check(arg) for rule, arg in zip(row.rules, args)))

Each module is compiled and cached by itself, when a program first needs it. System functions have
no safepoints and never check the stack: they use the room kept below its limit, so they must not
recurse deeply.
"""

# ruff: noqa: F403
from ferrule.frontends.system.dialect.functions import *
from ferrule.frontends.system.dialect.marks import Def as Def
from ferrule.frontends.system.dialect.memory import *
from ferrule.frontends.system.dialect.numbers import *
from ferrule.frontends.system.dialect.simulation import *
from ferrule.frontends.system.dialect.views import *
