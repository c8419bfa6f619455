"""The hook through which system Python runs under CPython."""

from __future__ import annotations

from typing import Any, Protocol

from ferrule.frontends.system.dialect.marks import (
    Static,
    static_at,
)


class Machine(Protocol):
    """What system Python runs on under CPython. Statics and `scratch` are not its concern."""

    def load(self, address: int, size: int) -> int:
        """The unsigned value there. Shadow memory is at its real offset."""

    def store(self, address: int, size: int, bits: int) -> None: ...

    def call(self, name: str, *args: Any) -> Any:
        """A foreign or external function, "&name" for a variable, or "thread" for the register."""


_machines: list[Machine] = []
_static_bytes: dict[Static, bytearray] = {}
static_shadow: dict[int, int] = {}


def simulate(machine: Machine) -> None:
    """Run on `machine` from now on, with every static back at its initial value."""
    _machines[:] = [machine]
    _static_bytes.clear()
    static_shadow.clear()


def machine() -> Machine:
    if not _machines:
        raise RuntimeError("system Python runs under CPython only after simulate()")
    return _machines[0]


def _static_span(static: Static, address: int, size: int) -> memoryview:
    start = address - static.address
    if start + size > static.size:
        raise IndexError(f"{size} bytes at offset {start} of a static of {static.size}")
    if static not in _static_bytes:
        _static_bytes[static] = bytearray(static.data.ljust(static.size, b"\0"))
    return memoryview(_static_bytes[static])[start : start + size]


def load_bits(address: int, size: int) -> int:
    if static := static_at(address):
        return int.from_bytes(_static_span(static, address, size), "little")
    return machine().load(address, size)


def store_bits(address: int, size: int, bits: int) -> None:
    bits &= (1 << 8 * size) - 1
    if static := static_at(address):
        _static_span(static, address, size)[:] = bits.to_bytes(size, "little")
    else:
        machine().store(address, size, bits)
