"""What the back end hands to the linker.

A frame is, from high addresses to low: the return address, the `saved` registers in order, then
fixed space. Nothing else moves rsp for long, and there is no frame pointer.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ferrule.ir.values import Location


class Relocation(NamedTuple):
    """Four bytes at `offset` for the linker to fill.

    "call" and "address" take target + addend - (where the four bytes are); the two differ only in
    that a call does not take the function's address. "got" takes the same of the word that holds a
    foreign symbol's address, and "slot" of the word that holds a weak one's, or 0. "signature"
    takes the number of the shape named by `target`.
    """

    offset: int
    kind: str
    target: str
    addend: int


class Site(NamedTuple):
    """A return address: enough to name its source and to find the frame above."""

    offset: int
    depth: int  # bytes from rsp, once the call has returned, up to this function's return address
    loc: Location | None
    landing: int = 0  # where a throw resumes, with callee-saved registers and rsp as on return
    no_throw: bool = False


class FrameObject(NamedTuple):
    """A C local on the stack, for reports. It starts `depth` bytes below the return address."""

    depth: int
    name: str
    loc: Location | None


class MachineCode(NamedTuple):
    """One function, entered at its first byte, which must be aligned to 32."""

    name: str
    text: bytes
    relocations: Sequence[Relocation] = ()
    sites: Sequence[Site] = ()
    saved: tuple[str, ...] = ()  # names of callee-saved registers
    depths: Sequence[tuple[int, int]] = ()  # from each offset on, the depth
    lines: Sequence[tuple[int, Location]] = ()  # from each offset on
    objects: Sequence[FrameObject] = ()
    code_size: int = 0  # tables and constants follow the instructions
