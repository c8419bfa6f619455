"""A VM: Mu bundles, compiled into this process."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import Final

from ferrule import pipeline
from ferrule.errors import CompileError, Diagnostic, LinkError
from ferrule.ir.module import Exposed, Function, Module, Symbol
from ferrule.ir.types import Type, is_pointer
from ferrule.link.image import Image
from ferrule.link.linker import Linker
from ferrule.link.objects import Object
from ferrule.lower.bundle import declare_pins
from ferrule.runtime import build
from ferrule.vm import entries, mu_values
from ferrule.vm.code import Code, undone_on_error
from ferrule.vm.compiling import Inputs, share_level
from ferrule.vm.instance import RUNTIME_ROOTS, Instance, Limits

_GLOBAL_NAME: Final = re.compile(r"@([\w.-]+)", re.ASCII)
_CODE_ROOM: Final = 1 << 30


class VM:
    """
    >>> vm = VM()
    >>> vm.load(text)
    >>> vm.function("@fib")(30)

    Each VM has its own globals and heap, which last until it and all its functions are dropped.
    `heap_limit` is in bytes, and `timeout` in seconds for each call.
    """

    def __init__(
        self,
        *,
        allow: Collection[str] = (),
        heap_limit: int | None = None,
        timeout: float | None = None,
        options: pipeline.Options | None = None,
    ) -> None:
        limits = Limits.checked(allow, heap_limit, timeout)
        self._options = options or pipeline.Options(share=share_level())
        image, linker = _runtime()
        self._instance = Instance(image, limits, _CODE_ROOM)
        self._instance.ask("run_constructors", self._instance.base)
        self._code = Code(self._instance, linker.copy())
        self._declared = Module()
        self._defined: set[str] = set()
        self._pinned: dict[str, Type] = {}
        self._functions: dict[str, entries.Function] = {}
        self._lock = threading.RLock()

    def __repr__(self) -> str:
        return f"<ferrule.VM with {len(self._defined)} functions>"

    def declarations(self) -> Module:
        """A new module that declares all that is loaded, in which to build the next bundle."""
        return self._declared.declarations()

    def load(self, bundle: str | Module, name: str = "<text>") -> None:
        """Verify and compile a bundle, which may use the earlier ones. Errors call its text `name`.

        A module is used up by this. After an error the VM is as it was.
        """
        with self._lock:
            self._add(self._read(bundle, name), name)

    def compile(
        self, bundle: str | Module, function: str, name: str = "<text>"
    ) -> entries.Function:
        """One function of a bundle whose names are not kept. It may use the loaded bundles.

        Its code and globals are freed once neither the result nor the program can reach them.
        """
        with self._lock:
            module = self._read(bundle, name)
            wanted = module.symbols.get(function.removeprefix("@"))
            if not isinstance(wanted, Function) or not wanted.is_defined:
                raise LinkError(f"{name} defines no function {function}")
            for symbol in module.functions:
                if symbol.name in self._declared.symbols:
                    raise _refusal(symbol, name, "is already declared in this VM")
            signature, lasts = wanted.signature, defines_native(module)
            on_free = self._rewrite(module, name)
            own_names = module.symbols.keys() - self._declared.symbols.keys()
            with undone_on_error(on_free):
                owner = self._compiled(module, name)
            (code,), root = self._code.link_nameless(
                owner, [wanted.name], own_names=own_names, lasts=lasts, on_free=on_free
            )
            return mu_values.function(self._instance, wanted.name, code, signature, root)

    def _rewrite(self, module: Module, name: str) -> Callable[[], None]:
        """What a subclass does to each bundle. Gives what it does when the bundle is freed."""
        return lambda: None

    def _compiled(self, module: Module, name: str) -> Object:
        module.types |= self._pinned
        pinned = declare_pins(module)
        owner = pipeline.compile_module(module, self._options)
        owner.name = name
        self._pinned |= pinned
        self._declared.types |= pinned
        return owner

    def _read(self, bundle: str | Module, name: str) -> Module:
        if isinstance(bundle, Module):
            from ferrule.ir.verifier import verify

            verify(bundle)
            self._check_declarations(bundle)
            return bundle
        from ferrule.frontends.mu.parser import parse

        # Declaring only what it mentions keeps a load's cost apart from how much is loaded.
        is_plain = '@"' not in bundle
        known = self._declaring(_GLOBAL_NAME.findall(bundle)) if is_plain else self.declarations()
        return parse(bundle, name, known)

    def _declaring(self, names: list[str]) -> Module:
        """As `declarations`, but only of these names and of what they lead to."""
        declared, chosen = self._declared, Module()
        values = []
        for name in dict.fromkeys(names):
            if name in declared.types:
                chosen.types[name] = declared.types[name]
            if name in declared.constants:
                values.append(chosen.constants.setdefault(name, declared.constants[name]))
            if name in declared.symbols:
                values.append(declared.symbols[name].value)
        for value in values:
            if isinstance(value.aux, tuple):
                values += value.aux
            elif isinstance(value.aux, Symbol):
                chosen.symbols[value.aux.name] = value.aux
                if isinstance(value.aux, Exposed):
                    values.append(value.aux.function.value)
        return chosen.declarations()

    def _add(self, module: Module, name: str) -> None:
        """Compile a module that is verified, or trusted."""
        for function in module.functions:
            if function.name in self._defined:
                raise _refusal(
                    function, name, "is already defined; only a ferrule.Client redefines"
                )
        declared = module.declarations()
        public = {key: each for key, each in declared.symbols.items() if each.linkage != "private"}
        defined = {function.name for function in module.functions} & public.keys()
        self._code.unlinked.append(self._compiled(module, name))
        self._declared.symbols |= public
        self._declared.types |= declared.types
        self._declared.constants |= declared.constants
        self._defined |= defined

    def load_c(self, *paths: str, source: str | None = None, flags: Sequence[str] = ()) -> None:
        """Compile C into this VM. Later bundles can name its functions, and CCALL them."""
        self.load(Inputs(paths, flags, {"<source>": source} if source else {}).module())

    def load_hail(self, text: str, name: str = "<text>") -> None:
        """Run a HAIL script, which allocates and fills objects of the loaded bundles' types."""
        from ferrule.frontends.mu.hail import parse_hail

        with self._lock:
            module = self.declarations()
            parse_hail(text, name, module)
            self._code.link_nameless(self._compiled(module, name))

    def _check_declarations(self, module: Module) -> None:
        """A module that was built apart has not seen what the VM declares."""
        for name, symbol in module.symbols.items():
            known = self._declared.symbols.get(name)
            if known is not None and (
                known.value.type is not symbol.value.type
                or getattr(known, "signature", None) is not getattr(symbol, "signature", None)
                or (symbol.is_defined and not isinstance(symbol, Function))
            ):
                raise LinkError(f"{symbol} is already declared in this VM, as something else")

    def function(self, name: str) -> entries.Function:
        """A loaded function as a Python one. Several results come back as a tuple."""
        name = name.removeprefix("@")
        with self._lock:
            if name not in self._functions:
                symbol = self._declared.symbols.get(name)
                if not isinstance(symbol, Function) or name not in self._defined:
                    raise LinkError(f"no function is defined as @{name}")
                code = self._address(name)
                self._functions[name] = mu_values.function(
                    self._instance, name, code, symbol.signature
                )
            return self._functions[name]

    def collect(self) -> None:
        """Collect garbage now, and code too unless another thread is loading some."""
        if self._lock.acquire(blocking=False):
            try:
                self._code.collect()
            finally:
                self._lock.release()
        self._instance.collect()

    def _address(self, name: str) -> int:
        symbols = self._instance.symbols
        if name not in symbols:
            with self._lock:
                try:
                    self._code.link([name, *sorted(self._defined - symbols.keys())])
                except LinkError:  # some other function awaits a later bundle
                    self._code.link([name])
        return symbols[name]


def defines_native(module: Module) -> bool:
    """Whether it has code or data whose address may be kept where no collection looks."""
    return any(
        symbol.is_defined and is_pointer(symbol.value.type) for symbol in module.symbols.values()
    )


def _refusal(function: Function, file: str, problem: str) -> CompileError:
    place = function.loc[:3] if function.loc else (file, 1, 1)
    return CompileError(Diagnostic(*place, f"{function} {problem}"))


@cache
def _runtime() -> tuple[Image, Linker]:
    """What every VM starts with. The rest of the runtime comes with the bundles that need it."""
    linker = Linker(build.find)
    return linker.link((), RUNTIME_ROOTS).image, linker
