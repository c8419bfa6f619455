"""Machine instructions over virtual registers: what selection makes and allocation rewrites."""

from __future__ import annotations

from functools import cache
from typing import Any, Final, NamedTuple

from ferrule.ir.values import Location
from ferrule.x64.code import FrameObject
from ferrule.x64.encoding import operand_kinds
from ferrule.x64.registers import VIRTUAL, XMM0

# Register classes.
INTEGER: Final = 0
FLOAT: Final = 1
WIDE: Final = 2  # all sixteen bytes of an xmm register

EVERY_USE: Final = -2
LATER_USES: Final = -3  # all but the first


class Form:
    """A kind of instruction.

    A real one is named by its iced code, and `roles` has a letter for each operand: `d` takes the
    next def, `u` the next use, `t` one of each in the same register, `r` that register again,
    `m` the address and its registers, and `i` the immediate. Defs and uses left over are implicit
    operands. A pseudo instruction has no roles; the emitter expands it.

    `foldable` is the use that may be read straight from a spill slot. Defs are written before the
    uses are all read if `early` is set, and a call `clobbers` the caller-saved registers.
    """

    __slots__ = ("clobbers", "early", "foldable", "name", "roles")

    def __init__(
        self,
        name: str,
        roles: str | None = None,
        foldable: int = -1,
        early: bool = False,
        clobbers: bool = False,
    ) -> None:
        self.name = name
        self.roles = roles
        self.foldable = foldable
        self.early = early
        self.clobbers = clobbers


@cache
def real(name: str, roles: str = "") -> Form:
    foldable = -1
    if "m" not in roles:
        for index, (role, kind) in enumerate(zip(roles, operand_kinds(name), strict=True)):
            if role == "u" and (kind.startswith("RM") or kind in ("XMMM32", "XMMM64")):
                foldable = sum(earlier in "tu" for earlier in roles[:index])
    return Form(name, roles, foldable)


# Either side of a COPY, and the def of an IMMEDIATE, may be a spill slot. `aux` is a COPY's class.
COPY: Final = Form("copy", foldable=0)
IMMEDIATE: Final = Form("immediate")
ZERO: Final = Form("zero")  # of an xmm register
EXCHANGE: Final = Form("exchange")
RECEIVE: Final = Form("receive", early=True)  # the registers that hold values as a block starts
KEEP: Final = Form("keep", foldable=EVERY_USE)
CALL: Final = Form("call", foldable=EVERY_USE, clobbers=True)  # ; a Callee
COLD_CALL: Final = Form("cold_call", foldable=EVERY_USE)  # ; the symbol
POLL: Final = Form("poll")  # ; Rooms
FAULT_IF: Final = Form("fault_if")  # ; the condition and the kind
CHECK: Final = Form("check", foldable=0, early=True)  # lower, address; a Check
CHECK_OFFSET: Final = Form("check_offset", early=True)  # offset; a Check, the object's size
MEASURE: Final = Form("measure", early=True)  # lower, perhaps a base; a Room
FORGET: Final = Form("forget")  # ; Rooms
# index, lower, perhaps a base; a Room, a Check, and whether there is an index
CHECK_INDEX: Final = Form("check_index", foldable=LATER_USES, early=True)
CHECK_ROOM: Final = Form("check_room", foldable=EVERY_USE)  # the same, when there is none
CHECK_RANGE: Final = Form("check_range", early=True)  # lower, address, size; which upper
CHECK_CALL: Final = Form("check_call", early=True)  # lower, address; the shape
OPEN: Final = Form("open", early=True)  # ; the size of the object at its address
COPY_LOWERS: Final = Form("copy_lowers", early=True)  # destination, source; a size, both offsets
DIVIDE: Final = Form("divide", foldable=0, early=True)  # divisor, rax; bits, and whether signed
TRUNCATE: Final = Form("truncate")  # a float to an integer; its size and the integer's bits
MOVE_IF: Final = Form("move_if")  # kept, other; the condition. For floats, which lack cmov
# Terminators, which go to their block's successors in order. A CALL that catches is one too.
JUMP: Final = Form("jump")
BRANCH: Final = Form("branch")  # ; the condition
SWITCH: Final = Form("switch", early=True)  # index; successors' numbers, and if that is all
RETURN: Final = Form("return")
TAIL_CALL: Final = Form("tail_call")  # ; a Callee
FAULT: Final = Form("fault")  # ; the kind

# Each condition code and its opposite. The last pair tests two flags, after comparing floats.
OPPOSITE: Final = {
    one: other
    for pair in (
        *(("E", "NE"), ("L", "GE"), ("G", "LE"), ("B", "AE"), ("A", "BE")),
        *(("O", "NO"), ("P", "NP"), ("S", "NS"), ("E&NP", "NE|P")),
    )
    for one, other in (pair, pair[::-1])
}

# What an address may be relative to, besides registers.
LOCALS: Final = "locals"  # the frame's objects
RETURN_SLOT: Final = "return slot"
Anchor = str | bytes | tuple[str, str] | None  # those; a constant; a relocation's kind and symbol


class Address(NamedTuple):
    """A memory operand. Its base and index, if it has them, are among the instruction's uses."""

    has_base: bool
    disp: int = 0
    scale: int = 0  # 0 for no index
    anchor: Anchor = None
    shadow: bool = False


class Callee(NamedTuple):
    symbol: str | None  # None if the first use is the address
    foreign: bool = False
    no_throw: bool = False
    catches: bool = False  # a throw goes to the block's second successor


class Instr:
    __slots__ = ("address", "aux", "defs", "form", "loc", "uses")

    def __init__(
        self,
        form: Form,
        defs: list[int],
        uses: list[int],
        address: Address | None = None,
        aux: Any = None,
        loc: Location | None = None,
    ) -> None:
        self.form = form
        self.defs = defs
        self.uses = uses
        self.address = address
        self.aux = aux
        self.loc = loc


class MachineBlock:
    """`frequency` estimates its runs per call of the function, and `weights` each exit's."""

    __slots__ = ("cold", "frequency", "id", "instrs", "sources", "successors", "weights")

    def __init__(self, frequency: float, cold: bool) -> None:
        self.id = 0
        self.instrs: list[Instr] = []
        self.successors: list[MachineBlock] = []
        self.weights: list[float] = []
        self.sources: list[MachineBlock] = []
        self.frequency = frequency
        self.cold = cold


class Region(NamedTuple):
    """A loop, or the whole function: the blocks from `first` up to `last`, and the loops inside."""

    first: int
    last: int
    children: list[Region]


class MachineFunction:
    def __init__(self, name: str, loc: Location | None) -> None:
        self.name = name
        self.loc = loc
        self.blocks: list[MachineBlock] = []
        self.region = Region(0, 0, [])
        self.classes = bytearray([INTEGER] * XMM0 + [FLOAT] * (VIRTUAL - XMM0))  # by register
        self.early_count = 0  # so many blocks come first, and had best do without a frame
        self.checks_stack = True
        self.returns_twice = False
        # The frame from rsp up: arguments for glibc, spill slots, rooms, then the objects.
        self.outgoing_size = 0
        self.spill_size = 0
        self.room_count = 0
        self.locals_size = 0
        self.objects: list[FrameObject] = []  # with `depth` still an offset among the objects
