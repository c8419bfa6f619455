"""How Mu's objects and threads lie in memory: what generated code and the runtime agree on."""

from typing import Final, NamedTuple

from ferrule import abi

# A ref is the address of its object's payload, which is a whole number of words and at least one.
# The word before it holds the address of the type's descriptor, with the collector's state in the
# low four bits. A hybrid has one more word before that.
HEADER: Final = -8
DESCRIPTOR_MASK: Final = -16
LENGTH: Final = -16  # length << LENGTH_SHIFT | LENGTH_TAG
LENGTH_SHIFT: Final = 3
LENGTH_TAG: Final = 1

# An object that may be pinned is a C object, so those two words are its uppers. What they would
# have held is in a trailer, at the first multiple of 16 above the upper. The same sum on a
# descriptor's address leads to its SELF, so one sequence finds the descriptor of either kind.
TRAILER_DESCRIPTOR: Final = 0
TRAILER_LENGTH: Final = 8
TRAILER_PINS: Final = 16
TRAILER_SIZE: Final = 24

# A descriptor's words, as offsets. The collector reads the first eight.
SIZE: Final = 0  # of the payload; of a hybrid, exactly where its variable part starts
ELEMENT_SIZE: Final = 8  # 0 unless it is a hybrid
SELF: Final = 16
FLAGS: Final = 24
BITMAP: Final = 32  # of a SIMPLE type: bit n says that word n is a ref
FIXED_RUNS: Final = 40  # how many runs the fixed part has
ELEMENT_RUNS: Final = 48  # and how many each element has, from its own start
RUNS: Final = 56  # their address, those of the fixed part first
STRIDE: Final = 64  # the type's own size, as an element or a field
COUNT: Final = 72  # an array's or a vector's length
MEMBER_COUNT: Final = 80
MEMBERS: Final = 88  # the address of an (offset, descriptor) pair for each
# The types that the object also counts as, from its first scalar out to itself. An object is a T
# if entry depth(T) is T's descriptor. Shorter lists are padded with zeros to SHORT_DISPLAY.
DISPLAY_LENGTH: Final = 96
DISPLAY: Final = 104
SHORT_DISPLAY: Final = 8

# FLAGS
LEAF: Final = 1  # no runs
SIMPLE: Final = 2  # not a hybrid, and BITMAP lists all its slots, which are STRONG
HAS_POINTERS: Final = 4  # some run is of POINTER
HAS_WEAK: Final = 8

# A run is four words: the kind of its slots, the first one's offset, their count, and the stride.
RUN_SIZE: Final = 32
STRONG: Final = 0
WEAK: Final = 1
TAGGED: Final = 2
POINTER: Final = 3  # a uptr, whose capability is in shadow memory

# No object is this large. Larger sizes and counts are written as this.
TOO_LARGE: Final = 1 << 48

# A tagref64 holds a double with its bits rotated left by one, so that zero is +0.0 and the NaNs
# are one range at the top. That range holds the only NaN that is kept, the refs and the integers.
TAGREF_NAN: Final = 0xFFE0_0000_0000_0002
TAGREF_REF: Final = 0xFFE8_0000_0000_0000
TAGREF_INT: Final = 0xFFF0_0000_0000_0000
# It holds a ref when its bits from TAGREF_KIND_SHIFT up are those of TAGREF_REF. Half of the tag
# lies on each side of the address, which may be 0.
TAGREF_KIND_SHIFT: Final = 51
TAGREF_HIGH_TAG: Final = 46
TAGREF_ADDRESS: Final = (1 << TAGREF_HIGH_TAG) - 8

# Offsets from the thread register of the cursors for bump allocation. Each has its limit next.
SCANNED_CURSOR: Final = 256
LEAF_CURSOR: Final = 272
LARGEST_INLINE: Final = 8192

# Storing a ref at `p` sets the byte at p >> CARD_SHIFT.
CARD_SHIFT: Final = 9

# The payload of a global cell is this far into the symbol `cell_name`, behind an object's header.
CELL_PAYLOAD: Final = 16

# A funcref is the address of a record with these words.
FUNCTION_CODE: Final = 0
FUNCTION_SIGNATURE: Final = 8

# Offsets from the thread register.
THREAD_LOCAL: Final = 896
THREAD_COOKIE: Final = 904
THREAD_EXPOSED: Final = 912
# A stack is resumed as if its call had returned. Whoever resumes it leaves the values in the
# overflow area, except for those that belong in the result registers, which wait here.
MAILBOX_INTEGERS: Final = 4
MAILBOX_FLOATS: Final = 8
MAILBOX: Final = abi.THREAD_SIZE - 8 * (MAILBOX_INTEGERS + MAILBOX_FLOATS)


class Shuffle(NamedTuple):
    """How values that are laid out as results become a new frame's arguments."""

    size: int  # of those in the overflow area
    positions: int  # 16 bits for each that goes to a register: the offset at which it ends


# The name of the local in which a frame holds the keep-alives of its current call, a word each.
KEPT_LOCAL: Final = abi.RUNTIME_PREFIX + "kept"

# A byte for each watchpoint says whether it is enabled.
WATCHPOINTS: Final = abi.RUNTIME_PREFIX + "watchpoints"
MOST_WATCHPOINTS: Final = 1 << 20

# A function that is exposed at run time is a C object that allows no access, with this for its
# write upper. A call through it goes to its THUNK, which finds the object at THREAD_EXPOSED.
EXPOSED_TAG: Final = 30
EXPOSED_THUNK: Final = 0
EXPOSED_FUNCTION: Final = 8
EXPOSED_COOKIE: Final = 16
EXPOSED_SIZE: Final = 24
