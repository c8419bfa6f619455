"""The interpreter's memory: objects, what may reach them, and every way an access can fault."""

from __future__ import annotations

from bisect import bisect_right, insort
from collections.abc import Iterator
from typing import Any, Final

from ferrule import abi
from ferrule.formal.state import Capability, Interior, Object, Pointer, Stop, Tagged
from ferrule.ir import types
from ferrule.ir.types import VOID, Type, is_pointer

LARGEST_OBJECT: Final = 1 << 28


class Memory:
    """Gives out addresses, never the same one twice, and remembers which were exposed."""

    def __init__(self) -> None:
        self._next_address = 2 * abi.NULL_LIMIT
        self._exposed: dict[int, Capability] = {}
        self._exposed_addresses: list[int] = []

    def _allocate(self, size: int, align: int) -> Object:
        if size > LARGEST_OBJECT:
            raise Stop("out-of-memory", f"{size} bytes were asked for", is_catchable=True)
        address = types.round_up(self._next_address, max(align, 16))
        self._next_address = address + size + abi.HEADER_SIZE
        return Object(address, bytearray(size))

    def new_managed(self, type_: Type, length: int = 0) -> Object:
        variable = length * type_.members[-1].size if type_.kind == "hybrid" else 0
        made = self._allocate(type_.size + variable, type_.align)
        made.type, made.length = type_, length
        return made

    def new_native(self, size: int, origin: str, align: int = 16) -> Capability:
        made = self._allocate(size, align)
        return Capability(made, made.address, made.address + size, origin)

    def expose(self, pointer: Pointer) -> int:
        if capability := pointer.capability:
            if capability.lower not in self._exposed:
                insort(self._exposed_addresses, capability.lower)
            self._exposed[capability.lower] = capability
        return pointer.address

    def recover(self, address: int) -> Pointer:
        """A pointer from an integer reaches the exposed object that it is in, or just past."""
        if index := bisect_right(self._exposed_addresses, address):
            capability = self._exposed[self._exposed_addresses[index - 1]]
            if address <= capability.upper:
                return Pointer(address, capability)
        return Pointer(address)


def start_of(capability: Capability) -> Pointer:
    return Pointer(capability.lower, capability)


def reach(location: Pointer | Interior | None, size: int, writes: bool) -> tuple[Object, int]:
    """The object and the offset that an access goes to."""
    if location is None:
        raise Stop("null-pointer", "access through a NULL reference", is_catchable=True)
    if isinstance(location, Interior):
        if not location.is_valid:
            raise Stop("out-of-bounds", f"element {location.at} of {location.length}")
        return location.object, location.offset
    address, capability = location
    access = f"{'write' if writes else 'read'} of {size} bytes"
    if address < abi.NULL_LIMIT:
        raise Stop("null-pointer", f"{access} at {address:#x}", is_catchable=not address)
    if capability is None:
        raise Stop("no-capability", f"{access} at {address:#x}")
    if capability.ended:
        raise Stop(capability.ended, access)
    if not capability.lower <= address <= capability.upper - size:
        extent = capability.upper - capability.lower
        where = f"at offset {address - capability.lower} of an object of {extent} bytes"
        raise Stop("out-of-bounds", f"{access} {where}")
    if writes and capability.read_only:
        raise Stop("read-only", access)
    return capability.object, address - capability.object.address


def _placed_parts(type_: Type, offset: int) -> Iterator[tuple[Type, int]]:
    for index, part in enumerate(types.parts(type_)):
        yield part, offset + (type_.offsets[index] if type_.offsets else index * part.size)


def extent(type_: Type) -> int:
    """How many bytes an access touches: the type's size, less any padding at its end."""
    if type_.kind in types.AGGREGATES:
        last = type_.members[-1]
        return (type_.offsets[-1] if type_.offsets else last.size * (type_.count - 1)) + extent(
            last
        )
    return (type_.count + 7) // 8 or type_.size


def read(type_: Type, object_: Object, offset: int) -> Any:
    if type_.kind in types.AGGREGATES:
        return tuple(read(part, object_, at) for part, at in _placed_parts(type_, offset))
    if type_.kind in types.MANAGED:
        return object_.held.get(offset, Tagged("fp", 0) if type_.kind == "tagref64" else None)
    bits = int.from_bytes(object_.data[offset : offset + extent(type_)], "little")
    if is_pointer(type_):
        return Pointer(bits, object_.held.get(offset))
    return bits & ((1 << type_.count) - 1)


def write(type_: Type, object_: Object, offset: int, value: Any) -> None:
    """Writing a number leaves any capability that was there."""
    if type_.kind in types.AGGREGATES:
        for (part, at), member in zip(_placed_parts(type_, offset), value, strict=True):
            write(part, object_, at, member)
    elif type_.kind in types.MANAGED:
        object_.held[offset] = value
    else:
        if is_pointer(type_):
            value, object_.held[offset] = value
        size = extent(type_)
        object_.data[offset : offset + size] = value.to_bytes(size, "little")


def load(type_: Type, location: Pointer | Interior | None) -> Any:
    return read(type_, *reach(location, extent(type_), writes=False))


def store(type_: Type, location: Pointer | Interior | None, value: Any) -> None:
    write(type_, *reach(location, extent(type_), writes=True), value)


def _held_within(object_: Object, offset: int, size: int) -> list[int]:
    span = range(offset, offset + size)
    fewer, more = (span, object_.held) if size < len(object_.held) else (object_.held, span)
    return [at for at in fewer if at in more]


def write_bytes(pointer: Pointer, data: bytes) -> None:
    if data:
        _overwrite(*reach(pointer, len(data), writes=True), data)


def _overwrite(object_: Object, offset: int, data: bytes | bytearray) -> None:
    object_.data[offset : offset + len(data)] = data
    for at in _held_within(object_, offset, len(data)):
        del object_.held[at]


def read_bytes(pointer: Pointer, size: int) -> bytes:
    if not size:
        return b""
    object_, offset = reach(pointer, size, writes=False)
    return bytes(object_.data[offset : offset + size])


def fill(pointer: Pointer, byte: int, size: int) -> None:
    if size:
        _overwrite(*reach(pointer, size, writes=True), bytes([byte]) * size)


def copy(target: Pointer | Interior | None, source: Pointer | Interior | None, size: int) -> None:
    """Move bytes, and whatever is held among them, as if through a buffer."""
    if size:
        origin, start = reach(source, size, writes=False)
        object_, offset = reach(target, size, writes=True)
        moved = {at - start + offset: origin.held[at] for at in _held_within(origin, start, size)}
        _overwrite(object_, offset, origin.data[start : start + size])
        object_.held.update(moved)


# Internal references. None of these faults: one that is out of range faults when it is used.


def whole(object_: Object | None) -> Interior | None:
    return Interior(object_, 0, object_.type.size) if object_ else None


def field(base: Interior, record: Type, index: int) -> Interior:
    """A field, or a hybrid's variable part. Either is an array of its own."""
    is_variable = record.kind == "hybrid" and index == len(record.members) - 1
    length = (base.object.length if is_variable else 1) if base.is_valid else 0
    offset = base.offset + record.offsets[index]
    return Interior(base.object, offset, record.members[index].size, length)


def element(base: Interior, sequence: Type, index: int) -> Interior:
    """Nested arrays count as one flat array."""
    stride, count = sequence.members[0].size, sequence.count
    if stride * count != sequence.size:  # a vector with padding
        return Interior(base.object, base.offset, stride, count * base.is_valid, index)
    flat = Interior(base.object, base.first, stride, base.length * count, base.at * count)
    return shift(flat, index)


def shift(base: Interior, distance: int) -> Interior:
    """An index wraps at 64 bits."""
    return base._replace(at=(base.at + distance + (1 << 63)) % (1 << 64) - (1 << 63))


def cast(location: Interior, source: Type, target: Type) -> Interior:
    """The prefix rule: a location is also its first field or element, recursively, and void."""
    if target is VOID:
        return Interior(location.object, location.offset, 0, int(location.is_valid))
    prefix = location
    while source is not target and source.kind in types.AGGREGATES:
        prefix = (field if source.offsets else element)(prefix, source, 0)
        source = source.members[0]
    return prefix if source is target else _locate(location, target)


def _locate(location: Interior, target: Type) -> Interior:
    """Search the object's own type for a `target` that starts at `location`."""
    offset, type_ = location.offset, location.object.type
    found = Interior(location.object, 0, type_.size)
    while location.is_valid and not (type_ is target and found.offset == offset):
        if type_.offsets:
            index = bisect_right(type_.offsets, offset - found.offset) - 1
            found, type_ = field(found, type_, index), type_.members[index]
            found = shift(found, (offset - found.first) // found.stride)
        elif type_.kind in types.AGGREGATES:
            index = (offset - found.offset) // type_.members[0].size
            found, type_ = element(found, type_, index), type_.members[0]
        else:
            break
    if not (location.is_valid and found.is_valid) or type_ is not target or found.offset != offset:
        raise Stop("bad-cast", f"the location does not hold {target}")
    return found
