"""A loaded C library, whose functions, globals, constants and types are its attributes."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection
from functools import partial
from typing import TYPE_CHECKING, Any, Final

from ferrule.errors import FerruleError
from ferrule.runtime.host import protocol
from ferrule.vm import c_calls, pointers
from ferrule.vm.c_types import CType
from ferrule.vm.entries import Function, described
from ferrule.vm.instance import Instance, Limits
from ferrule.vm.library_file import LibraryFile
from ferrule.vm.memory import Memory
from ferrule.vm.pointers import Pointer
from ferrule.vm.sharing import Loan

_SAME: Final[Any] = object()


class _Running:
    """A library from one start or reset until the next."""

    def __init__(self, file: LibraryFile, limits: Limits) -> None:
        self.file = file
        self.instance = Instance(file.image, limits)
        self.instance.recipe = start, (file, limits)
        self.memory = Memory(self.instance, lambda: file.shapes)
        self._functions: dict[str, Function] = {}
        self.instance.ask("run_constructors", self.instance.base)

    def function(self, name: str) -> Function:
        if name not in self._functions:
            row, code = self.file.interface["functions"][name], self.instance.symbols[name]
            type_ = self.file.types[row["type"]]
            details = row["names"], row["in_memory"], row.get("keeps", -1)
            self._functions[name] = c_calls.function(self.memory, name, code, type_, *details)
        return self._functions[name]

    def variable(self, name: str) -> tuple[Pointer, CType]:
        address = self.instance.symbols[name]
        type_ = self.file.types[self.file.interface["globals"][name]]
        return pointers.make(self.memory, type_, address, address, root=b"global"), type_

    def constant(self, kind: str, value: Any, type_index: int = 0) -> Any:
        if kind == "address":
            return self.memory.opaque(value, self.file.types[type_index].target)
        return float.fromhex(value) if kind == "float" else value


class Library:
    """What `load_c` and `load` give. One thread at a time runs in it, without the GIL.

    If C has a name that a method here has too, C's wins, and `Library.reset(lib)` still works.
    """

    def __init__(self, file: LibraryFile, limits: Limits) -> None:
        vars(self)["_running"] = _Running(file, limits)

    if TYPE_CHECKING:
        _running: _Running

    def __getattr__(self, name: str) -> Any:
        if name == "_running":
            raise AttributeError(name)
        running = self._running
        interface, types = running.file.interface, running.file.types
        constant = interface["constants"].get(name)
        symbol = constant[1] if constant and constant[0] == "function" else name
        if symbol in interface["functions"]:
            vars(self)[name] = function = running.function(symbol)
            return function
        if name in interface["globals"]:
            pointer, type_ = running.variable(name)
            return running.memory.read(pointer, 0, type_)
        if constant and constant[0] != "function":
            return running.constant(*constant)
        for spelled in name, f"struct {name}", f"union {name}":
            if spelled in types.names:
                return partial(Library.new, self, spelled)
        raise AttributeError(
            f"{running.file.name} has no public function, global, constant or type '{name}'",
            name=name,
            obj=self,
        )

    def __setattr__(self, name: str, value: Any) -> None:
        running = self._running
        if name not in running.file.interface["globals"]:
            raise AttributeError(f"{running.file.name} has no global '{name}' to assign")
        pointer, type_ = running.variable(name)
        running.memory.write(pointer, 0, type_, value)

    def __dir__(self) -> list[str]:
        interface = self._running.file.interface
        types = (name.split()[-1] for name in interface["type_names"] if "#" not in name)
        return list({*_METHODS, *types, *_c_names(self._running.file)})

    def __repr__(self) -> str:
        file = self._running.file
        name, count = os.path.basename(file.name), len(file.interface["functions"])
        return f"<ferrule.Library {name!r} with {count} functions>"

    def __reduce__(self) -> tuple[Any, ...]:
        """The code and its limits travel; the state does not."""
        return start, (self._running.file, self._running.instance.limits)

    def new(self, type_name: str, initial: Any = None, /, **fields: Any) -> Pointer:
        """A zeroed object that lives while Python or C can reach it.

        `new("int")` points to one int, `new("char *")` to one pointer, `new("double[8]")` and
        `new("int[]", [1, 2])` to an array, and `new("struct point", x=1)` to a struct.
        """
        if fields and initial is not None:
            raise TypeError("new() takes an initial value or fields, not both")
        return self._running.memory.new(
            self._running.file.types.parse(type_name), fields or initial
        )

    def cast(self, type_name: str, value: Pointer | int | None) -> Pointer | None:
        """The same pointer with another type. An integer gives one that reaches nothing."""
        type_ = self._running.file.types.parse(type_name)
        if type_.kind not in ("pointer", "array"):
            raise TypeError(f"cast() makes pointers and arrays, not {type_}")
        if isinstance(value, Pointer):
            cast = pointers.derived(value, 0, type_.target)
            return cast if type_.length is None else cast[: type_.length]
        if value is not None and not isinstance(value, int):
            raise TypeError(f"cast() takes a Pointer or an int, not {described(value)}")
        return self._running.memory.opaque(value or 0, type_.target)

    def sizeof(self, type_name: str) -> int:
        type_ = self._running.file.types.parse(type_name)
        if type_.size is None:
            raise TypeError(f"the size of {type_} is unknown")
        return type_.size

    def addressof(self, name: str) -> Pointer:
        """A pointer to a global or a function."""
        running = self._running
        if name in running.file.interface["globals"]:
            return running.variable(name)[0]
        if name not in running.file.interface["functions"]:
            raise AttributeError(f"{running.file.name} has no global or function '{name}'")
        type_ = running.file.types[running.file.interface["functions"][name]["type"]]
        return c_calls.function_pointer(running.memory, type_, running.function(name))

    def callback(self, type_name: str, function: Callable[..., Any] | None = None) -> Any:
        """A pointer to `function`, for where no prototype gives its type. Also a decorator."""
        type_ = self._running.file.types.parse(type_name)
        type_ = type_.target if type_.kind == "pointer" else type_
        if type_.kind != "function":
            raise TypeError(f"callback() takes the type of a function, not {type_name}")
        make = partial(c_calls.function_pointer, self._running.memory, type_)
        return make if function is None else make(function)

    def lend(self, buffer: Any) -> Loan:
        """Let C keep a pointer to `buffer` until the loan ends: `with lib.lend(data) as p:`."""
        return Loan(self._running.memory, buffer)

    def instance(
        self,
        *,
        allow: Collection[str] = _SAME,
        heap_limit: int | None = _SAME,
        timeout: float | None = _SAME,
    ) -> Library:
        """The same code with globals and a heap of its own. Limits not given stay as they are."""
        pairs = zip((allow, heap_limit, timeout), self._running.instance.limits, strict=True)
        chosen: list[Any] = [old if new is _SAME else new for new, old in pairs]
        return start(self._running.file, Limits.checked(*chosen))

    def reset(self) -> None:
        """Start afresh: globals as they were at first, an empty heap, and C's files closed.

        Earlier pointers and views can still be read, but no longer passed to C.
        """
        old = self._running.instance
        if old.watch.is_calling:
            raise FerruleError("a library cannot be reset from within one of its callbacks")
        new = _Running(self._running.file, old.limits)
        old.successor = lambda entry: new.function(entry.name)
        old.watch.attention[protocol.REPLACED] = True
        vars(self)["_running"] = new
        for name in [name for name in vars(self) if name != "_running"]:
            del vars(self)[name]
        if not old.watch.attention[protocol.TORN]:
            for loan in list(old.loans.values()):
                loan.release()
            old.ask("libc_release")

    def collect(self) -> None:
        """Collect garbage now."""
        self._running.memory.collect()


_METHODS: Final = frozenset(name for name in vars(Library) if not name.startswith("_"))


def _c_names(file: LibraryFile) -> set[str]:
    return {name for kind in ("functions", "globals", "constants") for name in file.interface[kind]}


def start(file: LibraryFile, limits: Limits) -> Library:
    """A new instance. Its class hides the methods whose names C has taken."""
    taken = {name: property(partial(_c_attribute, name)) for name in _METHODS & _c_names(file)}
    class_: type[Library] = type("Library", (Library,), taken) if taken else Library
    return class_(file, limits)


def _c_attribute(name: str, library: Library) -> Any:
    return library.__getattr__(name)
