"""Ferrule: a memory-safe micro virtual machine for Mu IR and unmodified C."""

from importlib import import_module
from typing import TYPE_CHECKING

from ferrule.errors import BuildError, CompileError, Fault, FerruleError, LinkError

__version__ = "0.1.0"
__all__ = [
    "VM",
    "BuildError",
    "Bundle",
    "Client",
    "CompileError",
    "EndThread",
    "Exit",
    "Fault",
    "FerruleError",
    "Library",
    "LinkError",
    "Pointer",
    "Resume",
    "Throw",
    "load",
    "load_c",
    "view",
]

# Imported when first used, so that each command pays only for what it needs.
_HOMES = {
    "Bundle": "frontends.mu.builder",
    "VM": "vm.machine",
    **dict.fromkeys(("Client", "EndThread", "Resume", "Throw"), "vm.client"),
    "Exit": "vm.failures",
    "Library": "vm.library",
    "Pointer": "vm.pointers",
    "load": "vm.loading",
    "load_c": "vm.loading",
    "view": "vm.sharing",
}

if TYPE_CHECKING:
    from ferrule.frontends.mu.builder import Bundle
    from ferrule.vm.client import Client, EndThread, Resume, Throw
    from ferrule.vm.failures import Exit
    from ferrule.vm.library import Library
    from ferrule.vm.loading import load, load_c
    from ferrule.vm.machine import VM
    from ferrule.vm.pointers import Pointer
    from ferrule.vm.sharing import view
else:

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'ferrule' has no attribute '{name}'")
        globals()[name] = getattr(import_module(f"ferrule.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__():
        return __all__
