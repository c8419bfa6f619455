"""Checks one function: the type of every operand, the shape of its blocks, and dominance.

A side exit leaves its block before the later values exist, and an instruction's own values exist
only on its normal path. So dominance is decided between *segments*: the pieces into which those
exits cut a block. The tree is built only if some value is used outside its own block.
"""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Final

from ferrule import abi
from ferrule.ir import cfg, common, ops, rules, types
from ferrule.ir.module import Exposed, Function, Global
from ferrule.ir.opcode import ENDS, Op
from ferrule.ir.rules import IllTyped, Typing, counted
from ferrule.ir.types import I1, I64, PTR, VOID, Type
from ferrule.ir.values import Block, Edge, Value

if TYPE_CHECKING:
    from ferrule.ir.verifier import Verifier

_TYPE: Final = attrgetter("type")
_MAX_ALIGN: Final = 1 << 20
_MAX_LOCAL_SIZE: Final = (1 << 63) - 1
_EXIT_COUNTS: Final = {
    ops.BRANCH: (1,),
    ops.BRANCH2: (2,),
    ops.GUARD: (1,),
    ops.WPBRANCH: (2,),
    ops.WATCHPOINT: (2, 3),
}
_OPERAND_COUNTS: Final = {
    **dict.fromkeys(("extractvalue", "field", "varpart", "load", "switch", "throw", "alias"), 1),
    **dict.fromkeys(("insertvalue", "element", "shift", "store", "atomicrmw"), 2),
    "cmpxchg": 3,
}
_FIXED_TYPINGS: Final = {
    ops.BRANCH: Typing((), ()),
    ops.BRANCH2: Typing((I1,), ()),
    ops.GUARD: Typing((I1,), ()),
    ops.FAULT: Typing((), ()),
    ops.FENCE: Typing((), ()),
    ops.WPBRANCH: Typing((), ()),
    ops.MEMCOPY: Typing((PTR, PTR, I64), ()),
    ops.LOCAL: Typing((), (PTR,)),
    ops.DYNLOCAL: Typing((I64,), (PTR,)),
}


def require_extent(size: int, align: int, limit: int) -> None:
    if not 0 <= size <= limit:
        raise IllTyped(f"expected a size of at most {limit} bytes, found {size}")
    if not 0 < align <= _MAX_ALIGN or align & (align - 1):
        raise IllTyped(f"expected a power of two up to {_MAX_ALIGN} as alignment, found {align}")


def alias_for(constant: Value) -> Op:
    """The instruction through which the formal form names a constant or a symbol."""
    if isinstance(constant.aux, Global):
        return ops.GETGLOBALCELLIREF
    if isinstance(constant.aux, Function):
        return ops.GETFUNCREF
    return ops.GETEXPFUNC if isinstance(constant.aux, Exposed) else ops.GETCONST


def is_terminator(inst: Value) -> bool:
    return bool(inst.op.effects & ENDS) or len(inst.exits) > 1


def _require_types(values: Sequence[Value], expected: Sequence[Type], noun: str) -> None:
    if len(values) != len(expected):
        raise IllTyped(f"expected {counted(len(expected), noun)}, found {len(values)}")
    for index, value in enumerate(values):
        if value.type is not expected[index]:
            raise IllTyped(f"expected {expected[index]} as {noun} {index + 1}, found {value.type}")


class BodyVerifier:
    def __init__(self, verifier: Verifier, function: Function) -> None:
        self.verifier = verifier
        self.function = function
        self.blocks = set(function.blocks)
        self.successors: list[list[int | Block]] = []  # of each segment
        self.first_segment: dict[Block, int] = {}
        self.block_start = 0
        self.well_typed: set[object] = set()
        self.home: dict[Value, int] = {}  # the segment that defines each value
        self.distant_uses: list[tuple[Value, int, Value]] = []  # value, segment, user

    def run(self) -> None:
        function = self.function
        entry = function.blocks[0]
        try:
            _require_types(entry.params, function.signature.params, "entry parameter")
            if entry.insts and entry.insts[0].op is ops.EXCEPTION:
                raise IllTyped("the entry block cannot have an exception parameter")
        except IllTyped as problem:
            self.verifier.report(function.loc, problem)
        for block in function.blocks:
            self.check_block(block)
        if self.distant_uses:
            self.check_dominance()

    def report(self, at: Value, message: object) -> None:
        self.verifier.report(at.loc or self.function.loc, message)

    def check_block(self, block: Block) -> None:
        self.first_segment[block] = self.block_start = len(self.successors)
        self.successors.append([])
        self.define(block.params, None)
        if not block.insts:
            self.verifier.report(self.function.loc, "expected a terminator in an empty block")
            return
        first, last = block.insts[0], block.insts[-1]
        for inst in block.insts:
            self.use(inst.args, inst)
            # Nothing else bears on a regular instruction, so each such form is judged once.
            is_bare = inst.op.form == "regular" and not (inst.exits or inst.results)
            form = is_bare and inst.aux is None and (inst.op, inst.type, *map(_TYPE, inst.args))
            if form not in self.well_typed:
                try:
                    self.check_instruction(inst)
                    if form:
                        self.well_typed.add(form)
                except IllTyped as problem:
                    self.report(inst, problem)
            if inst.exits:
                self.check_exits(inst)
            else:
                self.define(rules.values_of(inst), inst)
            if is_terminator(inst) != (inst is last):
                wrong = (
                    "expected a terminator after {}" if inst is last else "{} must end its block"
                )
                self.report(inst, wrong.format(inst.op.name))
            if inst.op is ops.EXCEPTION and inst is not first:
                self.report(inst, "EXCEPTION must come first in its block")

    def define(self, values: Sequence[Value], inst: Value | None) -> None:
        for value in values:
            at = inst or value
            if value in self.home:
                self.report(at, "a value is defined twice")
            self.home[value] = len(self.successors) - 1
            if value.type not in self.verifier.checked:
                self.verifier.check_type(value.type, at.loc or self.function.loc)
            if value is not inst:
                try:
                    rules.require(value.type, "value")
                except IllTyped as problem:
                    self.report(at, problem)

    def use(self, values: Sequence[Value], user: Value) -> None:
        for value in values:
            if value.op is ops.CONST or value.op is ops.SYMBOL:
                if value not in self.verifier.checked:
                    self.verifier.check_constant(value, user.loc or self.function.loc)
            elif self.home.get(value, -1) < self.block_start:
                self.distant_uses.append((value, len(self.successors) - 1, user))

    # Control flow.

    def check_exits(self, inst: Value) -> None:
        op, exits = inst.op, inst.exits
        if not (op.can_exit or op is ops.GUARD or op is ops.WATCHPOINT):
            for edge in exits:
                self.check_edge(inst, edge, may_throw=False)
            return
        normal = exits[:1] if len(exits) > 1 else ()
        for index, edge in enumerate(exits[len(normal) :]):
            is_disabled = op is ops.WATCHPOINT and not index
            self.check_edge(inst, edge, op in common.THROWING and not is_disabled)
        self.successors[-1].append(len(self.successors))
        self.successors.append([])
        self.define(rules.values_of(inst), inst)
        for edge in normal:
            self.check_edge(inst, edge, may_throw=False)

    def check_edge(self, inst: Value, edge: Edge, may_throw: bool) -> None:
        target = edge.target
        self.use(edge.args, inst)
        try:
            if target not in self.blocks:
                raise IllTyped("expected a destination within the function")
            self.successors[-1].append(target)
            if target is self.function.blocks[0]:
                raise IllTyped("the entry block cannot be a destination")
            catches = target.insts and target.insts[0].op is ops.EXCEPTION
            if catches and not may_throw and not inst.op.privileged:
                raise IllTyped(
                    f"{self.name_of(target, 'the destination')} has an exception parameter, "
                    "but no exception arrives by this edge"
                )
            _require_types(edge.args, [param.type for param in target.params], "block argument")
        except IllTyped as problem:
            self.report(inst, problem)

    def name_of(self, thing: Value | Block, otherwise: str) -> str:
        return f"%{self.function.names[thing]}" if thing in self.function.names else otherwise

    def check_dominance(self) -> None:
        graph = [
            [self.first_segment[to] if isinstance(to, Block) else to for to in successors]
            for successors in self.successors
        ]
        place = {segment: index for index, segment in enumerate(_reverse_postorder(graph))}
        sources: list[list[int]] = [[] for _ in place]
        for segment, index in place.items():
            for successor in graph[segment]:
                sources[place[successor]].append(index)
        tree = cfg.DominatorTree(sources)
        for value, segment, user in self.distant_uses:
            home = self.home.get(value)
            if home is None or home == segment:
                problem = "is used before its definition"
            elif segment not in place:
                continue  # unreachable code is dropped
            elif home in place and tree.dominates(place[home], place[segment]):
                continue
            elif value in rules.values_of(user):
                problem = "has no value on the exceptional edge of its own instruction"
            else:
                problem = "is not defined on every path to this use"
            self.report(user, f"{self.name_of(value, 'a value')} {problem}")

    # Instructions.

    def check_instruction(self, inst: Value) -> None:
        op, args = inst.op, inst.args
        if op.privileged:
            if not self.verifier.privileged:
                raise IllTyped(f"only the runtime may use {op.name}")
            if op.form != "regular":
                return
        if inst.exits or op.effects & ENDS or op is ops.GUARD:
            self.check_exit_count(inst)
        values = rules.values_of(inst)
        count = len(op.operands) if op.form == "regular" else _OPERAND_COUNTS.get(op.form)
        if count is not None and len(args) != count:
            raise IllTyped(f"expected {counted(count, 'operand')}, found {len(args)}")
        if op.form == "regular":
            if len(values) != len(op.results):
                raise IllTyped(f"expected {counted(len(op.results), 'result')} of {op.name}")
            spelled = rules.spelled_types(inst)
            operands, results = rules.typing_of(op, spelled)
            if op in rules.ALLOCATIONS and inst.aux is not spelled[0]:
                raise IllTyped(f"expected {op.name} to allocate {spelled[0]}")
        else:
            operands, results = self.irregular_typing(inst)
            args = args[: rules.operand_count(inst)]
        _require_types(args, operands, "operand")
        _require_types(values, results, "result")
        if values and (inst.type is VOID) != rules.lists_results(op, len(values)):
            raise IllTyped(f"the results of {op.name} are held in the wrong way")

    def check_exit_count(self, inst: Value) -> None:
        op = inst.op
        allowed: tuple[int, ...] = (1, 2) if op.can_exit else _EXIT_COUNTS.get(op, (0,))
        if op is ops.SWITCH:
            allowed = (len(inst.aux) + 1,)
        if len(inst.exits) not in allowed:
            expected = counted(allowed[-1], "destination")
            raise IllTyped(f"expected {expected} for {op.name}, found {len(inst.exits)}")

    def irregular_typing(self, inst: Value) -> Typing:
        op, args, aux = inst.op, inst.args, inst.aux
        if op in _FIXED_TYPINGS:
            self.check_details(inst)
            return _FIXED_TYPINGS[op]
        match op.form:
            case form if form in rules.ACCESSING:
                self.require_untrusted(aux.trusted, "skip a check")
                spelled = rules.spelled_types(inst)
                operands, results = rules.typing_of(op, spelled, aux, rules.through_pointer(inst))
                return Typing((PTR, *operands[1:]) if args[0].type is PTR else operands, results)
            case "extractvalue" | "insertvalue" | "field" | "element" | "shift" | "varpart":
                spelled = rules.spelled_types(inst)
                return rules.typing_of(op, spelled, aux, rules.through_pointer(inst))
            case "call":
                return self.call_typing(inst)
            case "ret":
                return Typing(self.function.signature.results, ())
            case "throw":
                return Typing((_any_ref(args[0]),), ())
            case "switch":
                rules.require(args[0].type, "int")
                if len({*aux}) < len(aux) or any(case >> args[0].type.count for case in aux):
                    raise IllTyped(f"expected distinct cases that fit {args[0].type}")
                return Typing((args[0].type,), ())
            case "alias":
                if args[0].op not in (ops.CONST, ops.SYMBOL):
                    raise IllTyped(f"expected a constant or a symbol after {op.name}")
                if op is not alias_for(args[0]):
                    raise IllTyped(f"expected {alias_for(args[0])} for this operand")
                return Typing((args[0].type,), (args[0].type,))
            case "trap" | "watchpoint":
                if aux is not None or op is ops.WATCHPOINT:
                    _require_watchpoint(aux)
                    if op is ops.TRAP and inst.results:
                        raise IllTyped("expected two destinations for a WATCHPOINT with results")
                return Typing((), tuple(result.type for result in inst.results))
            case "newthread" | "swapstack":
                return _handover_typing(inst)
        raise IllTyped(f"{op.name} is not an instruction")

    def check_details(self, inst: Value) -> None:
        op, aux = inst.op, inst.aux
        if op is ops.FAULT:
            rules.require_one_of(aux, abi.FAULT_KINDS)
        elif op is ops.FENCE:
            rules.require_one_of(aux.order, rules.ORDERS[op])
        elif op is ops.WPBRANCH:
            _require_watchpoint(aux)
        elif op is ops.MEMCOPY:
            rules.require_one_of(str(aux), ("1", "8"))
        elif op.form == "local":
            require_extent(aux.size, aux.align, _MAX_LOCAL_SIZE)
            self.require_untrusted(not aux.escapes, "put a local on the stack")

    def require_untrusted(self, is_trusted: bool, action: str) -> None:
        if is_trusted and not self.verifier.privileged:
            raise IllTyped(f"only the compiler may {action}")

    def call_typing(self, inst: Value) -> Typing:
        signature, own = inst.aux.signature, self.function.signature
        self.require_untrusted(inst.aux.convention != "ferrule", "choose a calling convention")
        self.verifier.check_type(signature, inst.loc)
        if inst.aux.no_throw and inst.exits:
            raise IllTyped("a NO_THROW call takes no EXC clause")
        if inst.op is ops.TAILCALL and signature.results != own.results:
            raise IllTyped(f"expected a tail call to return what {own} does, found {signature}")
        return rules.call_typing(inst.op, inst.args[0].type if inst.args else PTR, signature)


def _any_ref(value: Value) -> Type:
    return value.type if value.type.kind == "ref" else types.REF


def _require_watchpoint(number: object) -> None:
    if not isinstance(number, int) or not 0 < number < 1 << 32:
        raise IllTyped(f"expected a watchpoint's number, from 1 to 2**32 - 1, found {number}")


def _handover_typing(inst: Value) -> Typing:
    refs = (inst.op is ops.NEWTHREAD) + inst.aux.throws
    operands = (types.STACKREF, *map(_any_ref, inst.args[1 : 1 + refs]), *inst.aux.passed)
    if len(inst.args) <= refs or (inst.aux.throws and inst.aux.passed):
        raise IllTyped("expected either values to pass or an exception to throw")
    if inst.op is ops.NEWTHREAD:
        return Typing(operands, (types.THREADREF,))
    kept = inst.results if inst.op is ops.SWAPSTACK else ()
    return Typing(operands, tuple(result.type for result in kept))


def _reverse_postorder(graph: list[list[int]]) -> list[int]:
    seen = {0}
    postorder = []
    stack = [(0, iter(graph[0]))]
    while stack:
        for successor in stack[-1][1]:
            if successor not in seen:
                seen.add(successor)
                stack.append((successor, iter(graph[successor])))
                break
        else:
            postorder.append(stack.pop()[0])
    return postorder[::-1]
