"""Writes modules in the text form that docs/ir.md describes.

Whatever a user may write parses back to the same module. Privileged instructions are printed too,
for the people who debug the compiler, but do not parse.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Final

from ferrule.ir import common, ops, rules
from ferrule.ir.module import Exposed, Function, Global, Module, Symbol
from ferrule.ir.spelling import Speller, named, quoted
from ferrule.ir.types import REF, Signature, Type, is_pointer
from ferrule.ir.values import Access, Block, Edge, Local, Value, current

INLINE_WORDS: Final = {"hint": "INLINE", "always": "ALWAYS_INLINE", "never": "NEVER_INLINE"}


def print_module(module: Module, notes: bool = False) -> str:
    """With `notes`, comments give each instruction's source line and what analysis has found."""
    speller = Speller(module)
    constants = [
        f".const {named('@', name)} <{speller.type(value.type)}> = {speller.literal(value)}"
        for name, value in module.constants.items()
    ]
    symbols = [_definition(symbol, speller, notes) for symbol in module.symbols.values()]
    symbols += [
        _words(".alias", named("@", name), _linkage(linkage), "=", named("@", target.name))
        for name, (target, linkage) in module.aliases.items()
    ]
    for word, listed in ("constructor", module.constructors), ("destructor", module.destructors):
        symbols += [f".{word} {priority} {named('@', run.name)}" for priority, run in listed]
    typedefs = [_typedef(name, type_, speller) for name, type_ in module.types.items()]
    # Spelling one invented type may invent more, which this loop then reaches.
    typedefs += [_typedef(name, type_, speller) for name, type_ in speller.invented]
    text = "\n\n".join(
        "\n".join(group).strip() for group in (typedefs, constants, symbols) if group
    )
    return text.replace("\n\n\n", "\n\n") + "\n"


def print_function(function: Function, notes: bool = False) -> str:
    return _definition(function, Speller(Module()), notes).lstrip()


def _words(*words: str) -> str:
    return " ".join(filter(None, words))


def _word_if(condition: object, word: str) -> str:
    return word if condition else ""


def _linkage(linkage: str) -> str:
    return _word_if(linkage != "public", linkage.upper())


def _typedef(name: str, type_: Type, speller: Speller) -> str:
    directive = ".funcsig" if isinstance(type_, Signature) else ".typedef"
    return f"{directive} {named('@', name)} = {speller.expanded(type_)}"


def _definition(symbol: Symbol, speller: Speller, notes: bool) -> str:
    name = named("@", symbol.name)
    if isinstance(symbol, Exposed):
        return f".expose {name} = {named('@', symbol.function.name)} #DEFAULT {symbol.cookie}"
    if isinstance(symbol, Global):
        if is_pointer(symbol.value.type):
            return _data(symbol)
        return f".global {name} <{speller.type(symbol.value.type.members[0])}>"
    assert isinstance(symbol, Function)
    heading = _words(
        name,
        _word_if(symbol.version, f"VERSION {_shortest_name(symbol.version, symbol.name)}"),
        _word_if(is_pointer(symbol.value.type), "NATIVE"),
        _linkage(symbol.linkage),
        INLINE_WORDS.get(symbol.inline, ""),
        _word_if(symbol.system, "SYSTEM"),
        _word_if(symbol.foreign, "FOREIGN"),
        f"<{speller.type(symbol.signature)}>",
    )
    if not symbol.blocks:
        return f".funcdecl {heading}"
    body = "\n".join(_BodyPrinter(symbol, speller, notes).lines())
    return f"\n.funcdef {heading} {{\n{body}\n}}\n"


def _shortest_name(name: str, scope: str) -> str:
    local = name.removeprefix(scope + ".")
    return named("@" if local == name else "%", local)


def _data(data: Global) -> str:
    pointers = " ".join(
        f"{pointer.offset} {named('@', pointer.target.name)} {pointer.addend}"
        for pointer in data.pointers
    )
    return _words(
        f".data {named('@', data.name)}",
        _linkage(data.linkage),
        _word_if(data.read_only, "READ_ONLY"),
        _word_if(data.foreign, "FOREIGN"),
        f"SIZE {data.size} ALIGN {data.align}",
        "" if data.data is None else "= " + quoted(bytes(data.data).rstrip(b"\0")),
        _word_if(pointers, f"POINTERS({pointers})"),
    )


class _Names:
    """Hands out names, keeping the source's where it can.

    One in `shared` is used outside its block, and must be unique within the function. Any other
    need only be unique within its block.
    """

    def __init__(self, function: Function, stem: str, shared: Collection[Value | Block]) -> None:
        self._source = function.names
        self._reserved = set(function.names.values())
        self._stem = stem
        self._shared = shared
        self._shared_names = {function.names.get(thing) for thing in shared}
        self._given: dict[Value | Block, str] = {}
        self._used: set[str] = set()
        self.used_in_block: set[str] = set()
        self._next_suffix: dict[str, int] = {}

    def __getitem__(self, thing: Value | Block) -> str:
        if thing not in self._given:
            name = self._source.get(thing)
            is_shared = thing in self._shared
            used = self._used if is_shared else self.used_in_block
            if not name or name in used or (not is_shared and name in self._shared_names):
                name = self._numbered(f"{name}." if name else self._stem)
            used.add(name)
            self._given[thing] = named("%", name)
        return self._given[thing]

    def _numbered(self, stem: str) -> str:
        suffix = self._next_suffix.get(stem, 0)
        while f"{stem}{suffix}" in self._reserved:
            suffix += 1
        self._next_suffix[stem] = suffix + 1
        return f"{stem}{suffix}"


class _BodyPrinter:
    def __init__(self, function: Function, speller: Speller, notes: bool) -> None:
        self.function = function
        self.speller = speller
        self.notes = notes
        self.labels = _Names(function, "b", set(function.blocks))
        self.shared: set[Value] = set()
        for block in function.blocks:
            self.labels[block]
            own = set(block.params)
            for inst in block.insts:
                own.update(rules.values_of(inst))
                for values in (inst.args, *(edge.args for edge in inst.exits)):
                    self.shared.update(value for value in map(current, values) if value not in own)
        self.variables = _Names(function, "", self.shared)

    def lines(self) -> Iterator[str]:
        for block in self.function.blocks:
            self.variables.used_in_block.clear()
            params = " ".join(self.speller.typed(p.type, self.variables[p]) for p in block.params)
            insts, caught = block.insts, ""
            if insts and insts[0].op is ops.EXCEPTION:
                insts, caught = insts[1:], f"[{self.variables[insts[0]]}]"
            heading = _words(
                f"{self.labels[block]}({params})", caught, _word_if(block.cold, "COLD")
            )
            yield f"  {heading}:"
            for inst in insts:
                yield "    " + self.statement(inst, block)

    def statement(self, inst: Value, block: Block) -> str:
        values = rules.values_of(inst)
        assigned = ""
        # The results of a terminator need no names if only its own exits take them.
        if values and not (len(inst.exits) > 1 and self.shared.isdisjoint(values)):
            names = " ".join(self.variables[value] for value in values)
            assigned = f"{names} =" if len(values) == 1 else f"({names}) ="
        label = ""
        if name := self.function.instruction_names.get(inst):
            scope = f"{self.function.version or self.function.name}.{self.labels[block][1:]}"
            label = f"[{_shortest_name(name, scope)}]"
        return _words(assigned, label, self.instruction(inst), self.note(inst))

    def note(self, inst: Value) -> str:
        place = f"{named('', inst.loc.file.rpartition('/')[2])}:{inst.loc.line}" if inst.loc else ""
        on_stack = isinstance(inst.aux, Local) and not inst.aux.escapes
        note = _words(place, _word_if(on_stack, "on the stack"))
        return _word_if(self.notes and note, f" // {note}")

    def operand(self, value: Value) -> str:
        value = current(value)
        if value.op is ops.CONST or value.op is ops.SYMBOL:
            return self.speller.constant(value)
        return self.variables[value]

    def operands(self, values: Iterable[Value]) -> str:
        return " ".join(map(self.operand, values))

    def free_operand(self, value: Value) -> str:
        """An operand whose type the context does not give."""
        value = current(value)
        text = self.operand(value)
        return self.speller.typed(value.type, text) if value.op is ops.CONST else text

    def edge(self, inst: Value, edge: Edge) -> str:
        own = rules.values_of(inst)
        args = (f"${own.index(arg)}" if arg in own else self.operand(arg) for arg in edge.args)
        return f"{self.labels[edge.target]}({' '.join(args)})"

    def angled(self, listed: Iterable[Type]) -> str:
        return f"<{self.speller.types(listed)}>"

    def instruction(self, inst: Value) -> str:
        op = inst.op
        exits = [self.edge(inst, edge) for edge in inst.exits]
        if not op.can_exit:
            return self.operation(inst, exits)
        clause = _word_if(exits, f"EXC({' '.join(exits)})")
        return _words(self.operation(inst, exits), clause, self.keep_alives(inst))

    def keep_alives(self, inst: Value) -> str:
        kept = inst.args[rules.operand_count(inst) :]
        return _word_if(kept, f"KEEPALIVE({' '.join(map(self.free_operand, kept))})")

    def operation(self, inst: Value, exits: Sequence[str]) -> str:
        op, args, aux = inst.op, inst.args, inst.aux
        match op.form:
            case "regular" if op.name.startswith(common.PREFIX):
                return self.common_instruction(inst)
            case "regular":
                spelled = rules.spelled_types(inst)
                extra = _summarised(aux) if op.privileged and aux is not None else ""
                angled = _word_if(spelled, self.angled(spelled))
                return _words(op.name, angled, self.operands(args), _word_if(extra, f"[{extra}]"))
            case "extractvalue" | "insertvalue":
                return f"{op.name} <{self.speller.type(args[0].type)} {aux}> {self.operands(args)}"
            case form if form in rules.LOCATED:
                return self.located(inst)
            case "call":
                return self.call(inst)
            case "branch" | "branch2" | "guard":
                return _words(op.name, self.operands(args), *exits)
            case "switch":
                return self.switch(inst, exits)
            case "ret":
                return f"RET {self.operands(args)}" if len(args) == 1 else self.listed("RET", args)
            case "throw" | "alias":
                return f"{op.name} {self.free_operand(args[0])}"
            case "fault":
                return f'FAULT "{aux}"'
            case "fence":
                return f"FENCE {aux.order}"
            case "memcopy":
                return f"MEMCOPY ALIGN {aux} {self.operands(args)}"
            case "local":
                size = _word_if(not args, f"SIZE {aux.size}")
                name = _word_if(aux.name, quoted(aux.name.encode(errors="replace")))
                return _words(op.name, size, f"ALIGN {aux.align}", name, self.operands(args))
            case "trap" | "watchpoint" | "wpbranch":
                return self.trap(inst, exits)
            case "newthread" | "swapstack":
                return self.binding(inst)
        return _words(op.name, *map(self.free_operand, args), *exits, f"[{_summarised(aux)}]")

    def listed(self, heading: str, values: Iterable[Value]) -> str:
        return f"{heading} ({self.operands(values)})"

    def common_instruction(self, inst: Value) -> str:
        op = inst.op
        flag = _word_if(op in (common.EXPOSE, common.UNEXPOSE), "[#DEFAULT]")
        spelled = self.speller.types(rules.spelled_types(inst))
        angled = f"<[{spelled}]>" if "S" in op.variables else _word_if(spelled, f"<{spelled}>")
        heading = _words("COMMINST", op.name, flag, angled)
        return self.listed(heading, inst.args) if inst.args else heading

    def located(self, inst: Value) -> str:
        op, aux = inst.op, inst.aux
        spelled = self.speller.types(rules.spelled_types(inst))
        return _words(
            op.name,
            _word_if(rules.through_pointer(inst), "PTR"),
            _summarised(aux) if isinstance(aux, Access) else "",
            f"<{spelled} {aux}>" if op is ops.GETFIELDIREF else f"<{spelled}>",
            self.operands(inst.args),
        )

    def call(self, inst: Value) -> str:
        op, call, callee = inst.op, inst.aux, inst.args[0]
        if is_pointer(callee.type) and not op.privileged:
            heading = f"{op.name} #DEFAULT {self.angled((callee.type, call.signature))}"
        else:
            convention = _word_if(call.convention != "ferrule", f"#{call.convention.upper()}")
            heading = _words(op.name, convention, self.angled((call.signature,)))
        passed = inst.args[1 : rules.operand_count(inst)]
        text = self.listed(f"{heading} {self.operand(callee)}", passed)
        return _words(text, _word_if(call.no_throw, "NO_THROW"))

    def switch(self, inst: Value, exits: Sequence[str]) -> str:
        (value,) = inst.args
        cases = "".join(
            f"\n      {case} {to}" for case, to in zip(inst.aux, exits[1:], strict=True)
        )
        return f"SWITCH {self.angled((value.type,))} {self.operand(value)} {exits[0]} {{{cases} }}"

    def trap(self, inst: Value, exits: Sequence[str]) -> str:
        if inst.op is ops.WPBRANCH:
            return _words("WPBRANCH", str(inst.aux), *exits)
        heading = "TRAP" if inst.aux is None else f"WATCHPOINT {inst.aux}"
        heading += " " + self.angled(result.type for result in inst.results)
        if inst.op is ops.TRAP:
            return heading
        enabled, disabled, *thrown = exits
        clause = _word_if(thrown, f"WPEXC({' '.join(thrown)})")
        return _words(heading, disabled, enabled, clause, self.keep_alives(inst))

    def binding(self, inst: Value) -> str:
        op, handover = inst.op, inst.aux
        stack, *handed = inst.args[: rules.operand_count(inst)]
        if op is ops.NEWTHREAD:
            local = handed.pop(0)
            is_absent = local.op is ops.CONST and local.type is REF
            clause = "" if is_absent else f"THREADLOCAL({self.free_operand(local)})"
        elif op is ops.LEAVESTACK:
            clause = "KILL_OLD"
        else:
            clause = f"RET_WITH {self.angled(result.type for result in inst.results)}"
        if handover.throws:
            passing = f"THROW_EXC {self.free_operand(handed[0])}"
        else:
            passing = self.listed(f"PASS_VALUES {self.angled(handover.passed)}", handed)
        name = "NEWTHREAD" if op is ops.NEWTHREAD else "SWAPSTACK"
        return _words(name, self.operand(stack), clause, passing)


def _summarised(aux: object) -> str:
    if not isinstance(aux, Access):
        return str(aux)
    return _words(
        _word_if(aux.trusted, "TRUSTED"),
        _word_if(aux.volatile, "VOLATILE"),
        _word_if(aux.weak, "WEAK"),
        _word_if(aux.order != "NOT_ATOMIC", aux.order),
        aux.failure_order,
        aux.operation,
    )
