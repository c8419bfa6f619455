"""Forward stored and loaded values to later loads, and drop stores that are overwritten unread.

This rides on the simplifier's sweep, so a forwarded value is folded into its users at once. A load
is replaced only when every path to it has accessed the same bytes through the same pointer, and has
since passed nothing that could change or free them: it could not have faulted either. A dropped
store is followed in its block by one that faults whenever it would have.
"""

from __future__ import annotations

from typing import Final

from ferrule.ir import ops
from ferrule.ir.cfg import DominatorTree
from ferrule.ir.loops import LoopForest
from ferrule.ir.module import Function
from ferrule.ir.opcode import FAULTS, READS
from ferrule.ir.types import I64, PTR, Type
from ferrule.ir.values import Block, Edge, Value
from ferrule.opt.aliases import (
    LOADS,
    STORES,
    Place,
    changed_by,
    place_of,
    survives_loop,
    writes_in_loops,
)
from ferrule.opt.constants import same
from ferrule.opt.folder import Folder

# Bounds the work for each store and each edge. More values would not stay in registers anyway.
_MOST_REMEMBERED: Final = 24
_MOST_MERGED_EDGES: Final = 8
_DEEPEST_MERGE: Final = 6


class _Merge:
    """A value that differs between the edges into a block. It becomes a parameter when needed."""

    __slots__ = ("block", "depth", "inputs", "param", "type")

    def __init__(self, block: Block, inputs: list[tuple[Edge, Value | _Merge]]) -> None:
        self.block = block
        self.inputs = inputs
        self.type: Type = inputs[0][1].type
        self.param: Value | None = None
        self.depth: int = 1 + max(v.depth if isinstance(v, _Merge) else 0 for _, v in inputs)


def _realised(value: Value | _Merge) -> Value:
    if isinstance(value, Value):
        return value
    if value.param is None:
        value.param = value.block.add_param(value.type)
        for edge, incoming in value.inputs:
            edge.args.append(_realised(incoming))
    return value.param


def _agree(one: Value | _Merge, other: Value | _Merge) -> bool:
    if isinstance(one, Value) and isinstance(other, Value):
        return one.type is other.type and same(one, other)
    return one is other


_Key = tuple[Value, int, int]  # base, offset, space
_Contents = dict[_Key, tuple[Place, Value | _Merge]]


class Memory:
    """What memory is known to hold, at the point that the sweep has reached."""

    def __init__(
        self, function: Function, fold: Folder, sources: list[list[int]], tree: DominatorTree
    ) -> None:
        self._fold = fold
        self._sources = sources
        self._forest = LoopForest(sources, tree)
        self._loop_writes = writes_in_loops(function, self._forest)
        self._contents: _Contents = {}
        self._on_edges: dict[Edge, _Contents] = {}
        self._unread: list[tuple[Place, Value]] = []  # this block's stores
        self._overwritten: set[Value] = set()

    def enter(self, block: Block, edges: list[Edge]) -> None:
        """`edges` are the forward edges into `block`."""
        incoming = [self._on_edges.pop(edge) for edge in edges]
        back_edges = [source for source in self._sources[block.id] if source >= block.id]
        if not incoming or len(incoming) > _MOST_MERGED_EDGES or not all(incoming):
            self._contents = {}
        elif len(incoming) == 1:
            self._contents = incoming[0].copy()
        else:
            self._contents = _merged(block, edges, incoming, may_add_params=not back_edges)
        if back_edges:
            loop = self._forest.innermost[block.id]
            is_natural = loop is not None and loop.header == block.id and loop.latches == back_edges
            writes = self._loop_writes[loop] if loop is not None and is_natural else None
            self._contents = {
                key: entry
                for key, entry in self._contents.items()
                if survives_loop(entry[0], writes)
            }

    def leave(self, block: Block) -> None:
        last = block.insts[-1]
        if last.exits:
            self._forget(changed_by(last))
        for edge in last.exits:
            self._on_edges[edge] = self._contents
        if self._overwritten:
            block.insts = [inst for inst in block.insts if inst not in self._overwritten]
            self._overwritten.clear()
        self._unread.clear()

    def place(self, inst: Value) -> Value:
        """As `Folder.place`, for an instruction that has effects."""
        op = inst.op
        if op in LOADS and inst.aux.is_plain:
            return self._load(inst)
        if op in STORES and inst.aux.is_plain:
            place = place_of(inst)
            known = self._contents.get((place.base, place.offset, place.space))
            # Only a local is sure to be writable as well as readable.
            if known and _agree(known[1], inst.args[1]) and place.base.op is ops.LOCAL:
                return place.base
            self._store(inst, place)
        else:
            self._forget(changed_by(inst))
            if op.effects & (READS | FAULTS):
                self._unread.clear()
        return self._fold.place(inst)

    def _load(self, load: Value) -> Value:
        place = place_of(load)
        known = self._contents.get((place.base, place.offset, place.space))
        if known is not None:
            value = self._reinterpreted(known[1], load.type)
            if value is not None:
                return value
        result = self._fold.place(load)
        if self._unread:
            self._unread = [entry for entry in self._unread if not place.overlaps(entry[0])]
        self._remember(place, result)
        return result

    def _reinterpreted(self, known: Value | _Merge, wanted: Type) -> Value | None:
        held = known.type
        if held is wanted:
            return _realised(known)
        if held is PTR and wanted is I64:
            return self._fold.make(ops.ADDRESS, I64, _realised(known))
        if held.count != 8 * held.size or wanted.count != 8 * wanted.size:
            return None
        if held.kind == wanted.kind == "int" and wanted.count < held.count:
            return self._fold.make(ops.TRUNC, wanted, _realised(known))
        if held.size == wanted.size and {held.kind, wanted.kind} <= {"int", "float", "double"}:
            return self._fold.make(ops.BITCAST, wanted, _realised(known))
        return None

    def _store(self, store: Value, place: Place) -> None:
        self._forget([place])
        self._remember(place, store.args[1])
        if store.op is ops.STORE:
            for earlier, inst in self._unread:
                if earlier.is_same(place):
                    self._overwritten.add(inst)
            self._unread = [*self._unread[-_MOST_REMEMBERED:], (place, store)]

    def _remember(self, place: Place, value: Value) -> None:
        contents = self._contents
        if len(contents) >= _MOST_REMEMBERED:
            del contents[next(iter(contents))]
        contents[place.base, place.offset, place.space] = (place, value)

    def _forget(self, written: list[Place] | None) -> None:
        if written is None:
            self._contents = {}
            return
        for place in written:
            if self._contents:
                self._contents = {
                    key: entry
                    for key, entry in self._contents.items()
                    if not place.overlaps(entry[0])
                }


def _merged(
    block: Block, edges: list[Edge], incoming: list[_Contents], may_add_params: bool
) -> _Contents:
    merged: _Contents = {}
    for key, (place, value) in incoming[0].items():
        values = [contents[key][1] for contents in incoming if key in contents]
        if len(values) < len(incoming):
            continue
        if all(_agree(other, value) for other in values):
            merged[key] = (place, value)
        elif may_add_params and all(other.type is value.type for other in values):
            merge = _Merge(block, list(zip(edges, values, strict=True)))
            if merge.depth <= _DEEPEST_MERGE:
                merged[key] = (place, merge)
    return merged
