"""The functions of the runtime that lowered code calls. A ref is passed as a CAP."""

from typing import Final

from ferrule.ir import entries
from ferrule.ir.entries import entry
from ferrule.ir.module import Function, Summary
from ferrule.ir.types import CAP, I64

# descriptor, length. Each gives a zeroed object, or NULL when there is no memory.
NEW_OBJECT: Final = entry("new_object", [I64, I64], [I64])
NEW_PINNABLE: Final = entry("new_pinnable", [I64, I64], [I64])
ADD_ROOT: Final = entry("add_root", [I64], [])  # the payload of a global cell
COLLECT: Final = entry("collect", [], [], Summary())
IDENTITY_HASH: Final = entry("identity_hash", [I64], [I64], Summary())
FINALISE: Final = entry("finalise", [I64], [I64], Summary())  # gives 0 if there is no memory
NEXT_FINALISED: Final = entry("next_finalised", [], [I64], Summary())
# object, address, descriptor. Gives the start, index and count of the array that the location of
# that type is an element of, or a count of 0 if there is no such location.
LOCATE: Final = entry("locate", [I64, I64, I64], [I64, I64, I64])
# object, descriptor. Faults unless the object starts with that type, though its display lacks it.
REQUIRE_PREFIX: Final = entry("require_prefix", [I64, I64], [])
COPY_BYTES: Final = entry("copy_bytes", [I64, I64, I64], [])  # destination, source, size
# The same, and the FLAGS of the elements, which hold references or pointers.
COPY_SLOTS: Final = entry("copy_slots", [I64, I64, I64, I64], [])
THROW: Final = entry("throw", [CAP], [], Summary(frees=False, returns=False))

# What a stack expects, or is passed, is named by the descriptor of a signature with those
# parameters. In place of what is passed, THROWS says that it is the thread's exception; in place of
# what is expected, NOTHING says that the stack is not to be resumed.
THROWS: Final = 0
NOTHING: Final = 0
_ANYTHING: Final = Summary()
# code, what it expects, and a `layout.Shuffle`
NEW_STACK: Final = entry("new_stack", [I64] * 4, [I64], _ANYTHING)
# stack, the same four, and what the code returns
PUSH_FRAME: Final = entry("push_frame", [I64] * 6, [], _ANYTHING)
KILL_STACK: Final = entry("kill_stack", [I64], [], _ANYTHING)
CURRENT_STACK: Final = entry("current_stack", [], [I64])
# stack, what it is passed, what this stack expects. Its results are those expected.
SWAP_STACK: Final = entry("swap_stack", [I64, I64, I64], [], _ANYTHING)
# stack, what it is passed, how many words of that are in the overflow area, the thread-local ref
NEW_THREAD: Final = entry("start_thread", [I64, I64, I64, I64], [I64], _ANYTHING)
THREAD_EXIT: Final = entry("thread_exit", [], [], Summary(returns=False))

# location, its size, the value expected there, and nanoseconds or -1
FUTEX_WAIT: Final = entry("futex_sleep", [I64, I64, I64, I64], [I64], _ANYTHING)
# location, its size or 0 to compare nothing, the value expected there, how many waiters to wake,
# and the location to move the rest to or 0
FUTEX_WAKE: Final = entry("futex_rouse", [I64, I64, I64, I64, I64], [I64], _ANYTHING)

# A watchpoint's number. Gives a new stack for the handler, and what that is to be passed.
PREPARE_TRAP: Final = entry("prepare_trap", [I64], [I64, I64], _ANYTHING)
SET_TRAP_HANDLER: Final = entry("set_trap_handler", [I64, I64], [], _ANYTHING)  # code, user's ref

EXPOSE: Final = entry("expose_function", [I64, I64, I64], [I64])  # thunk, funcref, cookie
UNEXPOSE: Final = entry("unexpose_function", [I64, I64], [], _ANYTHING)  # lower, address

# Around each atomic access of more than a word.
LOCK_WIDE: Final = entry("lock_wide", [], [])
UNLOCK_WIDE: Final = entry("unlock_wide", [], [])


def _on_managed_memory(function: Function) -> Function:
    """The location was checked as an iref. As with a trusted READ, there is no CHECK to show."""
    trusted = Function(function.name, function.signature)
    trusted.summary = Summary(frees=False)
    return trusted


LOAD_POINTER: Final = _on_managed_memory(entries.LOAD_POINTER)
EXCHANGE_POINTER: Final = _on_managed_memory(entries.EXCHANGE_POINTER)
SWAP_POINTER_IF: Final = _on_managed_memory(entries.SWAP_POINTER_IF)
