"""The rows of the opcode table that the text writes as `COMMINST @uvm.…`. All are regular."""

from typing import Final, NamedTuple

from ferrule.ir import ops, types
from ferrule.ir.opcode import ANYTHING, ENDS, FAULTS, FRESH, READS, WRITES, Op
from ferrule.ir.types import I8, I32, I64, REF, STACKREF, Type

PREFIX: Final = "@uvm."


class Handover(NamedTuple):
    """What a stack is resumed with: values of the `passed` types or, if `throws`, one exception."""

    passed: tuple[Type, ...]
    throws: bool = False


def _row(name: str, shape: str, effects: int = ANYTHING, can_exit: bool = False) -> Op:
    return Op(PREFIX + name, shape, effects, can_exit=can_exit)


NEW_STACK: Final = _row("new_stack", "S:signature | funcref(S) -> stackref", can_exit=True)
KILL_STACK: Final = _row("kill_stack", "stackref ->")
THREAD_EXIT: Final = _row("thread_exit", "->", ANYTHING | ENDS)
CURRENT_STACK: Final = _row("current_stack", "-> stackref", FRESH | READS)
SET_THREADLOCAL: Final = _row("set_threadlocal", "ref ->", WRITES)
GET_THREADLOCAL: Final = _row("get_threadlocal", "-> ref", FRESH | READS)

# Taking out a kind that the value does not hold is a bad-cast fault.
TR64_IS_FP: Final = _row("tr64.is_fp", "tagref64 -> i1", 0)
TR64_IS_INT: Final = _row("tr64.is_int", "tagref64 -> i1", 0)
TR64_IS_REF: Final = _row("tr64.is_ref", "tagref64 -> i1", 0)
TR64_FROM_FP: Final = _row("tr64.from_fp", "double -> tagref64", 0)
TR64_FROM_INT: Final = _row("tr64.from_int", "i52 -> tagref64", 0)
TR64_FROM_REF: Final = _row("tr64.from_ref", "ref i6 -> tagref64", 0)
TR64_TO_FP: Final = _row("tr64.to_fp", "tagref64 -> double", FAULTS)
TR64_TO_INT: Final = _row("tr64.to_int", "tagref64 -> i52", FAULTS)
TR64_TO_REF: Final = _row("tr64.to_ref", "tagref64 -> ref", FAULTS)
TR64_TO_TAG: Final = _row("tr64.to_tag", "tagref64 -> i6", FAULTS)

FUTEX_WAIT: Final = _row("futex.wait", "T:word | iref(T) T -> i32")
FUTEX_WAIT_TIMEOUT: Final = _row("futex.wait_timeout", "T:word | iref(T) T i64 -> i32")
FUTEX_WAKE: Final = _row("futex.wake", "T:word | iref(T) i32 -> i32")
FUTEX_CMP_REQUEUE: Final = _row("futex.cmp_requeue", "T:word | iref(T) iref(T) T i32 -> i32")

KILL_DEPENDENCY: Final = _row("kill_dependency", "T:value | T -> T", 0)

PIN: Final = _row("native.pin", "T:pinnable | T -> pinned(T)")
UNPIN: Final = _row("native.unpin", "T:pinnable | T ->")
GET_ADDR: Final = _row("native.get_addr", "T:pinnable | T -> pinned(T)")
EXPOSE: Final = _row("native.expose", "S:native_signature | funcref(S) i64 -> ufuncptr(S)")
UNEXPOSE: Final = _row("native.unexpose", "T:ufuncptr | T ->")
GET_COOKIE: Final = _row("native.get_cookie", "-> i64", FRESH | READS)

# Ferrule's own: the collector's controls.
GC_COLLECT: Final = _row("gc.collect", "->")
GC_IDENTITY_HASH: Final = _row("gc.identity_hash", "ref -> i64")  # stable when the object moves
GC_FINALISE: Final = _row("gc.finalise", "ref ->")  # queue the object once it is unreachable
GC_NEXT_FINALISED: Final = _row("gc.next_finalised", "-> ref")  # NULL if the queue is empty

ID_OF: Final = _row("meta.id_of", "bytes -> i32")
NAME_OF: Final = _row("meta.name_of", "i32 -> bytes")
LOAD_BUNDLE: Final = _row("meta.load_bundle", "bytes ->")
LOAD_HAIL: Final = _row("meta.load_hail", "bytes ->")
NEW_CURSOR: Final = _row("meta.new_cursor", "stackref -> cursor")
NEXT_FRAME: Final = _row("meta.next_frame", "cursor ->")
COPY_CURSOR: Final = _row("meta.copy_cursor", "cursor -> cursor")
CLOSE_CURSOR: Final = _row("meta.close_cursor", "cursor ->")
CUR_FUNC: Final = _row("meta.cur_func", "cursor -> i32")
CUR_FUNC_VER: Final = _row("meta.cur_func_ver", "cursor -> i32")
CUR_INST: Final = _row("meta.cur_inst", "cursor -> i32")
DUMP_KEEPALIVES: Final = _row("meta.dump_keepalives", "cursor -> refs")
POP_FRAMES_TO: Final = _row("meta.pop_frames_to", "cursor ->")
PUSH_FRAME: Final = _row("meta.push_frame", "S:signature | stackref funcref(S) ->")
ENABLE_WATCHPOINT: Final = _row("meta.enable_watchpoint", "i32 ->")
DISABLE_WATCHPOINT: Final = _row("meta.disable_watchpoint", "i32 ->")
SET_TRAP_HANDLER: Final = _row("meta.set_trap_handler", "handler ref ->")

# The instructions through which an exception can arrive. Other side exits carry none.
THROWING: Final = frozenset(
    (ops.CALL, ops.CCALL, ops.TRAP, ops.WATCHPOINT, ops.SWAPSTACK, ops.NEWTHREAD, NEW_STACK)
)

_BYTES = types.make("hybrid", (I64, I8))
_REFS = types.make("hybrid", (I64, REF))
# The types that every bundle can name.
PREDEFINED: Final[dict[str, Type]] = {
    "uvm.meta.bytes": _BYTES,
    "uvm.meta.bytes.r": types.ref(_BYTES),
    "uvm.meta.refs": _REFS,
    "uvm.meta.refs.r": types.ref(_REFS),
    "uvm.meta.trap_handler.sig": types.signature((STACKREF, I32, REF), ()),
}
