"""Runs the formal form, one state transition at a time. This is the definition of the IR.

`step` is the whole machine; `numbers`, `operations` and `control` give each opcode's rule. Nothing
here is shared with the optimiser or the back end, so that they can be tested against it.
"""

from __future__ import annotations

import os
import sys
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO, Final

from ferrule.errors import Fault, FerruleError, LinkError
from ferrule.formal import control, libc, memory, numbers, operations
from ferrule.formal.desugar import desugar_function
from ferrule.formal.state import Capability, Frame, Object, Pointer, Stack, Stop, Tagged, Thread
from ferrule.ir import ops, rules, types
from ferrule.ir.module import Exposed, Function, Global, Module, Symbol
from ferrule.ir.types import I32, PTR, Type, is_pointer
from ferrule.ir.values import Block, Edge, Value

MAX_FRAMES: Final = 100_000
_TIME_SLICE: Final = 100  # steps
_TIMED_OUT: Final = (1 << 32) - 3
_FRAMES_SHOWN: Final = 16


class OutOfSteps(FerruleError):
    """The program ran for longer than it was allowed to."""


class Machine:
    """A verified module with its memory. A function is desugared when it is first called.

    `on_trap` is given a trap's global name and its keep-alives, and returns the trap's results.
    """

    def __init__(
        self,
        module: Module,
        *,
        steps: float = float("inf"),
        on_trap: Callable[[str, list[Any]], Sequence[Any]] | None = None,
        stdout: BinaryIO | None = None,
        stderr: BinaryIO | None = None,
    ) -> None:
        self.module = module
        self.steps_left = steps
        self.on_trap = on_trap
        self.memory = memory.Memory()
        self.library = libc.Library(self, stdout or sys.stdout.buffer, stderr or sys.stderr.buffer)
        self.thread = Thread(Stack())
        self.others: deque[Thread] = deque()
        self.watchpoints: set[int] = set()
        self.cells: set[Object] = set()
        self.pins: Counter[Object] = Counter()
        self.jumps: dict[int, tuple[Frame, Block, int, dict[Value, Any]]] = {}
        self._symbols: dict[str, Any] = {}
        self._formal: dict[Function, Function] = {}
        self._is_constructed = False

    def call(self, name: str, *arguments: Any) -> list[Any]:
        """Call a function with Python's numbers. Integers come back signed; a fault is raised."""
        function = self.function(name)
        signature = function.signature
        if len(arguments) != signature.count:
            expected = rules.counted(signature.count, "argument")
            raise FerruleError(f"{function} takes {expected}, not {len(arguments)}")
        results = self.run(function, list(map(_from_python, signature.params, arguments)))
        return list(map(_to_python, signature.results, results))

    def function(self, name: str) -> Function:
        function = self.module.symbols.get(name.removeprefix("@"))
        if not isinstance(function, Function) or not function.blocks:
            raise LinkError(f"no function is defined as {name}")
        return function

    def run(self, function: Function, arguments: list[Any]) -> list[Any]:
        """Run `function` on a new thread until that ends. Values are as `state` describes them."""
        if not self._is_constructed:
            self._is_constructed = True
            for _, constructor in sorted(self.module.constructors, key=lambda pair: pair[0]):
                self.run(constructor, [self.zero(type_) for type_ in constructor.signature.params])
        main = Thread(Stack())
        with self.running(main):
            self.push_frame(function, arguments)
            while main.results is None:
                for _ in range(_TIME_SLICE):
                    self.step()
                    if self.thread.results is not None or self.thread.waits_at is not None:
                        break
                if main.results is None:
                    self._switch_threads()
        return main.results

    # The transition.

    @property
    def frame(self) -> Frame:
        return self.thread.stack.frames[-1]

    def step(self) -> None:
        self.steps_left -= 1
        if self.steps_left < 0:
            raise OutOfSteps("the program did not finish within its limit of steps")
        frame = self.frame
        inst = frame.inst
        op = inst.op
        try:
            if op.form == "alias":
                self.resume([self.value_of(inst.args[0])])
                return
            operands = [frame.values[arg] for arg in inst.args]
            if op in operations.RULES:
                outcome = operations.RULES[op](self, inst, *operands)
                self.resume(outcome if inst.results else [outcome])
            elif op in control.RULES:
                control.RULES[op](self, inst, *operands)
            else:
                raise FerruleError(f"{self.position()}: the interpreter cannot run {op}")
        except Stop as stop:
            if not (stop.is_catchable and inst.exits and op.form != "call"):
                raise Fault(stop.kind, self._report(stop)) from None
            self.follow(inst.exits[1])

    def resume(self, results: Sequence[Any]) -> None:
        """Finish the top frame's instruction with these values. With no frame, the thread ends."""
        frames = self.thread.stack.frames
        if not frames:
            self.thread.results = list(results)
            return
        frame = frames[-1]
        inst = frame.inst
        frame.values.update(zip(rules.values_of(inst), results, strict=False))
        if inst.exits:
            self.follow(inst.exits[0])
        else:
            frame.at += 1

    def follow(self, edge: Edge) -> None:
        frame = self.frame
        passed = [frame.values[arg] for arg in edge.args]
        frame.block, frame.at = edge.target, 0
        frame.values = dict(zip(edge.target.params, passed, strict=True))

    def catch(self, exception: Object | None) -> None:
        """Send the top frame down its instruction's exceptional edge."""
        self.frame.caught = exception
        self.follow(self.frame.inst.exits[-1])

    # Frames.

    def push_frame(self, function: Function, arguments: list[Any], cookie: int = 0) -> None:
        frames = self.thread.stack.frames
        if len(frames) >= MAX_FRAMES:
            raise Stop("stack-overflow")
        if not function.blocks:
            raise Stop("bad-call", f"{function} is declared, but not defined")
        if function not in self._formal:
            self._formal[function] = Function(function.name, function.signature)
            desugar_function(function, self._formal[function], lambda constant: constant)
        formal = self._formal[function]
        values = dict(zip(formal.blocks[0].params, arguments, strict=True))
        frames.append(Frame(formal, formal.blocks[0], values, cookie=cookie))

    def pop_frame(self, stack: Stack | None = None) -> None:
        frame = (stack or self.thread.stack).frames.pop()
        for capability in (*frame.locals.values(), *frame.dynamic_locals):
            capability.ended = "use-after-return"

    def checked_callee(self, function: Function | None, signature: Type) -> Function:
        if function is None:
            raise Stop("null-pointer", "the function is NULL")
        if function.signature is not signature:
            raise Stop("bad-call", f"{function} is {function.signature}, not {signature}")
        return function

    def callee_at(self, pointer: Pointer) -> Capability:
        address, capability = pointer
        if not address:
            raise Stop("null-pointer", "the function is NULL")
        if not (capability and capability.function and capability.lower == address):
            raise Stop("bad-call", f"there is no function at {address:#x}")
        if capability.ended:
            raise Stop(capability.ended, f"{capability.function} is no longer exposed")
        return capability

    # Threads.

    @contextmanager
    def running(self, thread: Thread) -> Iterator[None]:
        previous, self.thread = self.thread, thread
        try:
            yield
        finally:
            self.thread = previous

    def wake(self, thread: Thread, outcome: int) -> None:
        thread.waits_at = None
        with self.running(thread):
            self.resume([outcome])

    def _switch_threads(self) -> None:
        others = self.others
        if self.thread.results is None:
            others.append(self.thread)
        chosen = next((thread for thread in others if thread.waits_at is None), None)
        if chosen is None:
            chosen = next((thread for thread in others if thread.may_time_out), None)
            if chosen is None:
                raise FerruleError("every thread is waiting on a futex")
            self.wake(chosen, _TIMED_OUT)
        others.remove(chosen)
        self.thread = chosen

    # Constants and symbols.

    def value_of(self, constant: Value) -> Any:
        if constant.op is ops.SYMBOL:
            return self._value_of_symbol(constant.aux)
        if isinstance(constant.aux, tuple):
            return tuple(map(self.value_of, constant.aux))
        if is_pointer(constant.type):
            return Pointer(constant.aux)
        return constant.aux if constant.type.count else self.zero(constant.type)

    def zero(self, type_: Type) -> Any:
        if type_.kind in types.MANAGED:
            return Tagged("fp", 0) if type_.kind == "tagref64" else None
        return memory.read(type_, Object(0, bytearray(type_.size)), 0)

    def _value_of_symbol(self, symbol: Symbol) -> Any:
        """A symbol gets its memory when it is first named, and so do those that it points to."""
        created: list[Global] = []

        def placed(symbol: Symbol) -> Any:
            if symbol.name not in self._symbols:
                self._symbols[symbol.name] = self._place(symbol)
                created.extend([symbol] if isinstance(symbol, Global) else [])
            return self._symbols[symbol.name]

        value = placed(symbol)
        for cell in created:
            for offset, target, addend in cell.pointers:
                object_ = self._symbols[cell.name].capability.object
                memory.write(PTR, object_, offset, placed(target).plus(addend))
        return value

    def _place(self, symbol: Symbol) -> Any:
        type_ = symbol.value.type
        if isinstance(symbol, Exposed):
            return self.entry_of(symbol.function, symbol.cookie)
        if isinstance(symbol, Function):
            return self.entry_of(symbol) if is_pointer(type_) else symbol
        assert isinstance(symbol, Global)
        if type_.kind == "iref":
            self.cells.add(cell := self.memory.new_managed(type_.members[0]))
            return memory.whole(cell)
        if symbol.data is None:
            return self.library.variable(symbol.name)
        capability = self.memory.new_native(symbol.size, "global", symbol.align)
        capability.object.data[: len(symbol.data)] = symbol.data
        capability.read_only = symbol.read_only
        return memory.start_of(capability)

    def entry_of(self, function: Function, cookie: int = 0) -> Pointer:
        capability = self.memory.new_native(0, "function")
        capability.function, capability.cookie = function, cookie
        return memory.start_of(capability)

    # Reports.

    def position(self) -> str:
        loc = self.frame.inst.loc
        return f"{loc.file}:{loc.line}" if loc else self.frame.function.name

    def _report(self, stop: Stop) -> str:
        lines = [stop.detail or "the program was stopped"]
        for frame in self.thread.stack.frames[: -_FRAMES_SHOWN - 1 : -1]:
            loc = frame.inst.loc
            while loc:
                lines.append(
                    f"    at {loc.function or frame.function.name} ({loc.file}:{loc.line})"
                )
                loc = loc.caller
        return "\n".join(lines)


def _from_python(type_: Type, value: Any) -> Any:
    if type_.kind == "int":
        return numbers.wrapped(type_, value)
    if type_.kind in types.FLOATS:
        return numbers.bits_of(type_, float(value))
    if type_.kind in types.AGGREGATES:
        return tuple(map(_from_python, types.parts(type_), value))
    return value


def _to_python(type_: Type, value: Any) -> Any:
    if type_.kind == "int":
        return numbers.signed(type_, value) if type_.count > 1 else value
    if type_.kind in types.FLOATS:
        return float(numbers.number_of(type_, value))
    if type_.kind in types.AGGREGATES:
        return tuple(map(_to_python, types.parts(type_), value))
    return value


def run_main(module: Module, argv: Sequence[str], **options: Any) -> int:
    """Run a C program to its end, and return its exit status. `options` are the `Machine`'s."""
    machine = Machine(module, **options)
    main, library = machine.function("main"), machine.library
    arguments = [len(argv), library.new_strings(map(os.fsencode, argv)), library.new_strings(())]
    given = zip(main.signature.params, (I32, PTR, PTR), arguments, strict=False)
    if main.signature.count > len(arguments) or any(own is not usual for own, usual, _ in given):
        raise LinkError(f"main cannot be called as {main.signature}")
    try:
        status = (*machine.run(main, arguments[: main.signature.count]), 0)[0]
    except libc.Exit as request:
        status = request.status
    for function in library.exit_functions():
        try:
            machine.run(function, [machine.zero(type_) for type_ in function.signature.params])
        except libc.Exit as request:
            status = request.status
    return int(status) & 0xFF
