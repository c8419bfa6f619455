"""Rebuilds a format of printf. `formats` says why."""

from typing import Final

from ferrule.runtime.libc import formats
from ferrule.runtime.libc.formats import INT_MAX, LONG, LONGEST, PERCENT, PLAIN, Plan, meaning
from ferrule.runtime.libc.memory import new_object
from ferrule.runtime.libc.text import NARROW, UNLIMITED, WIDE, Alphabet
from ferrule.runtime.system import (
    Int32,
    Pointer,
    UInt8,
    cold,
    foreign,
    inline,
    keep,
    native,
    scratch,
    text,
    unlikely,
)

_MB_LEN_MAX: Final = 16

_host_version = foreign("gnu_get_libc_version", int)
_compare_versions = foreign("strverscmp", Int32, int, int)


@cold
def _host_prints_binary() -> bool:
    return _compare_versions(_host_version(), text("2.35")) >= 0


@inline
def _find_long_doubles(plan: Plan, alphabet: Alphabet) -> None:
    """Where a numbered argument lies depends on the sizes of those before it."""
    resume = plan.source
    while plan.source < plan.source_end:
        if plan.take(alphabet) != PERCENT or plan.accept(alphabet, "%"):
            continue
        position = plan.position(alphabet)
        while plan.peek(alphabet) < ord("A") and plan.source < plan.source_end:
            plan.take(alphabet)
        is_longest = plan.modifier(alphabet) == LONGEST
        if is_longest and meaning(plan.take(alphabet)) == formats.FLOATING:
            if not plan.long_doubles:
                plan.long_doubles = new_object(formats.MOST_NUMBERED + 1)
            plan.long_doubles.store(UInt8, 1, min(position, formats.MOST_NUMBERED))
    plan.source = resume


@inline
def _starred(plan: Plan, alphabet: Alphabet) -> int:
    return plan.argument(plan.position(alphabet), 8).load(Int32)


@cold
def _converted_string(string: Pointer, precision: int, is_wide: bool) -> Pointer:
    """A private copy of a string that glibc must convert, which it does in several passes."""
    if is_wide:
        length = WIDE.length_within(string, precision)
        copy = new_object(4 * (length + 1))
        WIDE.write(copy.address, string.address, length)
        return copy
    # The precision counts characters, each of one or more bytes.
    length = NARROW.length_within(string, precision)
    if length == precision:
        length = NARROW.measure(string.address, min(string.room(), precision * _MB_LEN_MAX))
    copy = new_object(length + 1)
    NARROW.write(copy.address, string.address, length)
    return copy


@inline
def _emit_precision(plan: Plan, alphabet: Alphabet, precision: int) -> None:
    plan.emit(alphabet, ord("."))
    plan.emit(alphabet, ord("*"))
    plan.push(min(precision, INT_MAX))


@inline
def _conversion(plan: Plan, alphabet: Alphabet, position: int) -> bool:
    """From its flags on. False if glibc would not know it."""
    while meaning(plan.peek(alphabet)) == formats.FLAG:
        plan.emit(alphabet, plan.take(alphabet))
    if plan.accept(alphabet, "*"):
        plan.emit(alphabet, ord("*"))
        plan.push(_starred(plan, alphabet))
    else:
        plan.number(alphabet, True)
    precision = UNLIMITED
    if plan.accept(alphabet, "."):
        if plan.accept(alphabet, "*"):
            precision = max(_starred(plan, alphabet), UNLIMITED)
        else:
            precision = plan.number(alphabet, False)
    size = plan.modifier(alphabet)
    letter = plan.take(alphabet)
    kind = meaning(letter)

    if kind == formats.STRING:
        string = plan.argument(position, 8).load(Pointer)
        is_wide = size >= LONG or letter == ord("S")
        if alphabet is NARROW and string and not is_wide:
            precision = NARROW.length_within(string, precision)
        elif string:
            string = _converted_string(string, precision, is_wide)
        if precision != UNLIMITED:
            _emit_precision(plan, alphabet, precision)
        plan.push_pointer(string)
        plan.emit(alphabet, ord("S") if is_wide else ord("s"))
        return True

    if precision != UNLIMITED:
        _emit_precision(plan, alphabet, precision)
    if kind == formats.INTEGER or (unlikely(kind == formats.BINARY) and _host_prints_binary()):
        plan.emit_integer_modifier(alphabet, size)
        plan.push(plan.argument(position, 8).load(int))
    elif kind == formats.FLOATING and size == LONGEST:
        plan.emit(alphabet, ord("L"))
        place = plan.argument(position, 16)
        plan.slot += plan.slot & 8
        plan.push(place.load(int))
        plan.push(place.load(int, 8))
    elif kind == formats.COUNT:
        plan.emit_integer_modifier(alphabet, size)
        counter = plan.argument(position, 8).load(Pointer)
        counter.check(min(size, LONG), True)
        plan.push_pointer(counter)
    elif kind == formats.FLOATING or kind == formats.ADDRESS or kind == formats.CHARACTER:
        if letter == ord("c") and size > PLAIN:
            letter = ord("C")
        plan.push(plan.argument(position, 8).load(int))
    elif letter != PERCENT and letter != ord("m") and plan.source <= plan.source_end:
        return False
    # A format that ends within a conversion does so here too, and glibc reports that.
    plan.emit(alphabet, letter)
    return True


@inline
def _rebuild(format_: Pointer, extra: Pointer, alphabet: Alphabet, spare: int) -> Plan:
    plan = formats.begin(format_, extra, alphabet, spare)
    is_surveyed = False
    while plan.copy_literal(alphabet):
        source, output, slot = plan.source, plan.output, plan.slot
        position = plan.position(alphabet)
        if unlikely(position != 0) and not is_surveyed:
            after, plan.source = plan.source, source - alphabet.unit
            _find_long_doubles(plan, alphabet)
            plan.source, is_surveyed = after, True
        if unlikely(not _conversion(plan, alphabet, position)):
            # It is printed as it stands.
            plan.source, plan.output, plan.slot = source, output, slot
            plan.emit(alphabet, PERCENT)
    plan.emit(alphabet, 0)
    keep(format_)
    return plan


@native
def _rebuild_narrow(format_: Pointer, extra: Pointer, spare: int) -> Plan:
    return _rebuild(format_, extra, NARROW, spare)


@native
def _rebuild_wide(format_: Pointer, extra: Pointer, spare: int) -> Plan:
    return _rebuild(format_, extra, WIDE, spare)


@inline
def rebuild(format_: Pointer, extra: Pointer, alphabet: Alphabet = NARROW) -> Plan:
    """`keep` the plan for as long as it is in use."""
    if alphabet is NARROW:
        return _rebuild_narrow(format_, extra, scratch(formats.SPARE))
    return _rebuild_wide(format_, extra, scratch(formats.SPARE))
