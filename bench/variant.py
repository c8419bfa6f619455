"""Builds one program with some of the compiler switched off, and counts what its checks cost.

python -m bench.variant PROGRAM OUTPUT SHARE [PASS...]
"""

from __future__ import annotations

import gc
import json
import sys
from collections import Counter
from collections.abc import Callable
from unittest.mock import patch

from iced_x86 import Decoder

from bench.sources import PROGRAMS
from ferrule.ir.module import Module
from ferrule.link.files import write_output
from ferrule.link.objects import Object
from ferrule.pipeline import compile_module
from ferrule.vm.compiling import Inputs
from ferrule.vm.programs import executable
from ferrule.x64 import checks, emit, rooms
from ferrule.x64.emitter import Emitter
from ferrule.x64.machine import Instr

Expansion = Callable[[Emitter, Instr], None]


def build(words: list[str], output: str, share: str, without: frozenset[str]) -> Counter[str]:
    """Returns how many checks the program has, and how many instructions in line they take."""
    counts: Counter[str] = Counter()

    def counting(expand: Expansion) -> Expansion:
        def counted(emitter: Emitter, instr: Instr) -> None:
            start, jumps = emitter._mark()
            expand(emitter, instr)
            decoded = list(Decoder(64, bytes(emitter.text[start:])))
            counts["instructions"] += len(decoded) + emitter._mark()[1] - jumps
            counts["checks"] += instr.form.name.lower().startswith("check")

        return counted

    expansions = {
        form: counting(expand)
        for form, expand in emit._EXPANSIONS.items()
        if expand.__module__ in (checks.__name__, rooms.__name__)
    }

    class Variant(Inputs):
        def compile(self, module: Module, polls: bool = True) -> Object:
            self.declare(module)  # which may compile some of the runtime, so it is not counted
            with (
                patch.object(checks, "check", counting(checks.check)),
                patch.dict(emit._EXPANSIONS, expansions),
            ):
                return compile_module(module, self.options(polls)._replace(without=without))

    flags = [word for word in words if word.startswith("-")]
    inputs = Variant([word for word in words if word not in flags], flags, share=share)
    write_output(output, executable(inputs), executable=True)
    return counts


if __name__ == "__main__":
    gc.disable()
    name, output, share, *without = sys.argv[1:]
    print(json.dumps(build(PROGRAMS[name].compiler_words(), output, share, frozenset(without))))
