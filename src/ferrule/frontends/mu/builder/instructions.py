"""A method for each instruction that is not a branch. Types come from the operands.

An instruction with one value returns it; with several, a tuple; with none, None.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from ferrule.errors import BuildError
from ferrule.frontends.mu.builder.cursor import Cursor, Operand, TypeLike, refusing, type_of
from ferrule.ir import common, ops, rules, types
from ferrule.ir.common import Handover
from ferrule.ir.module import Function
from ferrule.ir.opcode import TABLE, Op
from ferrule.ir.types import I1, I64, PTR, REF, STACKREF, Signature, Type, is_pointer
from ferrule.ir.values import Access, Call, Local, Value, const


def _unary(op: Op) -> Callable[[Any, Operand], Value]:
    return lambda self, operand: self._regular(op, (operand,))


def _binary(op: Op) -> Callable[[Any, Operand, Operand], Any]:
    return lambda self, left, right: self._regular(op, (left, right))


def _ternary(op: Op) -> Callable[[Any, Operand, Operand, Operand], Any]:
    return lambda self, first, second, third: self._regular(op, (first, second, third))


def _conversion(op: Op) -> Callable[[Any, Operand, TypeLike], Any]:
    return lambda self, operand, to: self._regular(op, (operand,), U=self.type(to))


@lru_cache(maxsize=1 << 10)
def _infer(op: Op, *given: Type | None, **bound: Type) -> rules.Typing | None:
    """A regular instruction's typing, if the types of the operands that have one settle it."""
    for term, type_ in zip(op.operands, given, strict=False):
        wrapper, _, name = term.rstrip(")").rpartition("(")
        if type_ and name in op.variables and wrapper in ("", type_.kind):
            bound.setdefault(name, type_.members[0] if wrapper else type_)
    bound = {"I": I64, "C": I1} | bound
    if not op.variables.keys() <= bound.keys():
        return None
    with refusing(op):
        return rules.typing_of(op, tuple(bound[name] for name in op.variables))


def _outcome(inst: Value) -> Any:
    values = rules.values_of(inst)
    return tuple(values) if len(values) > 1 else values[0] if values else None


class Instructions(Cursor):
    add, sub, mul = _binary(ops.ADD), _binary(ops.SUB), _binary(ops.MUL)
    sdiv, srem = _binary(ops.SDIV), _binary(ops.SREM)
    udiv, urem = _binary(ops.UDIV), _binary(ops.UREM)
    shl, lshr, ashr = _binary(ops.SHL), _binary(ops.LSHR), _binary(ops.ASHR)
    and_, or_, xor, rotl = _binary(ops.AND), _binary(ops.OR), _binary(ops.XOR), _binary(ops.ROTL)
    smulh, umulh = _binary(ops.SMULH), _binary(ops.UMULH)
    clz, ctz = _unary(ops.CLZ), _unary(ops.CTZ)
    popcount, bswap = _unary(ops.POPCOUNT), _unary(ops.BSWAP)
    saddo, ssubo, smulo = _binary(ops.SADDO), _binary(ops.SSUBO), _binary(ops.SMULO)
    uaddo, usubo, umulo = _binary(ops.UADDO), _binary(ops.USUBO), _binary(ops.UMULO)

    fadd, fsub, fmul = _binary(ops.FADD), _binary(ops.FSUB), _binary(ops.FMUL)
    fdiv, frem = _binary(ops.FDIV), _binary(ops.FREM)
    fneg, fabs, fsqrt = _unary(ops.FNEG), _unary(ops.FABS), _unary(ops.FSQRT)
    ffloor, fceil = _unary(ops.FFLOOR), _unary(ops.FCEIL)
    ftrunc, frint = _unary(ops.FTRUNC), _unary(ops.FRINT)
    fsin, fcos, ftan = _unary(ops.FSIN), _unary(ops.FCOS), _unary(ops.FTAN)
    fexp, flog = _unary(ops.FEXP), _unary(ops.FLOG)
    fpow, fatan2 = _binary(ops.FPOW), _binary(ops.FATAN2)

    eq, ne = _binary(ops.EQ), _binary(ops.NE)
    sge, sgt, sle, slt = _binary(ops.SGE), _binary(ops.SGT), _binary(ops.SLE), _binary(ops.SLT)
    uge, ugt, ule, ult = _binary(ops.UGE), _binary(ops.UGT), _binary(ops.ULE), _binary(ops.ULT)
    ffalse, ftrue = _binary(ops.FFALSE), _binary(ops.FTRUE)
    ford, foeq, fone = _binary(ops.FORD), _binary(ops.FOEQ), _binary(ops.FONE)
    funo, fueq, fune = _binary(ops.FUNO), _binary(ops.FUEQ), _binary(ops.FUNE)
    fogt, foge = _binary(ops.FOGT), _binary(ops.FOGE)
    folt, fole = _binary(ops.FOLT), _binary(ops.FOLE)
    fugt, fuge = _binary(ops.FUGT), _binary(ops.FUGE)
    fult, fule = _binary(ops.FULT), _binary(ops.FULE)

    trunc, zext, sext = _conversion(ops.TRUNC), _conversion(ops.ZEXT), _conversion(ops.SEXT)
    fptrunc, fpext = _conversion(ops.FPTRUNC), _conversion(ops.FPEXT)
    fptoui, fptosi = _conversion(ops.FPTOUI), _conversion(ops.FPTOSI)
    uitofp, sitofp = _conversion(ops.UITOFP), _conversion(ops.SITOFP)
    bitcast = _conversion(ops.BITCAST)
    refcast, ptrcast = _conversion(ops.REFCAST), _conversion(ops.PTRCAST)

    select = _ternary(ops.SELECT)
    extractelement, insertelement = _binary(ops.EXTRACTELEMENT), _ternary(ops.INSERTELEMENT)
    shufflevector = _ternary(ops.SHUFFLEVECTOR)
    getiref, getlength = _unary(ops.GETIREF), _unary(ops.GETLENGTH)
    copyelems, memfill = _ternary(ops.COPYELEMS), _ternary(ops.MEMFILL)
    ptradd, withaddress = _binary(ops.PTRADD), _binary(ops.WITHADDRESS)
    address = _unary(ops.ADDRESS)

    def _regular(self, op: Op, operands: Sequence[Operand], **bound: Type) -> Any:
        """An index or a length that is a Python integer is an int<64>."""
        typing = _infer(op, *map(type_of, operands), **bound)
        if typing is None:
            found = ", ".join(str(type_of(operand) or operand) for operand in operands)
            raise BuildError(f"{op}: expected {' '.join(op.operands)}, found {found}")
        args = self._operands(op, operands, typing[0])
        return _outcome(self._emit(op, args, typing[1], bound.get("T")))

    def comminst(self, name: str, *operands: Operand) -> Any:
        """A common instruction, such as "tr64.from_int"."""
        op = TABLE.get(common.PREFIX + name.removeprefix(common.PREFIX))
        if op is None:
            raise BuildError(f"there is no common instruction {name!r}")
        return self._regular(op, operands)

    # Memory.

    def new(self, type_: TypeLike, length: Operand = None) -> Any:
        """NEW or, with a length, NEWHYBRID."""
        op, operands = (ops.NEW, ()) if length is None else (ops.NEWHYBRID, (length,))
        return self._regular(op, operands, T=self.type(type_))

    def alloca(self, type_: TypeLike, length: Operand = None) -> Any:
        op, operands = (ops.ALLOCA, ()) if length is None else (ops.ALLOCAHYBRID, (length,))
        return self._regular(op, operands, T=self.type(type_))

    def local(self, size: int, align: int = 16) -> Value:
        return self._emit(ops.LOCAL, [], (PTR,), Local(size, align))

    def memcopy(self, target: Operand, source: Operand, size: Operand) -> None:
        args = self._operands(ops.MEMCOPY, (target, source, size), (PTR, PTR, I64))
        self._emit(ops.MEMCOPY, args, (), 1)

    def extractvalue(self, struct: Operand, index: int) -> Any:
        return self._located(ops.EXTRACTVALUE, struct, (), index)

    def insertvalue(self, struct: Operand, index: int, value: Operand) -> Any:
        return self._located(ops.INSERTVALUE, struct, (value,), index)

    def getfieldiref(self, base: Operand, index: int) -> Any:
        return self._located(ops.GETFIELDIREF, base, (), index)

    def getelemiref(self, base: Operand, index: Operand) -> Any:
        return self._located(ops.GETELEMIREF, base, (index,))

    def shiftiref(self, base: Operand, distance: Operand) -> Any:
        return self._located(ops.SHIFTIREF, base, (distance,))

    def getvarpartiref(self, base: Operand) -> Any:
        return self._located(ops.GETVARPARTIREF, base, ())

    def load(self, location: Operand, order: str = "NOT_ATOMIC") -> Any:
        return self._located(ops.LOAD, location, (), Access(order))

    def store(self, location: Operand, value: Operand, order: str = "NOT_ATOMIC") -> None:
        self._located(ops.STORE, location, (value,), Access(order))

    def cmpxchg(self, location: Operand, old: Operand, new: Operand, order: str = "SEQ_CST") -> Any:
        return self._located(
            ops.CMPXCHG, location, (old, new), Access(order, failure_order="SEQ_CST")
        )

    def atomicrmw(
        self, name: str, location: Operand, value: Operand, order: str = "SEQ_CST"
    ) -> Any:
        return self._located(ops.ATOMICRMW, location, (value,), Access(order, operation=name))

    def fence(self, order: str = "SEQ_CST") -> None:
        with refusing(ops.FENCE):
            rules.require_one_of(order, rules.ORDERS[ops.FENCE])
        self._emit(ops.FENCE, [], (), Access(order))

    def _located(self, op: Op, base: Operand, others: Sequence[Operand], aux: Any = None) -> Any:
        """A ref stands for the iref to its whole object."""
        first = self.operand(base)
        spelled = [first.type]
        if op.form in rules.LOCATED:
            if first.type.kind not in ("ref", "iref", "uptr"):
                raise BuildError(f"{op}: expected a ref, an iref or a uptr, found {first.type}")
            first = self._regular(ops.GETIREF, (first,)) if first.type.kind == "ref" else first
            spelled = [first.type.members[0]]
        if op.form in ("element", "shift"):
            spelled.append(type_of(others[0]) or I64)
        with refusing(op):
            expected, results = rules.typing_of(op, tuple(spelled), aux, is_pointer(first.type))
        args = [first, *self._operands(op, others, expected[1:])]
        return _outcome(self._emit(op, args, results, aux))

    # Calls, traps, stacks and threads.

    def call(
        self, callee: Operand, *args: Operand, keep: Sequence[Operand] = (), no_throw: bool = False
    ) -> Any:
        """CALL or, for a native function or a ufuncptr, CCALL. `keep` lists keep-alives."""
        is_native = is_pointer(type_of(callee) or REF)
        return _outcome(
            self._call(ops.CCALL if is_native else ops.CALL, callee, args, keep, no_throw)
        )

    def _call(
        self,
        op: Op,
        callee: Operand,
        args: Sequence[Operand],
        keep: Sequence[Operand],
        no_throw: bool,
    ) -> Value:
        target = self.operand(callee)
        is_known = isinstance(target.aux, Function)
        signature = target.aux.signature if is_known else next(iter(target.type.members), None)
        if not isinstance(signature, Signature):
            raise BuildError(f"{op}: expected a function, found {target.type}")
        if op is ops.TAILCALL and signature.results != self.function.signature.results:
            raise BuildError(f"{op}: {signature} does not return what {self.function} does")
        with refusing(op):
            expected, results = rules.call_typing(op, target.type, signature)
        operands = [self.operand(target, expected[0]), *self._operands(op, args, expected[1:])]
        return self._emit(
            op, [*operands, *map(self.operand, keep)], results, Call(signature, no_throw)
        )

    def trap(self, *results: TypeLike, keep: Sequence[Operand] = (), name: str = "") -> Any:
        awaited = list(map(self._value_type, results))
        inst = self._emit(ops.TRAP, list(map(self.operand, keep)), awaited)
        if name:
            self.function.instruction_names[inst] = name.removeprefix("@")
        return _outcome(inst)

    def watchpoint(self, number: int, keep: Sequence[Operand] = ()) -> None:
        self._emit(ops.TRAP, list(map(self.operand, keep)), (), number)

    def newthread(self, stack: Operand, *values: Operand, local: Operand = None) -> Any:
        first = [
            self.operand(stack, STACKREF),
            const(REF, 0) if local is None else self._ref(local),
        ]
        return self._hand_over(ops.NEWTHREAD, first, values, None, (types.THREADREF,))

    def swapstack(
        self,
        stack: Operand,
        *values: Operand,
        results: Sequence[TypeLike] = (),
        throw: Operand = None,
        kill_old: bool = False,
    ) -> Any:
        """Resume `stack` with `values`, or with an exception, and await values of `results`."""
        op, awaited = (ops.LEAVESTACK, ()) if kill_old else (ops.SWAPSTACK, results)
        first = [self.operand(stack, STACKREF)]
        return self._hand_over(op, first, values, throw, list(map(self._value_type, awaited)))

    def _hand_over(
        self,
        op: Op,
        first: list[Value],
        values: Sequence[Operand],
        exception: Operand,
        results: Sequence[Type],
    ) -> Any:
        handed = list(map(self.operand, values))
        handover = Handover(tuple(value.type for value in handed))
        if exception is not None:
            if handed:
                raise BuildError(f"{op}: expected values or an exception, not both")
            handed, handover = [self._ref(exception)], Handover((), throws=True)
        return _outcome(self._emit(op, [*first, *handed], results, handover))

    def _ref(self, operand: Operand) -> Value:
        type_ = type_of(operand)
        return self.operand(operand, type_ if type_ and type_.kind == "ref" else REF)
