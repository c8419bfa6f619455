"""Small hand-assembled objects, so that the linker is tested apart from the compiler."""

import ctypes

from ferrule.ir import types
from ferrule.ir.module import Function, Global, Module, StoredPointer, Summary
from ferrule.ir.values import Location
from ferrule.link.linker import Linker
from ferrule.link.loader import Region
from ferrule.link.objects import make_object
from ferrule.x64.code import MachineCode, Relocation

NOTHING = types.signature([], [types.I32])


def code(name, *parts, **fields):
    """Each part is hexadecimal text, or a relocation's kind and target."""
    text, relocations = b"", []
    for part in parts:
        if isinstance(part, str):
            text += bytes.fromhex(part)
        else:
            kind, target = part
            relocations.append(
                Relocation(len(text), kind, target, 0 if kind == "signature" else -4)
            )
            text += bytes(4)
    return MachineCode(name, text, relocations, **fields)


class Unit:
    """One source file's worth of symbols."""

    def __init__(self, file="unit.c"):
        self.file = file
        self.module = Module()
        self.codes = []

    def declare(self, name, signature=NOTHING, linkage="public", summary=None, line=1):
        function = Function(name, signature, linkage=linkage, loc=self.at(line, name))
        function.summary = summary or Summary()
        self.module.symbols[name] = function
        return function

    def at(self, line, function=""):
        return Location(self.file, line, 1, function)

    def function(self, name, *parts, lines=(), **declared):
        self.declare(name, **declared)
        self.codes.append(code(name, *parts, lines=[(at, self.at(line)) for at, line in lines]))
        return self

    def returning(self, name, number, **declared):
        return self.function(name, "b8" + number.to_bytes(4, "little").hex() + "c3", **declared)

    def calling(self, name, callee, **declared):
        if callee not in self.module.symbols:
            self.declare(callee)
        return self.function(name, "e9", ("call", callee), **declared)

    def variable(self, name, data=b"", size=8, align=8, linkage="public", read_only=False, to=()):
        made = self.module.symbols[name] = Global(name, size, align, linkage=linkage)
        made.data, made.read_only = data, read_only
        made.pointers = [StoredPointer(at, self.module.symbols[n], add) for at, n, add in to]
        return self

    def object(self):
        return make_object(self.module, self.codes, self.file)


def runtime_of(*objects):
    return {name: owner for owner in objects for name in owner.exports}.get


class Loaded:
    """Images in a region of this process."""

    def __init__(self, *runtime):
        self.linker = Linker(runtime_of(*runtime))
        self.region = Region(1 << 26)
        self.addresses = {}

    def add(self, program, roots, members=(), libraries=()):
        def reserve(size, align):
            self.base = self.region.reserve(size, align)
            return self.base

        self.image = self.linker.link(program, roots, members, reserve, libraries).image
        self.region.load(self.image, self.base)
        self.addresses.update((name, self.base + at) for name, at in self.image.symbols.items())
        return self

    def call(self, name):
        return ctypes.CFUNCTYPE(ctypes.c_long)(self.addresses[name])()


def word(address):
    return ctypes.c_uint64.from_address(address).value
