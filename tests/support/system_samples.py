"""System Python that uses every construct. Each sample takes two words and gives one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, NoReturn

from ferrule.ir import entries
from ferrule.runtime import system
from ferrule.runtime.system import (
    Array,
    Float32,
    Int8,
    Int16,
    Int32,
    Record,
    UInt8,
    UInt32,
    cold,
    embedded,
    export,
    inline,
    native,
    static,
    table,
    wrap,
)

SAMPLES = {}


def sample(function):
    SAMPLES[function.__name__] = function
    return export(function.__name__, signature=([int, int], int))(function)


_abort = system.foreign("abort", NoReturn)
_labs = system.foreign("labs", int, int)


@system.implements(entries.FAULT)
def _fault(kind: int) -> NoReturn:
    _abort()


@sample
def arithmetic(a, b):
    return wrap((a + b) * (a - b) ^ (a | ~b) & -a ^ a << (b & 31) ^ a >> (b & 63))


@sample
def division_rounds_down(a, b):
    quotient, remainder = divmod(a >> 1, b | 1)
    return wrap(quotient * 31 + remainder + a // 8 + a % 16 + a // 10 + a % -7)


@sample
def unsigned(a, b):
    total = system.unsigned_divide(a, b | 1) ^ system.unsigned_remainder(a, b | 1)
    total ^= system.shift_right(a, b & 63) ^ system.multiply_high(a, b) ^ system.swap_bytes(a)
    counts = system.leading_zeros(a) + 100 * system.trailing_zeros(b) + 10000 * system.count_ones(a)
    return wrap(total + counts + system.below(a, b))


@sample
def narrowing(a, b):
    return sum_of(*tuple(system.narrow(kind, a) for kind in (Int8, Int16, Int32, UInt8, UInt32)), b)


@inline
def sum_of(*terms):
    total = 0
    for term in terms:
        total = wrap(total + term)
    return total


@sample
def logic(a, b):
    flags = (a < b) | (a == b) << 1 | (-5 < a <= b < 100) << 2 | (not a) << 3
    flags |= (a in (0, 1, b)) << 4 | (b not in range(-3, 9)) << 5 | bool(a and b) << 6
    if (a > 0 and b > 0) or not (a < -1 or b):
        flags += 1000
    return wrap(flags + (a or b) + (a and b) + (min(a, b, 7) if a & 1 else max(a, b)) + abs(a >> 1))


@sample
def floats(a, b):
    x, y = float(a % 1000), b % 1000 + 0.5
    z = (x * y - x / y) if x < y or not x else -abs(x - y)
    return int(z * 16) ^ system.float_bits(system.float_from_bits(system.float_bits(y)) + 1)


@sample
def loops(a, b):
    total, found = 0, False
    for outer in range(a % 7):
        for inner in range(b % 9, -2, -2):
            if inner == outer:
                found = True
                break
            if inner & 1:
                continue
            total += outer * inner
        else:
            total += 1000
    while (total := total + 3) % 5:
        total *= 2
        if total > 10**6:
            return -total
    return total + found


@sample
def variables_swap_at_once(a, b):
    for _ in range(1, 4 + (a & 3)):
        a, b = b, wrap(a + b)
    first, *rest = a, b, 3
    return wrap(first * len(rest) + rest[0] + rest[-1])


@native
def ordered(a: int, b: Int32 = 4) -> tuple[int, int, bool]:
    return (a, b, False) if a < b else (b, a, True)


@cold
def halved(value: Float32) -> Float32:
    return value / 2


@sample
def calls(a, b):
    low, high, swapped = ordered(b=b % 1000, a=a)
    pair = ordered(a)[:2]
    return wrap(low - high + swapped + pair[1] + int(halved(a % 64)) + _labs(b >> 1))


class Point(Record):
    tag: UInt8
    x: Int16
    weight: Float32

    @property
    @inline
    def doubled(self) -> int:
        return 2 * self.x


class Shape(Record):
    is_closed: bool
    next: Shape
    corner: Point = embedded()
    sides: Array[Int32] = embedded(3)

    @native
    def perimeter(self) -> int:
        total = 0
        for index in range(3):
            total += self.sides[index]
        return total


_first, _second = static(Shape), static(Shape)
_squares = table(UInt8, (n * n for n in range(16)))


@sample
def records(a, b):
    _first.next, _second.next = _second, Shape(0)
    shape, total = _first, 0
    while shape:
        shape.is_closed = a < b
        shape.corner.tag = shape.corner.x = a
        shape.corner.weight = (b & 255) / 4
        for index in range(3):
            shape.sides[index] = b >> index
        shape.sides[1] ^= _squares[a & 15]
        shape.corner.x += 1
        total += shape.perimeter() + shape.corner.doubled + shape.corner.tag + shape.is_closed
        total += int(shape.corner.weight * 4)
        shape = shape.next
    return total + (_first != _second) + (_first.corner - _first)


@sample
def raw_memory(a, b):
    area = system.scratch(64)
    system.zero_chunk(area + 16)
    system.atomic_store(area, a)
    system.store_release(area + 8, b)
    system.move_chunks(area + 32, area, 2)
    old = system.atomic_add(area + 32, 5) ^ system.atomic_exchange(area + 40, a, Int32)
    old ^= system.compare_and_swap(area + 48, a & 1, b)
    words = Array[int](area)
    greeting = system.load(UInt8, system.text("hello") + a % 6)
    return wrap(old + words[4] + words[5] + words[6] + system.atomic_load(area + 56) + greeting)


@dataclass(frozen=True)
class Step:
    factor: int
    stops_if_odd: bool = False

    @inline
    def __call__(self, value):
        if self.factor is None:
            return -value
        return wrap(value * self.factor)


class Pair(NamedTuple):
    value: int
    steps: int


def _pipeline(name, *steps):
    def run(a, b):
        state = Pair(a >> 1, 0)
        for index, step in enumerate(steps):
            if step.stops_if_odd and b >> index & 1:
                break
            state = Pair(step(state[0]) >> 1, state[1] + 1)
        return wrap(state[0] + state[1])

    run.__name__ = name
    sample(run)


_pipeline("short_table", Step(3))
_pipeline("long_table", Step(5, True), Step(None), Step(7, True), Step(11, True))


@inline
def _first_multiple(start, test):
    while True:
        if test(start):
            return start
        start += 1


@inline
def _divides_by_five(value):
    return value % 5 == 0


@sample
def functions_as_constants(a, b):
    return _first_multiple(a >> 2, _divides_by_five) ^ system.indirect(int, int, int)(
        system.address_of(arithmetic), a, b
    )
