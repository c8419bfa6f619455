"""Rebuilds a format of scanf. `formats` says why.

A number or a character has a known size, so its destination is checked and glibc stores there. A
string's size depends on the input, so glibc allocates it, and `deliver` checks and copies it after.
"""

from typing import Final

from ferrule.runtime.libc import formats, host
from ferrule.runtime.libc.formats import LONG, PERCENT, PLAIN, Plan, meaning
from ferrule.runtime.libc.memory import new_freeable, new_object, whole
from ferrule.runtime.libc.text import NARROW, WIDE, Alphabet
from ferrule.runtime.system import (
    Pointer,
    Record,
    foreign,
    inline,
    keep,
    native,
    offset_of,
    scratch,
    store_shadow,
)

_MB_LEN_MAX: Final = 16

_wide_length = foreign("wcslen", int, int)


class _Delivery(Record):
    """A string that glibc is to store, and where C wants it."""

    earlier: Pointer
    destination: Pointer
    string: int  # from glibc's malloc, once it has been read
    is_wide: int
    allocates: int  # C asked for the allocation, with %m
    characters: Pointer  # in place of `string`, for a %c that cannot be stored directly


@native
def _new_delivery(plan: Plan, destination: Pointer, is_wide: bool, allocates: bool) -> _Delivery:
    destination.check(8 if allocates else 1, True)
    delivery = _Delivery(new_object(_Delivery.SIZE).lower)
    delivery.earlier = whole(plan.deliveries)
    delivery.destination = destination
    delivery.is_wide = int(is_wide)
    delivery.allocates = int(allocates)
    plan.deliveries = delivery
    store_shadow(plan + offset_of(Plan, "deliveries"), delivery)
    return delivery


@inline
def _copy_set(plan: Plan, alphabet: Alphabet) -> bool:
    """The rest of a %[...], in which a "]" that comes first is a member. False if it has no end."""
    for special in "^]":
        if plan.accept(alphabet, special):
            plan.emit(alphabet, ord(special))
    while member := plan.take(alphabet):
        plan.emit(alphabet, member)
        if member == ord("]"):
            return True
    return False


@inline
def _conversion(plan: Plan, alphabet: Alphabet) -> bool:
    """From just after its "%". False if glibc would stop there."""
    position = plan.position(alphabet)
    stores = True
    while True:
        flag = plan.peek(alphabet)
        if flag != ord("*") and flag != ord("'") and flag != ord("I"):
            break
        stores = stores and flag != ord("*")
        plan.emit(alphabet, plan.take(alphabet))
    width = plan.number(alphabet, True)
    if width > formats.INT_MAX:
        return False
    allocates = plan.accept(alphabet, "m")
    size = plan.modifier(alphabet)
    letter = plan.take(alphabet)
    kind = meaning(letter)
    if letter == PERCENT:
        plan.emit(alphabet, letter)
        return True
    if kind == 0 or kind >= formats.FLAG:
        return False

    destination = plan.argument(position, 8).load(Pointer) if stores else whole(0)
    if kind == formats.STRING or kind == formats.SET or kind == formats.CHARACTER:
        is_wide = size > PLAIN or letter == ord("S") or letter == ord("C")
        count = max(width, 1) if kind == formats.CHARACTER else 0
        if not stores:
            pass
        elif not count:
            delivery = _new_delivery(plan, destination, is_wide, allocates)
            plan.emit(alphabet, ord("m"))
            plan.push(delivery + offset_of(_Delivery, "string"))
        elif allocates or (alphabet is WIDE and not is_wide):
            delivery = _new_delivery(plan, destination, is_wide, allocates)
            delivery.characters = new_object((count + 1) * _MB_LEN_MAX)
            plan.push_pointer(delivery.characters)
        else:
            destination.check(count * (4 if is_wide else 1), True)
            plan.push_pointer(destination)
        if is_wide:
            plan.emit(alphabet, ord("l"))
        plan.emit(alphabet, letter if kind == formats.SET else letter | 32)
        return kind != formats.SET or _copy_set(plan, alphabet)

    if kind == formats.FLOATING:
        size = max(size, PLAIN)
        if size > PLAIN:
            plan.emit(alphabet, ord("l") if size == LONG else ord("L"))
    elif kind == formats.ADDRESS:
        size = LONG
    else:
        size = min(size, LONG)
        plan.emit_integer_modifier(alphabet, size)
    plan.emit(alphabet, letter)
    if stores:
        destination.check(size, True)
        plan.push_pointer(destination)
    return True


@inline
def _rebuild(format_: Pointer, extra: Pointer, alphabet: Alphabet, spare: int) -> Plan:
    plan = formats.begin(format_, extra, alphabet, spare)
    while plan.copy_literal(alphabet):
        output = plan.output
        if not _conversion(plan, alphabet):
            plan.output = output
            break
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


@native
def deliver(plan: Plan) -> None:
    delivery = _Delivery(plan.deliveries)
    while delivery:
        string = delivery.string or delivery.characters.address
        if string:
            _deliver_string(delivery, string)
        delivery = _Delivery(delivery.earlier.lower)


@inline
def _deliver_string(delivery: _Delivery, string: int) -> None:
    length = _wide_length(string) if delivery.is_wide else host.strlen(string)
    size = (length + int(delivery.string != 0)) * (4 if delivery.is_wide else 1)
    destination = delivery.destination
    if delivery.allocates and size:
        destination = new_freeable(size)
        delivery.destination.store(Pointer, destination)
    fits = size <= destination.room(True)
    if fits:
        host.memmove(destination.address, string, size)
    host.free(delivery.string)
    if destination and not fits:
        destination.check(size, True)
