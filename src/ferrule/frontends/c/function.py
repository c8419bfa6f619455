"""Reads one function's blocks.

A block is read only once an edge reaches it. Its dominators have been read by then, so every
operand is known, and code that clang left unreachable costs nothing and refers to nothing.
"""

from __future__ import annotations

from typing import Final, NamedTuple

from ferrule.frontends.c import arithmetic, calls, intrinsics, memory, wide
from ferrule.frontends.c.body import Body, Handler, Symbols, without_flags
from ferrule.frontends.c.signatures import is_coerced
from ferrule.frontends.c.syntax import MISREAD, Unsupported, split_operands, split_type
from ferrule.frontends.c.unit import Entity
from ferrule.ir import ops
from ferrule.ir.cfg import predecessors, put_in_order
from ferrule.ir.module import Function
from ferrule.ir.opcode import ENDS
from ferrule.ir.types import I1, I64, PTR, VOID, Type
from ferrule.ir.values import Block, Edge, Value, const


def _marked_call(body: Body, text: str) -> Value | None:
    return calls.call(body, text.removeprefix("call "))


def _tail_call(body: Body, text: str) -> None:
    """clang has made sure that the return which follows gives just what the call gives."""
    _marked_call(body, text)
    insts = body.block.insts
    while insts[-1].op is ops.ADDRESS:
        insts.pop()
    if insts[-1].op is not ops.CCALL or " byval(" in text:
        raise Unsupported("this musttail call")
    insts[-1].op, insts[-1].results = ops.TAILCALL, ()


_HANDLERS: Final[dict[str, Handler]] = {
    **arithmetic.HANDLERS,
    **memory.HANDLERS,
    "tail": _marked_call,
    "notail": _marked_call,
    "musttail": _tail_call,
    "call": calls.call,
}


class _Target(NamedTuple):
    block: Block
    phis: list[tuple[Type, dict[str, str]]]  # each one's type, and its value by predecessor


def read_function(function: Function, entity: Entity, symbols: Symbols) -> None:
    handlers = wide.extend(_HANDLERS) if wide.WIDE_TYPE.search(entity.body) else _HANDLERS
    body = Body(function, entity, symbols, handlers)
    try:
        _Reader(body).read()
    except Unsupported as unsupported:
        where = f", in '{entity.name}'" if entity.scope < 0 else ""  # such as clang's own headers'
        raise entity.unit.error(f"Ferrule cannot compile {unsupported}{where}", body.loc) from None
    except MISREAD as error:
        line = body.lines[body.position].strip() if body.position < len(body.lines) else ""
        raise entity.unit.error(f"Ferrule cannot read clang's '{line}'", body.loc) from error


class _Reader:
    def __init__(self, body: Body) -> None:
        self.body = body
        self.label = ""
        self.texts: dict[str, str] = {}
        for text in body.entity.body.split("\n\n"):
            heading, _, lines = text.partition("\n")
            self.texts["%" + heading.partition(":")[0]] = lines
        self.targets: dict[str, _Target] = {}
        entry, lines = next(iter(self.texts.items()))
        self.pending = [(entry, body.block, lines.split("\n"))]
        self.unlikely: set[tuple[Block, Block]] = set()

    def read(self) -> None:
        body = self.body
        self._receive_arguments()
        while self.pending:
            self.label, body.block, body.lines = self.pending.pop()
            self._read_block()
        put_in_order(body.function)
        _spread_cold(body.function, self.unlikely)

    def _receive_arguments(self) -> None:
        body = self.body
        params = [body.block.add_param(type_) for type_ in body.function.signature.params]
        for text, value in zip(split_operands(body.entity.text), params, strict=True):
            name = text[text.rfind(" ") + 1 :]
            if is_coerced(text):
                value = body.carry(name, value)
            elif copied := calls.by_value(body, text):
                layout, align = copied
                original, value = value, body.local(layout.size, align, name[1:])
                body.copy(value, original, const(I64, layout.size), align)
            body.values[name] = value

    def _read_block(self) -> None:
        body = self.body
        values, locate = body.values, body.unit.location
        for body.position, line in enumerate(body.lines):  # noqa: B020
            line, _, attachments = line.partition(", !")
            if attachments:
                body.loc = locate(attachments) or body.loc
            if line[2] == "%":
                name, _, opcode, text = line[2:].split(" ", 3)
            else:
                name = ""
                opcode, _, text = line[2:].partition(" ")
            body.name = name
            handler = body.handlers.get(opcode)
            if not handler:
                return self._end_block(opcode, text)
            if value := handler(body, text):
                values[name] = value
            elif body.block.insts and body.block.insts[-1].op.effects & ENDS:
                return None
        return None

    def _edge(self, label: str) -> Edge:
        body = self.body
        label = label.removeprefix("label ")
        target = self.targets.get(label) or self._reach(label)
        return Edge(target.block, [body.value(t, values[self.label]) for t, values in target.phis])

    def _reach(self, label: str) -> _Target:
        body = self.body
        target = self.targets[label] = _Target(body.function.add_block(), [])
        lines = self.texts[label].split("\n")
        for line in lines:
            name, is_phi, text = line.partition(" = phi ")
            if not is_phi or " " in name[2:]:
                break
            type_name, text = split_type(without_flags(text.partition(", !")[0]))
            type_ = body.layouts[type_name].value_type
            pairs = (pair[2:-2].rpartition(", ") for pair in split_operands(text))
            target.phis.append((type_, {source: value for value, _, source in pairs}))
            body.values[name[2:]] = target.block.add_param(type_)
        self.pending.append((label, target.block, lines[len(target.phis) :]))
        return target

    def _end_block(self, opcode: str, text: str) -> None:
        if opcode == "br":
            self._branch(split_operands(text))
        elif opcode == "ret":
            self._return(text)
        elif opcode == "switch":
            self._switch(text)
        elif opcode == "indirectbr":
            self._computed_goto(text)
        elif opcode == "unreachable":
            self.body.fault("unreachable")
        else:
            raise Unsupported("asm goto" if opcode == "callbr" else f"the operation '{opcode}'")

    def _branch(self, operands: list[str]) -> None:
        body = self.body
        if len(operands) == 3:
            condition = body.operand(operands[0])
            if condition.op is not ops.CONST and self._guards_division(operands[2]):
                condition = const(I1, 1)  # the division has a check of its own
            if condition.op is not ops.CONST:
                edges = self._edge(operands[1]), self._edge(operands[2])
                if condition in body.expected:
                    self.unlikely.add((body.block, edges[bool(body.expected[condition])].target))
                body.branch2(condition, *edges)
                return
            operands = [operands[1 if condition.aux else 2]]
        edge = self._edge(operands[0])
        body.emit(ops.BRANCH, VOID, []).exits = [edge]

    def _guards_division(self, label: str) -> bool:
        trap = f"@llvm.ubsantrap(i8 {intrinsics.DIVISION_TRAP})"
        return label.startswith("label %trap") and trap in self.texts[label[6:]]

    def _return(self, text: str) -> None:
        body = self.body
        results = body.function.signature.results
        if text == "void":
            values = []
        elif body.layouts[split_type(text)[0]].fields:
            values = [
                v if v.type is type_ else body.emit(ops.WITHADDRESS, PTR, [const(PTR, 0), v])
                for v, type_ in zip(body.aggregate(text), results, strict=True)
            ]
        elif results[0] is PTR and text.startswith("i64 "):
            values = [body.pointer_behind(text)]
        else:
            values = [body.operand(text)]
        body.emit(ops.RET, VOID, values)

    def _switch(self, text: str) -> None:
        body = self.body
        body.loc = body.unit.location(body.lines[-1].partition(", !")[2]) or body.loc
        scrutinee, default = split_operands(text.removesuffix(" ["))
        value = body.operand(scrutinee)
        cases = [line.strip().split(", ") for line in body.lines[body.position + 1 : -1]]
        edges = [self._edge(default), *(self._edge(label) for _, label in cases)]
        numbers = tuple(body.operand(number).aux for number, _ in cases)
        body.emit(ops.SWITCH, VOID, [value], numbers).exits = edges

    def _computed_goto(self, text: str) -> None:
        """A label's address is a small integer, so no jump can leave the function's labels."""
        body = self.body
        address, listed = split_operands(text)
        value = body.emit(ops.ADDRESS, I64, [body.operand(address)])
        labels = list(dict.fromkeys(label[6:] for label in split_operands(listed[1:-1])))
        numbers = tuple(body.unit.label_number(body.entity.spelling, label) for label in labels)
        wild = body.function.add_block()
        edges = [Edge(wild, []), *map(self._edge, labels)]
        body.emit(ops.SWITCH, VOID, [value], numbers).exits = edges
        body.block = wild
        body.fault("bad-call")


def _spread_cold(function: Function, unlikely: set[tuple[Block, Block]]) -> None:
    """A block is cold if it leads only to cold blocks, or only cold edges lead to it."""
    blocks = function.blocks
    if not unlikely and not any(block.cold for block in blocks):
        return
    for block in reversed(blocks):
        exits = block.insts[-1].exits
        if exits and all(edge.target.cold for edge in exits):
            block.cold = True
    if blocks[0].cold:  # the word tells nothing about a function's only way through
        for block in blocks:
            block.cold = False
        return
    for block, sources in zip(blocks[1:], predecessors(function)[1:], strict=True):
        earlier = [blocks[source] for source in sources if source < block.id]
        if all(source.cold or (source, block) in unlikely for source in earlier):
            block.cold = True
