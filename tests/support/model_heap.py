"""A Python graph that mirrors a simulated heap, and the comparison of the two."""

from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from unittest.mock import patch

from support.simulated_arena import STACK_WORDS

from ferrule import abi
from ferrule.ir import types
from ferrule.ir.types import I64, PTR, REF, TAGREF64
from ferrule.lower import layout
from ferrule.runtime.gc import arena, exposure, finalise, heap, malloc, spans, state, trace
from ferrule.runtime.gc.amc import allocate, boards, condemn, fix, forwarding, objects, scan
from ferrule.runtime.gc.amc.objects import Descriptor
from ferrule.runtime.gc.amc.segments import amc
from ferrule.runtime.system import (
    Pointer,
    address_of,
    load_shadow,
    load_word,
    store_shadow,
    store_word,
)

WEAK = types.make("weakref", (types.VOID,))
CELLS = 4
MODES = ("Mobile", "Board", "Stuck")
TAG_BITS = layout.TAGREF_REF | 5 | 1 << 47

# Every object's first word is its number.
PAIR = types.struct([I64, REF, REF])
BOX = types.struct([I64])
MIXED = types.struct([I64, WEAK, TAGREF64, PTR, REF])
WIDE = types.struct([I64, types.array(types.struct([REF, types.array(I64, 40)]), 3)])
BYTES = types.make("hybrid", (I64, types.I8))
REFS = types.make("hybrid", (I64, REF))
RECORDS = types.make("hybrid", (I64, REF, types.struct([REF, REF, WEAK, types.array(I64, 500)])))


def slots_of(type_, length=0, base=0):
    """Each slot's offset and kind, from the type alone."""
    if type_.kind in ("ref", "weakref", "tagref64", "uptr"):
        return {base: type_.kind}
    parts = list(zip(type_.offsets, type_.members, strict=False))
    if type_.kind in ("array", "hybrid") and type_.members[-1].kind != "int":
        start, element = parts.pop() if parts else (0, type_.members[0])
        parts += [(start + n * element.size, element) for n in range(type_.count or length)]
    return {o: k for at, part in parts for o, k in slots_of(part, 0, base + at).items()}


@dataclass(eq=False)
class Node:
    number: int
    size: int
    kinds: dict  # of its slots
    address: int
    is_c: bool = False
    is_dead: bool = False
    hash: int | None = None
    edges: dict = field(default_factory=dict)

    @property
    def filler(self):
        """The offset of a byte near its end that is in no slot, if there is one."""
        return self.size - 1 if self.size > 8 and self.size - 1 & -8 not in self.kinds else None

    def __repr__(self):
        return f"node {self.number}"


class Model:
    def __init__(self, machine, reached=None):
        self.machine = machine
        self.reached = Counter() if reached is None else reached
        type_ = types.array(REF, CELLS)
        self.cells = Node(0, type_.size, slots_of(type_), machine.cell(type_))
        self.stack = {}
        self.exposed = set()
        self.watched = set()
        self.queued = []
        self.nodes = {}
        self.known = []  # what the program could get at, weakly or not

    # What a program does.

    def _made(self, size, kinds, address, is_c=False):
        assert self.machine.read(address, size) == bytes(size)
        assert not any(load_shadow(address + at) for at in kinds if kinds[at] == "uptr")
        node = Node(len(self.nodes) + 1, size, kinds, address, is_c)
        self.nodes[node.number] = node
        store_word(address, node.number)
        if node.filler:
            self.machine.store(address + node.filler, 1, node.number % 256)
        return node

    def new(self, type_, length=0):
        length *= type_.kind == "hybrid"
        ref = allocate.new_object(Descriptor(self.machine.descriptor(type_)), length)
        size = type_.size + length * type_.members[-1].size
        return self._made(size, slots_of(type_, length), ref)

    def malloc(self, size):
        kinds = dict.fromkeys({8, 16, (size & -8) - 8}, "uptr")
        return self._made(size, kinds, malloc.allocate_freeable(size, 16, 0).lower, is_c=True)

    def free(self, node):
        with patch.object(malloc, "_caller", lambda: 0):
            malloc.free(Pointer(node.address, node.address))
        node.is_dead = True
        node.edges.clear()
        self.exposed.discard(node)

    def expose(self, node):
        exposure.expose(node.address)
        self.exposed.add(node)

    def link(self, source, offset, target):
        slot, kind = source.address + offset, source.kinds[offset]
        address = target.address if target else 0
        store_word(slot, address | TAG_BITS if kind == "tagref64" else address)
        if kind == "uptr":
            store_shadow(slot, address)
        else:
            self.machine.store(slot >> layout.CARD_SHIFT, 1, 1)
        source.edges[offset] = target

    def hold(self, index, node, how="base"):
        """Put on the stack a word that only a conservative scan would take for `node`."""
        slot = self.machine.stack + 8 * index
        store_shadow(slot, 0)
        store_word(slot, 0)
        self.stack.pop(index, None)
        if node:
            distance = {"inside": node.size // 2, "end": node.size, "header": -8}.get(how, 0)
            word = node.address + distance | (TAG_BITS if how == "tagged" else 0)
            (store_shadow if how == "shadow" and node.is_c else store_word)(slot, word)
            self.stack[index] = node

    def hash(self, node):
        node.hash = heap.identity_hash(node.address) if node.hash is None else node.hash

    def watch(self, node):
        if node not in self.watched and node not in self.queued:
            assert finalise.finalise(node.address)
            self.watched.add(node)

    def take_finalised(self):
        assert finalise.next_finalised() == (self.queued.pop().address if self.queued else 0)

    # Collection.

    @contextmanager
    def _observed(self, fail_from, has_boards):
        """Count what the collector goes through, and refuse it memory from some request on."""
        self.requests = 0

        def failing(function):
            def request(*args):
                self.requests += 1
                return function(*args) if self.requests <= fail_from else 0

            return request

        def change_mode(segment, mode, real=fix.change_mode):
            if not segment.large:
                self.reached[f"Mobile -> {MODES[mode]}"] += 1
            real(segment, mode)

        def reclaim_segment(segment, real=condemn.reclaim_segment):
            mode, is_large = MODES[segment.mode], segment.large
            real(segment)
            if not is_large:
                self.reached[
                    f"{mode} -> {'Mobile' if segment.kind == arena.MOVING else 'free'}"
                ] += 1

        def rescan_board(segment, real=scan.rescan_board):
            header = real(segment)
            self.reached["rescan"] += bool(header and amc.in_emergency)
            return header

        with ExitStack() as stack:
            for module, name, replacement in [
                (forwarding, "reserve", failing(forwarding.reserve)),
                (
                    boards,
                    "new_board",
                    boards.new_board if has_boards else failing(boards.new_board),
                ),
                (fix, "change_mode", change_mode),
                (condemn, "reclaim_segment", reclaim_segment),
                (scan, "rescan_board", rescan_board),
            ]:
                stack.enter_context(patch.object(module, name, replacement))
            yield

    def collect(self, kind, fail_from=1 << 30, has_boards=False):
        strong = self._reachable()
        state.lock.acquire()
        with self._observed(fail_from, has_boards):
            trace.collect(kind)
        state.lock.release()
        self.compare()
        self.reached["quick"] += state.statistics.quick_collections
        if kind not in (trace.MINOR, trace.QUICK) and (has_boards or not amc.in_emergency):
            self._check_that_garbage_is_gone(strong)

    def _reachable(self, roots=()):
        pending = [self.cells, *self.stack.values(), *self.exposed, *self.queued, *roots]
        found = set(pending)
        while pending:
            node = pending.pop()
            for offset, target in node.edges.items():
                if target and target not in found and node.kinds[offset] != "weakref":
                    found.add(target)
                    pending.append(target)
        return found

    def compare(self):
        """Walk the heap and the graph together from the roots, and learn the new addresses."""
        queue = finalise.finalisation.queue
        refs = [queue.items[index] for index in range(queue.count)]
        strong = self._reachable()
        for ref in refs[len(self.queued) :]:
            node = self.nodes[load_word(ref)]
            assert node in self.watched and node not in strong
            self.watched.remove(node)
            self.queued.append(node)
        strong = self._reachable()
        pending = [(n, n.address) for n in (self.cells, *self.stack.values(), *self.exposed)]
        pending += zip(self.queued, refs, strict=True)
        places = {}
        while pending:
            node, address = pending.pop()
            if node in places:
                assert places[node] == address, f"{node} is in two places"
                continue
            places[node] = address
            self._compare_contents(node, address)
            node.address = address
            for offset, target in list(node.edges.items()):
                word = load_word(address + offset) % (1 << 64)
                if node.kinds[offset] == "tagref64":
                    assert word & ~layout.TAGREF_ADDRESS == TAG_BITS
                    word &= layout.TAGREF_ADDRESS
                elif node.kinds[offset] == "uptr":
                    assert load_shadow(address + offset) == word
                elif node.kinds[offset] == "weakref" and not word and target not in strong:
                    node.edges[offset] = target = None
                assert bool(word) == bool(target), f"{node} lost {target}"
                if target:
                    pending.append((target, word))
        self.known = sorted(places.keys() - {self.cells}, key=lambda node: node.number)

    def _compare_contents(self, node, address):
        if node.is_c:
            assert address == node.address and spans.is_heap(address)
            assert load_word(address + abi.READ_UPPER) == address + node.size * (not node.is_dead)
            assert spans.size_before_free(address) == node.size * node.is_dead
        elif node.size >= allocate.LARGE:
            assert address == node.address, "a large object was copied"
        if node.number and not node.is_dead:
            assert load_word(address) == node.number
            assert (
                not node.filler or self.machine.load(address + node.filler, 1) == node.number % 256
            )
        assert node.hash is None or heap.identity_hash(address) == node.hash

    def objects(self):
        """The nodes that a heap walk finds."""
        found = []

        def visit(ref, size, context):
            found.append(self.nodes[load_word(ref)])
            assert objects.extent(ref)[1] - objects.extent(ref)[0] == size >= found[-1].size

        heap.walk_heap(address_of(visit), 0)
        return found

    def _check_that_garbage_is_gone(self, strong_before):
        """All that may remain is what a word on the stack touches, and what that reaches."""
        words = [load_word(self.machine.stack + 8 * index) for index in range(STACK_WORDS)]
        found = self.objects()
        assert len(found) == len(set(found))
        c_nodes = [n for n in self.nodes.values() if n.is_c and spans.is_heap(n.address)]
        c_nodes = list({node.address: node for node in c_nodes}.values())
        walked = []
        heap.walk_heap(address_of(lambda ref, *_: walked.append(ref)), 0)
        places = [*zip(found, walked, strict=True), *((node, node.address) for node in c_nodes)]
        grazed = [
            node
            for node, address in places
            if any(address - 16 <= word <= address + node.size + 16 for word in words)
        ]
        allowed = self._reachable(grazed)
        assert {*found, *c_nodes} <= allowed
        assert self.watched <= strong_before | allowed
        for node in self.known:
            assert all(target in allowed for target in node.edges.values() if target)
