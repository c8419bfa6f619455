"""What Python and the gateway agree on. Every field is one word.

A stored library carries its own gateway, so this is part of that format: it may grow only in ways
that an older gateway ignores.
"""

from __future__ import annotations

from typing import Final, NamedTuple

# Words of an instance's state that Python reads.
OWNER: Final = 0  # the pthread_t whose call is in progress
WAITERS: Final = 1
CALLS: Final = 2  # how many outermost calls have begun
ATTENTION: Final = 3  # a byte for each reason to call Python's `before` and `after`
STATE_WORDS: Final = 4
HANDED_OVER: Final = 1  # as OWNER: nobody, but it is the turn of a thread that has waited

# Bytes of ATTENTION.
UNWATCHED: Final = 0
LENT: Final = 1
REPLACED: Final = 2
TORN: Final = 3

PERMISSIONS: Final = {"files": 1, "processes": 2, "network": 4, "signals": 8}

# How a call ended. All but the last are as in `runtime.faults`.
RETURNED: Final = 0
FAULTED: Final = 1
ABORTED: Final = 2
EXITED: Final = 3
RAISED: Final = 4

# A frame's words are the integer registers, the floating ones, then the overflow area.
ARGUMENT_REGISTERS: Final = 8
RESULT_REGISTERS: Final = 4
FIRST_FLOAT: Final = 8
FIRST_OVERFLOW: Final = 16
MOST_CALLBACK_WORDS: Final = 256

# Kinds of value.
SIGNED: Final = 0
UNSIGNED: Final = 1
BOOLEAN: Final = 2
DOUBLE: Final = 3
FLOAT: Final = 4
POINTER: Final = 5  # an address and a capability
REFERENCE: Final = 6  # one word of Mu's

# Flags of a value.
FULL_RANGE: Final = 1  # an integer may be as large as 2**64 - 1
CONSTANT: Final = 2  # a buffer is read-only to C
TAKES_STR: Final = 4
ENDS_BYTES: Final = 8  # `bytes` gets a NUL after it, as `str` always does
CONFINED: Final = 16  # the function's summary says that it neither keeps nor returns the pointer

FIRST_FORMAT: Final = ord("?")  # of the letters with which a buffer describes its items

# Why an argument was not taken as it is.
WRONG_TYPE: Final = 1
OUT_OF_RANGE: Final = 2
WRONG_ITEMS: Final = 3
SHARED: Final = 4  # a buffer that may be the instance's own memory, or lent to it


class Header(NamedTuple):
    """Begins an entry. A `Value` follows for each parameter, and then for each result."""

    code: int
    parameter_count: int
    result_count: int
    word_count: int  # of the frame
    buffer_count: int  # the parameters that may be buffers
    heeds: int  # a mask for ATTENTION
    keeps_gil: int
    shape: int  # the address of its text


class Value(NamedTuple):
    """How one argument or result is converted. Python objects are given by their addresses."""

    kind: int
    home: int = 0  # its word of the frame
    lower_home: int = 0  # that of a pointer's capability
    flags: int = 0
    # Of an integer.
    low: int = 0
    high: int = 0
    spare_bits: int = 0
    # Of a pointer or a reference. An instance of `handle` has a `Key`, as bytes, in `_key`.
    handle: int = 0
    identity: int = 0  # of the type pointed to, or 0 for any
    maker: int = 0  # makes a handle of an address and a capability
    formats: int = 0  # a bit for each letter from FIRST_FORMAT on that a buffer's items may have
    item_size: int = 0  # or 0 for any


class Key(NamedTuple):
    address: int
    lower: int
    state: int  # the address of its instance's state
    identity: int  # 0 fits any parameter
