"""As much of `ferrule.Client` as the public bundles need, on the interpreter.

The interpreter runs every instruction. This adds only what a client does: it serves traps, reads
and replaces frames, names things, and converts values. Nothing is ever collected.
"""

from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

import ferrule
from ferrule.formal import memory, numbers, operations
from ferrule.formal.interpreter import Machine
from ferrule.formal.state import Pointer, Stack, Tagged, Thread
from ferrule.frontends.mu.hail import parse_hail
from ferrule.frontends.mu.parser import parse
from ferrule.ir import common, ops, rules, types
from ferrule.ir.module import Module
from ferrule.vm.client import Trap
from ferrule.vm.compiling import Inputs

TIME_SLICE = 100
BYTES = common.PREDEFINED["uvm.meta.bytes"]


@dataclass(eq=False)
class Handle:
    type: types.Type
    held: Any

    @property
    def _address(self):
        return operations.rank(self.held)

    def __eq__(self, other):
        return isinstance(other, Handle) and self._address == other._address

    def __hash__(self):
        return self._address


def to_python(type_, value):
    if type_.kind == "int":
        return numbers.signed(type_, value) if type_.count > 1 else value
    if type_.kind in types.FLOATS:
        return float(numbers.number_of(type_, value))
    if type_.kind in types.AGGREGATES:
        return tuple(map(to_python, types.parts(type_), value))
    if type_ is types.TAGREF64:
        if value.kind == "ref":
            return to_python(types.REF, value.payload), value.tag
        return to_python(types.DOUBLE if value.kind == "fp" else types.integer(52), value.payload)
    return None if value in (None, Pointer(0)) else Handle(type_, value)


def from_python(type_, value):
    if type_.kind == "int":
        return numbers.wrapped(type_, value)
    if type_.kind in types.FLOATS:
        return numbers.bits_of(type_, float(value))
    if type_.kind in types.AGGREGATES:
        return tuple(map(from_python, types.parts(type_), value))
    if isinstance(value, Handle):
        return value.held
    if type_ is types.TAGREF64:
        return Tagged("ref", from_python(types.REF, value[0]), value[1])
    return Pointer(value or 0) if types.is_pointer(type_) else None


class Cell:
    def __init__(self, type_, place, is_variable_part=False):
        self.type, self.place, self.is_variable_part = type_, place, is_variable_part
        self.iref = Handle(types.iref(type_), place)

    def __len__(self):
        return self.place.length

    def __getitem__(self, index):
        if self.is_variable_part:
            return Cell(self.type, memory.shift(self.place, index))
        members = self.type.members
        if self.type.count:
            return Cell(members[0], memory.element(self.place, self.type, index))
        is_variable = self.type.kind == "hybrid" and index == len(members) - 1
        return Cell(members[index], memory.field(self.place, self.type, index), is_variable)

    def __setitem__(self, index, value):
        self[index].value = value

    @property
    def value(self):
        if self.is_variable_part:
            return [self[index].value for index in range(len(self))]
        return to_python(rules.strong(self.type), memory.load(self.type, self.place))

    @value.setter
    def value(self, value):
        if not self.is_variable_part:
            memory.store(self.type, self.place, from_python(self.type, value))
        for index, element in enumerate(value if self.is_variable_part else ()):
            self[index] = element


class Frame(NamedTuple):
    stack: Handle
    version: str
    instruction: str | None
    keep_alives: tuple
    depth: int


class InterpretedClient:
    def __init__(self):
        self.machine = Machine(Module())
        self.machine.thread.results = []
        self.module = self.machine.module
        self.on_trap = None
        self._names = []
        self._numbers = count()

    def load(self, text, name="<text>"):
        parse(text, name, self.module)
        self.machine._formal.clear()  # running frames keep their versions
        for symbol in list(self.module.symbols.values()):
            if symbol.value.type.kind == "funcref" and not symbol.is_defined:
                self._define(symbol.name, symbol, is_pushed=False)

    def _define(self, name, target, is_pushed):
        """A function that stops at a trap and then becomes `target`."""
        number, signature = next(self._numbers), target.signature
        self.module.types[f"S{number}"] = signature
        self.module.types[f"R{number}"] = types.signature([], signature.results)
        self.module.types |= {f"P{number}.{n}": t for n, t in enumerate(signature.params)}
        indices = range(signature.count)
        args = " ".join(f"%{n}" for n in indices)
        if is_pushed:
            awaited = " ".join(f"@P{number}.{n}" for n in indices)
            start = f"<@R{number}> {{ %entry(): ({args}) = TRAP <{awaited}>"
        else:
            params = " ".join(f"<@P{number}.{n}> %{n}" for n in indices)
            start = f"<@S{number}> {{ %entry({params}): TRAP <> KEEPALIVE({args})"
        text = f".funcdef @{name} {start} TAILCALL <@S{number}> @{target.name} ({args}) }}"
        return parse(text, "<client>", self.module).symbols[name]

    def load_c(self, source):
        self.module.symbols |= Inputs((), (), {"<source>": source}).module().symbols

    def load_hail(self, text, name):
        self.machine.run(parse_hail(text, name, self.module), [])

    def function(self, name):
        function = self.machine.function(name)
        signature = function.signature

        def call(*arguments):
            passed = list(map(from_python, signature.params, arguments))
            return to_python(*signature.results, *self.machine.run(function, passed))

        return call

    def reference(self, name):
        value = self.module.symbols[name[1:]].value
        return Handle(value.type, self.machine.value_of(value))

    def new(self, type_, length=0):
        made = self.module.types[type_[1:]] if isinstance(type_, str) else type_
        return Handle(types.ref(made), self.machine.memory.new_managed(made, length))

    def cell(self, where):
        found = self.reference(where) if isinstance(where, str) else where
        place = memory.whole(found.held) if found.type.kind == "ref" else found.held
        return Cell(found.type.members[0], place)

    def collect(self):
        pass

    def enable_watchpoint(self, number):
        self.machine.watchpoints.add(number)

    def disable_watchpoint(self, number):
        self.machine.watchpoints.discard(number)

    def new_stack(self, name):
        function = self.machine.function(name)
        return Handle(types.STACKREF, Stack(awaits=function.signature.params, start=function))

    def frames(self, stack):
        for depth, frame in reversed(list(enumerate(stack.held.frames))):
            kept = frame.inst.args[rules.operand_count(frame.inst) :]
            name = frame.function.instruction_names.get(frame.inst)
            values = tuple(to_python(value.type, frame.values[value]) for value in kept)
            yield Frame(stack, f"@{frame.function.version}", name and f"@{name}", values, depth)

    def pop_frames_to(self, frame):
        while len(frame.stack.held.frames) > frame.depth + 1:
            self.machine.pop_frame(frame.stack.held)

    def push_frame(self, stack, name):
        waiting = self._define(f"pushed{next(self._numbers)}", self.machine.function(name), True)
        with self.machine.running(Thread(stack.held)):
            self.machine.push_frame(waiting, [])

    def start(self, name, *values):
        function, thread = self.machine.function(name), Thread(Stack())
        with self.machine.running(thread):
            self.machine.push_frame(
                function, list(map(from_python, function.signature.params, values))
            )
        self.machine.others.append(thread)

    def join(self):
        """A trap waits for the start of a time slice, so that the other threads run first."""
        machine = self.machine
        while machine.others or machine.thread.results is None:
            machine._switch_threads()
            for step in range(TIME_SLICE):
                if machine.thread.results is not None or machine.thread.waits_at is not None:
                    break
                inst = machine.frame.inst
                watchpoint = inst.aux if inst.op is ops.WATCHPOINT else 0
                if inst.op in (common.ID_OF, common.NAME_OF):
                    self._name(inst)
                elif inst.op is not ops.TRAP and watchpoint not in machine.watchpoints:
                    machine.step()
                elif step:
                    break
                else:
                    self._serve(watchpoint)

    def _name(self, inst):
        given = self.machine.frame.values[inst.args[0]]
        if inst.op is common.ID_OF:
            self._names.append(self.cell(Handle(types.ref(BYTES), given))[1].value)
            self.machine.resume([len(self._names)])
        else:
            name = self._names[given - 1]
            cell = self.cell(made := self.new(BYTES, len(name)))
            cell[0], cell[1] = len(name), name
            self.machine.resume([made.held])

    def _serve(self, watchpoint):
        machine = self.machine
        stack = Handle(types.STACKREF, machine.thread.stack)
        try:
            how = self.on_trap(Trap(next(self.frames(stack)), watchpoint))
        except ferrule.Throw as thrown:
            machine.catch(from_python(types.REF, thrown.exception))
            return
        awaited = [result.type for result in machine.frame.inst.results]
        if isinstance(how, ferrule.Resume):
            assert how.stack == stack
            values = how.values
        else:
            values = [how] if len(awaited) == 1 else how or ()
        machine.resume([from_python(*pair) for pair in zip(awaited, values, strict=True)])
