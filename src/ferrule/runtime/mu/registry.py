"""Every stack's memory, and its part in collections.

Parked stacks are ambiguous roots, which a moving collection must know before it starts. So it takes
all of them, and a stack that refers to itself would live for ever. Whenever their number has
doubled, a collection that moves nothing scans only those that it reaches. The same kind
of collection finds the code that nothing reaches.
"""

from __future__ import annotations

from typing import Final

from ferrule import abi
from ferrule.runtime import images
from ferrule.runtime.gc import heap, marking, policy, pool, roots, state, trace
from ferrule.runtime.lifecycle import STACK_RESERVE
from ferrule.runtime.mu import unloading
from ferrule.runtime.mu.state import DEAD, TAKEN, Stack
from ferrule.runtime.system import (
    Array,
    Record,
    address_of,
    cold,
    compare_and_swap,
    embedded,
    export,
    foreign,
    inline,
    native,
    offset_of,
    static,
    unlikely,
)
from ferrule.runtime.threads import Lock
from ferrule.runtime.world import LOCALS_COUNT

STACK_SIZE: Final = 1 << 20  # of address space, the reserve included
_HEADROOM: Final = 64  # a cold call reads six arguments, however few it was passed
_FEWEST_BETWEEN_COLLECTIONS: Final = 1024
_MOST_SPARES: Final = 64
_MINORS_TO_AGE: Final = 2

_free = foreign("free", None, int)


class _Registry(Record):
    lock: Lock = embedded()  # never held at a safepoint, so a collection need not take it
    first: Stack
    recent: Stack  # those with `minors_left`
    count: int  # of those with memory
    survivors: int  # the count after the latest collection of stacks
    spare_count: int
    spares: Array[int] = embedded(_MOST_SPARES)


_registry = static(_Registry)
# The ref that a trap handler is passed. It is a root once there is any stack.
handler_data = static(Array[int])


@inline
def _take_part() -> None:
    trace.hooks.roots = address_of(_scan_parked)
    trace.hooks.more_roots = address_of(_scan_reached)
    trace.hooks.finished = address_of(_forget_garbage)


@native
def new_record() -> Stack:
    """A stack that is taken and has no memory yet, or 0."""
    stack = Stack(pool.allocate(Stack.SIZE, 16, 0))
    if stack:
        stack.state = TAKEN
        _take_part()
        _registry.lock.acquire()
        stack.next, _registry.first = _registry.first, stack
        _registry.lock.release()
    return stack


@native
def give_memory(stack: Stack) -> bool:
    if _registry.count >= 2 * _registry.survivors + _FEWEST_BETWEEN_COLLECTIONS:
        collect_stacks()
    _registry.lock.acquire()
    _registry.count += 1
    if _registry.spare_count:
        _registry.spare_count -= 1
        stack.base = _registry.spares[_registry.spare_count]
    _registry.lock.release()
    stack.base = stack.base or heap.allocate_stack(STACK_SIZE)
    stack.limit = stack.base + STACK_RESERVE
    stack.top = stack.base + STACK_SIZE - _HEADROOM
    return stack.base != 0


@cold
def collect_stacks() -> None:
    state.lock.acquire()
    trace.collect(trace.IN_PLACE)
    _registry.survivors = _registry.count
    state.lock.release()


@export(abi.RUNTIME_PREFIX + "collect_code")
def collect_code(rows: int, count: int) -> int:
    """Fill in some `unloading.Row`s, and drop the unreached images. Gives the bytes that live."""
    _take_part()
    state.lock.acquire()
    unloading.search.rows, unloading.search.count = rows, count
    trace.collect(trace.IN_PLACE)
    unloading.search.rows = 0
    _registry.survivors = _registry.count
    live = policy.policy.live
    state.lock.release()
    return live


@native
def destroy(stack: Stack) -> None:
    """End a stack that is taken, and that no thread is on."""
    for index in range(stack.locals_mark & LOCALS_COUNT):
        pool.end_local(stack.locals.words[index])
    stack.state = DEAD
    _registry.lock.acquire()
    base = _strip(stack)
    _registry.lock.release()
    if base:
        heap.release_stack(base, STACK_SIZE)


@native
def _strip(stack: Stack) -> int:
    """Take all that a stack has. Gives its memory, unless that is kept as a spare."""
    for table in stack.locals, stack.jumps:
        if table.words:
            _free(table.words)
            table.words, table.capacity = Array[int](0), 0
    base = stack.base
    stack.base = stack.rsp = stack.locals_mark = 0
    if base:
        _registry.count -= 1
        if _registry.spare_count < _MOST_SPARES:
            _registry.spares[_registry.spare_count] = base
            _registry.spare_count += 1
            return 0
    return base


@inline
def park(stack: Stack, rsp: int) -> None:
    """Have the collector scan a stack from `rsp`. What it holds may be young."""
    stack.rsp = rsp
    if unlikely(not stack.minors_left):
        _list_as_recent(stack)
    stack.minors_left = _MINORS_TO_AGE


@cold
def _list_as_recent(stack: Stack) -> None:
    head = _registry + offset_of(_Registry, "recent")
    stack.next_recent = _registry.recent
    while (seen := compare_and_swap(head, stack.next_recent, stack)) != stack.next_recent:
        stack.next_recent = Stack(seen)


@native
def _scan(stack: Stack) -> None:
    if stack.rsp:
        roots.scan_range(stack.rsp, stack.top)
        locals_ = stack.locals.words
        roots.scan_words(locals_, locals_ + 8 * (stack.locals_mark & LOCALS_COUNT))
        roots.scan_words(stack.jumps.words, stack.jumps.words + 8 * stack.jumps.capacity)
        if unloading.search.rows:
            unloading.read_range(stack.rsp, stack.top)
            unloading.read_words(stack.jumps.words, stack.jumps.words + 8 * stack.jumps.capacity)


@native
def _scan_parked(kind: int) -> None:
    roots.scan_words(handler_data, handler_data + 8)
    if kind == trace.MINOR:
        stack = _registry.recent
        while stack:
            _scan(stack)
            stack.minors_left -= 1
            stack = stack.next_recent
        _prune_recent()
        return
    if unloading.search.rows:
        unloading.begin()
    stack = _registry.first
    while stack:
        stack.is_scanned = False
        if kind != trace.IN_PLACE:
            _scan(stack)
        stack = stack.next


@native
def _prune_recent() -> None:
    stack, _registry.recent = _registry.recent, Stack(0)
    while stack:
        following = stack.next_recent
        if stack.minors_left:
            stack.next_recent, _registry.recent = _registry.recent, stack
        stack = following


@native
def _scan_reached() -> bool:
    """Each round turns the list around, so a chain of stacks takes few whichever way it runs."""
    found = False
    stack, _registry.first = _registry.first, Stack(0)
    while stack:
        if stack.rsp and not stack.is_scanned and not marking.is_garbage(stack):
            found = stack.is_scanned = True
            _scan(stack)
            trace.drain()
        following = stack.next
        stack.next, _registry.first = _registry.first, stack
        stack = following
    return found or (unloading.search.rows != 0 and unloading.reach_more())


@native
def _forget_garbage() -> None:
    stack, _registry.first = _registry.first, Stack(0)
    while stack:
        following = stack.next
        if marking.is_garbage(stack):
            stack.minors_left = 0
            if base := _strip(stack):
                heap.release_stack_locked(base)
        else:
            stack.next, _registry.first = _registry.first, stack
        stack = following
    _prune_recent()
    if unloading.search.rows:
        images.forget_doubted()
