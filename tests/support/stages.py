"""A function as one pass of the pipeline leaves it."""

import contextlib

from ferrule.frontends.c.driver import translate
from ferrule.ir import raw
from ferrule.ir.checks import HIGH, LOW, NULL
from ferrule.pipeline import Options, compile_functions

PRELUDE = "void other(void); void free(void *); struct pair { long a, b, c; };\n"


class _Reached(Exception):
    pass


def from_c(text):
    return translate([], sources={"test.c": PRELUDE + text})


def after(stage, module, name="f", **options):
    def stop(finished, function):
        if finished == stage and function.name == name:
            raise _Reached

    with contextlib.suppress(_Reached):
        compile_functions(module, Options(**{"polls": False, **options}, observe=stop))
        raise AssertionError(f"{name} never reached {stage}")
    return module.symbols[name]


def instructions(function, *opcodes):
    return [inst for block in function.blocks for inst in block.insts if inst.op in opcodes]


def checks_in(text, **options):
    """A word for each check of `f`. An ordinary one is its tests: Null, Low, High, or Reused."""

    def word(inst):
        if inst.op is not raw.CHECK:
            return inst.op.name.removeprefix("CHECK_").lower()
        letters = {NULL: "N", LOW: "L", HIGH: "R" if inst.aux.reuses_upper else "H"}
        return "".join(letter for test, letter in letters.items() if inst.aux.tests & test)

    function = after("checks", from_c(text), **options)
    kinds = (
        raw.CHECK,
        raw.CHECK_OFFSET,
        raw.CHECK_INDEX,
        raw.CHECK_RANGE,
        raw.CHECK_CALL,
        raw.KEEP,
    )
    return " ".join(map(word, instructions(function, *kinds)))
