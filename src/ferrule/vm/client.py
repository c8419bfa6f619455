"""A VM with its client in the loop: traps, frames, replaceable functions, threads and memory.

Python runs only on the thread that calls into the VM. When another thread traps, or calls a bound
function, it waits for that thread to serve it: during a call, or in `join`.
"""

from __future__ import annotations

import ctypes
from _ctypes import CFuncPtr
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any, Final, NamedTuple

from ferrule import abi
from ferrule.errors import CompileError, Diagnostic, Fault, LinkError
from ferrule.frontends.mu.parser import parse
from ferrule.frontends.mu.scope import Scope
from ferrule.frontends.mu.tokens import Abandoned, Tokens
from ferrule.ir import rules, types
from ferrule.ir.module import Function, Module, Symbol
from ferrule.ir.types import I1, I8, I32, I64, REF, STACKREF, THREADREF, Signature, Type
from ferrule.link.objects import make_object
from ferrule.lower.control import expectation
from ferrule.lower.descriptors import descriptor
from ferrule.vm import mu_values, snippets
from ferrule.vm.cells import Cell
from ferrule.vm.code import undone_on_error
from ferrule.vm.frames import Frame, Walker
from ferrule.vm.grants import granting
from ferrule.vm.machine import VM, defines_native
from ferrule.vm.meta import Meta
from ferrule.vm.mu_values import Reference
from ferrule.vm.versions import RESERVED, Rewriter, Version, fresh_name

_ENDS, _RESUMES, _THROWS = range(3)
_ON_TRAP: Final = f"""
.funcsig @uvm.serve_trap.sig = (stackref i32) -> (i8 stackref ref<void>)
.funcdecl @uvm.serve_trap <@uvm.serve_trap.sig>
.funcdef @uvm.on_trap <@uvm.meta.trap_handler.sig> {{
  %entry(<stackref> %trapped <i32> %watchpoint <ref<void>> %unused):
    (%how %stack %box) = CALL <@uvm.serve_trap.sig> @uvm.serve_trap (%trapped %watchpoint)
    SWITCH <i8> %how %end() {{ {_RESUMES} %resume() {_THROWS} %throw() }}
  %end(): COMMINST @uvm.thread_exit
  %resume(): SWAPSTACK %stack KILL_OLD PASS_VALUES <ref<void>> (%box)
  %throw(): SWAPSTACK %stack KILL_OLD THROW_EXC %box
}}
.funcdef @uvm.take_traps <() -> ()> {{
  %entry():
    COMMINST @uvm.meta.set_trap_handler (@uvm.on_trap NULL)
    RET ()
}}
"""


class Resume(NamedTuple):
    """What a trap handler returns to carry on with `stack`, passing it `values`."""

    stack: Reference
    values: Sequence[Any] = ()


class Throw(Exception):
    """Raise it to throw a Mu exception: from a bound function, or into `stack` from a handler."""

    def __init__(self, exception: Reference | None, stack: Reference | None = None) -> None:
        super().__init__(exception)
        self.exception = exception
        self.stack = stack


class EndThread(Exception):
    """Raise it from a trap handler to end the thread that trapped."""


@dataclass
class Trap:
    frame: Frame
    watchpoint: int  # 0 for a TRAP, or a call of an undefined function

    @property
    def stack(self) -> Reference:
        return self.frame.stack


class Client(VM):
    """As a VM, but a function may be called before it is defined, and defined again.

    Calls between functions are therefore indirect and never inlined. `on_trap` is given a `Trap`,
    and returns the trap's results as a function would, or a `Resume`.
    """

    def __init__(self, *, on_trap: Callable[[Trap], Any] | None = None, **settings: Any) -> None:
        super().__init__(**settings)
        self.on_trap = on_trap
        self._versions: dict[str, Version] = {}
        self._services: dict[int, tuple[Signature, Callable[..., Any]]] = {}
        self._service_numbers = count()
        self._snippets = snippets.Snippets(self._install)
        self._unpackers: dict[tuple[Type, ...], str] = {}
        self._granted: list[object] = []
        self._references: dict[str, Reference] = {}
        self._meta = Meta(self)
        self._instance.on_poll = self._serve
        signature = types.signature([STACKREF, I32], [I8, STACKREF, REF])
        super().load(self._bound(RESERVED + "serve_trap", signature, self._serve_trap))
        self._install(parse(_ON_TRAP, "<client>"), RESERVED + "take_traps")()

    # Code.

    def load(self, bundle: str | Module, name: str = "<text>") -> None:
        """Frames that are running keep their versions. New calls get the ones defined here."""
        self._load(bundle, name)

    def _load(self, bundle: str | Module, name: str, service: int | None = None) -> None:
        """`service` is the number of a bound function that only this bundle calls."""
        with self._lock:
            module = self._read(bundle, name)
            forget_versions = self._rewrite(module, name)

            def on_free() -> None:
                forget_versions()
                if service is not None:
                    del self._services[service]

            defined = [symbol for symbol in module.symbols.values() if symbol.is_defined]
            lasts = defines_native(module) or any(each.linkage != "private" for each in defined)
            with undone_on_error(on_free):
                self._add(module, name)
            if defined and not lasts:  # it only redefines
                self._code.link_nameless(self._code.unlinked.pop(), on_free=on_free)
            else:
                self._code.link(sorted(self._defined - self._instance.symbols.keys()))

    def _rewrite(self, module: Module, name: str) -> Callable[[], None]:
        self._refuse_reserved_names(module, name)
        rewriter = Rewriter(module, self._defined, self._meta.function_for)
        rewriter.run()
        versions, added = self._versions, list(rewriter.versions)
        versions |= rewriter.versions

        def forget() -> None:
            for version in added:
                del versions[version]

        return forget

    def _refuse_reserved_names(self, module: Module, file: str) -> None:
        """A frame is read by its function's name, so no bundle may pass for a version."""
        for name, symbol in module.symbols.items():
            is_own = symbol.is_defined or name not in self._declared.symbols
            if name.startswith(RESERVED) and is_own:
                place = symbol.loc[:3] if symbol.loc else (file, 1, 1)
                message = f"{symbol}: names that start with @{RESERVED} are reserved"
                raise CompileError(Diagnostic(*place, message))

    def bind(self, name: str, function: Callable[..., Any], signature: str | None = None) -> None:
        """Define a Mu function by a Python one. With no `signature`, it must be declared."""
        of = self._signature(signature) if signature else self._function_symbol(name).signature
        service = self._new_service(of, function)
        self._load(snippets.asking(name.removeprefix("@"), of, service), "<text>", service)

    def grant(self, name: str, function: Any, signature: str) -> None:
        """Let later bundles CCALL a ctypes function. It is unchecked, and can corrupt anything."""
        is_native = isinstance(function, CFuncPtr)
        code = ctypes.cast(function, ctypes.c_void_p).value if is_native else None
        if not code:
            raise TypeError(f"expected a ctypes function, found {function!r}")
        module = granting(name.removeprefix("@"), code, self._signature(signature))
        with self._lock:
            self._check_declarations(module)
            self._refuse_reserved_names(module, "<grant>")
            self._add(module, "<grant>")
        self._granted.append(function)  # and so its library

    def _signature(self, text: str) -> Signature:
        found = self.type(text)
        if not isinstance(found, Signature):
            raise TypeError(f"expected a signature, found {found}")
        return found

    def _bound(self, name: str, signature: Signature, function: Callable[..., Any]) -> Module:
        return snippets.asking(name, signature, self._new_service(signature, function))

    def _new_service(self, signature: Signature, function: Callable[..., Any]) -> int:
        number = next(self._service_numbers)
        self._services[number] = signature, function
        return number

    def _install(self, module: Module, name: str) -> Callable[..., Any]:
        VM.load(self, module)
        return self.function(name)

    def _symbol(self, name: str) -> Symbol:
        symbol = self._declared.symbols.get(name.removeprefix("@"))
        if symbol is None:
            raise LinkError(f"nothing is declared as {name}")
        return symbol

    def _function_symbol(self, name: str) -> Function:
        symbol = self._symbol(name)
        if not isinstance(symbol, Function):
            raise LinkError(f"{symbol} is not a function")
        return symbol

    def reference(self, name: str) -> Reference:
        """A function's funcref, a global's iref, or an exposed function's pointer."""
        name = self._symbol(name).name
        if name not in self._references:
            getter = fresh_name("reference")
            module = snippets.constant(getter, self._declaring([name]).symbols[name])
            self._references[name] = self._install(module, getter)()
        return self._references[name]

    def _funcref(self, function: str | Reference) -> Reference:
        found = self.reference(function) if isinstance(function, str) else function
        if not isinstance(found, Reference) or found.type.kind != "funcref":
            raise TypeError(f"expected a function's name or a funcref, found {function!r}")
        return found

    # Memory.

    def type(self, text: str | Type) -> Type:
        """A type or a signature, by its name or written out."""
        if isinstance(text, Type):
            return text
        tokens = Tokens(text, "<type>")
        try:
            found = Scope(tokens, self._declared).type()
            if tokens.peek():
                tokens.unexpected("the end of the type")
        except Abandoned:
            found = types.VOID
        tokens.raise_problems()
        return found

    def new(self, type_: str | Type, length: int = 0) -> Reference:
        """A zeroed object. `length` is that of a hybrid's variable part."""
        made = self.type(type_)
        if isinstance(made, Signature) or (length and made.kind != "hybrid"):
            raise TypeError(f"cannot make a {made}{f' of length {length}' if length else ''}")
        text = "NEWHYBRID <@T0 i64> %0" if made.kind == "hybrid" else "NEW <@T0>"
        return self._make(text, [I64], types.ref(made), made)(length)

    def cast(self, reference: Reference, type_: str | Type) -> Reference:
        """REFCAST, to a whole type such as "ref<@node>"."""
        to, source = self.type(type_), _checked(reference, "ref", "iref", "funcref").type
        if to.kind != source.kind:
            raise TypeError(f"cannot cast a {source} to a {to}")
        return self._make("REFCAST <@T0 @T1> %0", [source], to, source, to)(reference)

    def cell(self, where: str | Reference) -> Cell:
        """A global by its name, or what a ref or an iref leads to."""
        found = _checked(self.reference(where) if isinstance(where, str) else where, "ref", "iref")
        (held,) = found.type.members
        if found.type.kind == "iref" and held.kind != "hybrid":
            return Cell(self._snippets, found)
        if found.type.kind == "iref":
            raise TypeError("a hybrid's cell is reached from its ref")
        iref = self._make("GETIREF <@T0> %0", [found.type], types.iref(held), held)(found)
        if held.kind != "hybrid":
            return Cell(self._snippets, iref)
        length = self._snippets.instruction([found.type], I64, "GETLENGTH <@T0> %0", held)(found)
        return Cell(self._snippets, iref, length)

    def _make(
        self, text: str, params: Sequence[Type], result: Type, *named: Type
    ) -> Callable[..., Reference]:
        made: Callable[..., Reference] = self._snippets.instruction(params, result, text, *named)
        return made

    # Stacks and threads.

    def new_stack(self, function: str | Reference) -> Reference:
        funcref = self._funcref(function)
        text = "COMMINST @uvm.new_stack <[@T0]> (%0)"
        return self._make(text, [funcref.type], STACKREF, *funcref.type.members)(funcref)

    def kill_stack(self, stack: Reference) -> None:
        self._snippets.get([STACKREF], [], "COMMINST @uvm.kill_stack (%0)\nRET ()")(stack)

    def start(self, what: str | Reference, *values: Any, local: Reference | None = None) -> Any:
        """Start a thread: on a ready stack, or on a new one for a function. Gives its threadref."""
        is_stack = isinstance(what, Reference) and what.type is STACKREF
        stack = what if is_stack and isinstance(what, Reference) else self.new_stack(what)
        text = "NEWTHREAD %0 THREADLOCAL(%1) PASS_VALUES <ref<void>> (%2)"
        start = self._make(text, [STACKREF, REF, REF], THREADREF)
        return start(stack, local, self._prepare(stack, values))

    def join(self) -> None:
        """Wait for every thread to end, serving their traps. Raises the first fault of any."""
        self._service("join", [], [])()

    def frames(self, stack: Reference) -> Iterator[Frame]:
        """The frames of a ready stack, the latest first."""
        frame: Frame | None = self._walker.top(stack)
        while frame:
            yield frame
            frame = self._walker.below(frame)

    def pop_frames_to(self, frame: Frame) -> None:
        """Drop the frames above `frame`. Its stack then expects what `frame` does."""
        self._walker.pop_to(frame, self._descriptor(expectation(frame.expects)))

    def push_frame(self, stack: Reference, function: str | Reference) -> None:
        """Have `stack` resume by calling `function`, which must return what it expected."""
        funcref = self._funcref(function)
        body = "COMMINST @uvm.meta.push_frame <[@T0]> (%0 %1)\nRET ()"
        self._snippets.get([STACKREF, funcref.type], [], body, *funcref.type.members)(
            stack, funcref
        )

    def enable_watchpoint(self, number: int) -> None:
        self._snippets.get([I32], [], "COMMINST @uvm.meta.enable_watchpoint (%0)\nRET ()")(number)

    def disable_watchpoint(self, number: int) -> None:
        self._snippets.get([I32], [], "COMMINST @uvm.meta.disable_watchpoint (%0)\nRET ()")(number)

    def _prepare(self, stack: Reference, values: Sequence[Any]) -> Reference:
        """Make `stack` take one ref, which stands for `values`, and give that."""
        expects = self._walker.top(stack).expects
        if len(values) != len(expects):
            expected = rules.counted(len(expects), "value")
            raise TypeError(f"the stack expects {expected}, not {len(values)}")
        box: Reference = self._snippets.packing(expects)(*values)
        if expects not in self._unpackers:
            name = self._unpackers[expects] = fresh_name("unpack")
            VM.load(self, snippets.unpacking(name, expects))
        self.push_frame(stack, self._unpackers[expects])
        return box

    # Serving the program.

    def _service(self, name: str, params: list[Type], results: list[Type]) -> Callable[..., Any]:
        code = self._address(f"{abi.RUNTIME_PREFIX}client_{name}")
        return mu_values.function(self._instance, name, code, types.signature(params, results))

    @cached_property
    def _walker(self) -> Walker:
        def parameters(name: str) -> tuple[Type, ...]:
            return self._function_symbol(name).signature.params

        return Walker(self._instance, self._service, self._versions, parameters)

    def _descriptor(self, type_: Type) -> int:
        module = Module()
        name = descriptor(module, type_).name
        if name not in self._instance.symbols:
            with self._lock:
                self._code.unlinked.append(make_object(module, []))
        return self._address(name)

    @cached_property
    def _requests(self) -> tuple[Callable[..., Any], Callable[..., Any]]:
        next_request = self._service("next_request", [], [I64, I64, REF])
        return next_request, self._service("answer", [I64, I1], [])

    def _serve(self) -> None:
        next_request, answer = self._requests
        request = -1
        while request:
            request, service, box = next_request()
            is_served = False
            try:
                if box:
                    self._call_bound(service, box)
                is_served = True
            finally:
                if request:
                    answer(request, is_served)

    def _call_bound(self, service: int, box: Reference) -> None:
        of, function = self._services[service]
        arguments = self._snippets.arguments(of)(box)
        try:
            returned = function(*_as_sequence(arguments, of.count))
        except Throw as thrown:
            self._snippets.throwing(of)(thrown.exception, box)
        else:
            self._snippets.results(of)(*_as_sequence(returned, len(of.results)), box)

    def _serve_trap(self, stack: Reference, watchpoint: int) -> tuple[int, Any, Any]:
        trap = Trap(self._walker.top(stack), watchpoint)
        if self.on_trap is None:
            problem = "reached a trap" if trap.frame.version else "is not defined"
            raise Fault("bad-call", f"{trap.frame.function} {problem}, and there is no handler")
        try:
            how = self.on_trap(trap)
        except EndThread:
            return _ENDS, None, None
        except Throw as thrown:
            return _THROWS, thrown.stack or stack, thrown.exception
        if not isinstance(how, Resume):
            how = Resume(stack, _as_sequence(how, len(trap.frame.expects)))
        return _RESUMES, how.stack, self._prepare(how.stack, how.values)


def _as_sequence(returned: Any, count: int) -> Sequence[Any]:
    """Values as a function returns them: None for none, and a tuple for several."""
    if count == 1:
        return (returned,)
    values = () if returned is None else returned
    if not isinstance(values, tuple | list) or len(values) != count:
        raise TypeError(f"expected {rules.counted(count, 'value')}, found {returned!r}")
    return values


def _checked(reference: object, *kinds: str) -> Reference:
    if not isinstance(reference, Reference) or reference.type.kind not in kinds:
        raise TypeError(f"expected a {' or a '.join(kinds)}, found {reference!r}")
    return reference
