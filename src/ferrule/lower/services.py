"""The functions of the runtime that managed code calls. A ref is passed as a CAP."""

from typing import Final

from ferrule.ir.entries import entry
from ferrule.ir.module import Summary
from ferrule.ir.types import CAP, I64

# descriptor, length. Each gives a zeroed object, or NULL when there is no memory.
NEW_OBJECT: Final = entry("new_object", [I64, I64], [I64])
NEW_PINNABLE: Final = entry("new_pinnable", [I64, I64], [I64])
ADD_ROOT: Final = entry("add_root", [I64], [])  # the payload of a global cell
# object, address, descriptor. Gives the start, index and count of the array that the location of
# that type is an element of, or a count of 0 if there is no such location.
LOCATE: Final = entry("locate", [I64, I64, I64], [I64, I64, I64])
COPY_BYTES: Final = entry("copy_bytes", [I64, I64, I64], [])  # destination, source, size
# The same, and the FLAGS of the elements, which hold references or pointers.
COPY_SLOTS: Final = entry("copy_slots", [I64, I64, I64, I64], [])
THROW: Final = entry("throw", [CAP], [], Summary(returns=False))
