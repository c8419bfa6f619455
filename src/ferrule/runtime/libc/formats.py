"""What rebuilding the formats of printf and of scanf have in common.

glibc never sees C's format or C's arguments. Both are rebuilt in private memory, one conversion
at a time, each argument being read and checked as the conversion that glibc will be given needs.
The new format has no numbered arguments and only the plainest modifiers, so there is no corner of
the syntax in which glibc could read it differently.
"""

from typing import Final

from ferrule.runtime.faults import stop
from ferrule.runtime.libc.memory import new_object
from ferrule.runtime.libc.text import Alphabet
from ferrule.runtime.system import (
    NULL,
    Pointer,
    Record,
    UInt8,
    below,
    cold,
    inline,
    offset_of,
    store,
    store_word,
    table,
    unlikely,
)

# A plan up to this size is on the stack.
SPARE: Final = 4096
INT_MAX: Final = (1 << 31) - 1
MOST_NUMBERED: Final = 4096  # NL_ARGMAX
PERCENT: Final = ord("%")
# A va_list's two offsets, once it has no registers left to read.
_NO_REGISTERS: Final = 48 | 304 << 32

# Length modifiers, as the size of the integer that they name. The last also makes a long double.
CHAR, SHORT, PLAIN, LONG, LONGEST = 1, 2, 4, 8, 16

# What a character may be within a conversion.
INTEGER, FLOATING, STRING, CHARACTER, ADDRESS, COUNT, SET, FLAG, BINARY = range(1, 10)
_MEANINGS: Final = {
    **dict.fromkeys("diouxX", INTEGER),
    **dict.fromkeys("aAeEfFgG", FLOATING),
    **dict.fromkeys("sS", STRING),
    **dict.fromkeys("cC", CHARACTER),
    **dict.fromkeys("-+ #0'I", FLAG),
    **dict.fromkeys("bB", BINARY),
    "p": ADDRESS,
    "n": COUNT,
    "[": SET,
}
_MEANING: Final = table(UInt8, [_MEANINGS.get(chr(code), 0) for code in range(128)])


@inline
def meaning(character: int) -> int:
    return _MEANING[character] if below(character, 128) else 0


class Plan(Record):
    """What glibc is given. It starts as a va_list does."""

    registers: int
    arguments: int
    saved_registers: int
    format: int
    deliveries: int  # for scanf: the latest string that has yet to be copied out
    # While it is being built:
    source: int  # the next character of C's format
    source_end: int
    output: int  # the end of the new format
    slot: int  # the end of the new arguments
    extra: Pointer  # C's next argument
    long_doubles: Pointer  # if those are numbered: null, or a byte for each that says if it is one

    @inline
    def peek(self, alphabet: Alphabet) -> int:
        return alphabet.at(self.source, 0) if self.source < self.source_end else 0

    @inline
    def take(self, alphabet: Alphabet) -> int:
        character = self.peek(alphabet)
        self.source += alphabet.unit
        return character

    @inline
    def accept(self, alphabet: Alphabet, wanted: str) -> bool:
        if self.peek(alphabet) != ord(wanted):
            return False
        self.source += alphabet.unit
        return True

    @inline
    def emit(self, alphabet: Alphabet, character: int) -> None:
        alphabet.put(self.output, 0, character)
        self.output += alphabet.unit

    @inline
    def copy_literal(self, alphabet: Alphabet) -> bool:
        """Up to and over the next "%". False at the end."""
        source, end, output = self.source, self.source_end, self.output
        character = 0
        while source < end and character != PERCENT:
            character = alphabet.at(source, 0)
            alphabet.put(output, 0, character)
            source += alphabet.unit
            output += alphabet.unit
        self.source, self.output = source, output
        return character == PERCENT

    @inline
    def number(self, alphabet: Alphabet, echo: bool) -> int:
        """Decimal digits, or 0 if there are none. A large number is cut to just past INT_MAX."""
        value = 0
        while True:
            character = self.peek(alphabet)
            if not below(character - ord("0"), 10):
                return value
            self.source += alphabet.unit
            if echo:
                self.emit(alphabet, character)
            value = min(value * 10 + character - ord("0"), INT_MAX + 1)

    @inline
    def position(self, alphabet: Alphabet) -> int:
        """The n of "n$", or 0."""
        start = self.source
        number = self.number(alphabet, False)
        if number and self.accept(alphabet, "$"):
            return number
        self.source = start
        return 0

    @inline
    def modifier(self, alphabet: Alphabet) -> int:
        if self.accept(alphabet, "l"):
            return LONGEST if self.accept(alphabet, "l") else LONG
        if meaning(self.peek(alphabet)):
            return PLAIN
        if self.accept(alphabet, "h"):
            return CHAR if self.accept(alphabet, "h") else SHORT
        for letter in "zjtZLq":
            if self.accept(alphabet, letter):
                return LONGEST if letter in "Lq" else LONG
        return PLAIN

    @inline
    def emit_integer_modifier(self, alphabet: Alphabet, size: int) -> None:
        if size != PLAIN:
            self.emit(alphabet, ord("l") if size > PLAIN else ord("h"))
            if size == CHAR:
                self.emit(alphabet, ord("h"))

    @inline
    def argument(self, position: int, size: int) -> Pointer:
        """Where C's argument is."""
        if unlikely(position != 0):
            return _numbered_argument(self, position, size)
        place = self.extra
        if size > 8:
            place += -place.address & 15
        self.extra = place + size
        return place

    @inline
    def push(self, word: int) -> None:
        store_word(self.slot, word)
        self.slot += 8

    @inline
    def push_pointer(self, pointer: Pointer) -> None:
        """Its capability goes along, which keeps the object from being reused."""
        store(Pointer, self.slot, pointer)
        self.slot += 8


@inline
def arguments_of(va_list: Pointer) -> Pointer:
    return va_list.load(Pointer, offset_of(Plan, "arguments"))


@inline
def begin(format_: Pointer, extra: Pointer, alphabet: Alphabet, spare: int) -> Plan:
    """An empty plan, in SPARE bytes at `spare` if the worst case fits."""
    length = alphabet.length(format_)
    # "%s" grows the most: to "%.*s", and two arguments.
    arguments_size = 8 * length + 16
    size = Plan.SIZE + 16 + arguments_size + (2 * length + 1) * alphabet.unit
    plan = Plan(new_object(size).address if size > SPARE else spare)
    plan.registers = _NO_REGISTERS
    plan.arguments = plan.slot = (plan + Plan.SIZE + 15) & -16
    plan.format = plan.output = plan.arguments + arguments_size
    plan.source = format_.address
    plan.source_end = format_.address + length * alphabet.unit
    plan.extra = extra
    plan.long_doubles = NULL
    plan.deliveries = 0
    return plan


@cold
def _numbered_argument(plan: Plan, position: int, size: int) -> Pointer:
    if position > MOST_NUMBERED:
        stop("bad-argument", "an argument's number in a format is too large")
    place = plan.extra + 8 * (position - 1)
    if plan.long_doubles:
        place = plan.extra
        for earlier in range(1, position):
            place += (-place.address & 15) + 16 if plan.long_doubles.load(UInt8, earlier) else 8
    return place + (-place.address & 15) if size > 8 else place
