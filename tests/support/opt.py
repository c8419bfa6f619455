"""Optimise a module, see what is left, and hold it to the interpreter's account of the input."""

from collections import Counter

from ferrule.errors import Fault
from ferrule.formal.interpreter import Machine
from ferrule.frontends.c.driver import translate
from ferrule.frontends.mu.parser import parse
from ferrule.ir import cfg
from ferrule.ir.loops import LoopForest
from ferrule.ir.verifier import verify
from ferrule.opt.schedule import optimise_module

PRELUDE = """
void *malloc(unsigned long); void free(void *); void other(void *);
void *memcpy(void *, const void *, unsigned long); void *memset(void *, int, unsigned long);
#define NOINLINE __attribute__((noinline))
"""


def from_c(text):
    return translate([], ["-w", "-fwrapv"], sources={"test.c": PRELUDE + text})


def from_text(text):
    return parse(text, "test.uir")


def optimised(module, without=()):
    optimise_module(module, without=without)
    verify(module, privileged=True)
    return module


def outcome(module, name, *arguments):
    """The results of a call, or the kind of its fault."""
    try:
        results = Machine(module, steps=1_000_000).call(name, *arguments)
    except Fault as fault:
        return fault.kind
    return results[0] if len(results) == 1 else results


def instructions(function, *opcodes):
    return [inst for block in function.blocks for inst in block.insts if inst.op in opcodes]


def census(function):
    """How many instructions have each opcode, by name."""
    return Counter(inst.op.name for block in function.blocks for inst in block.insts)


def census_in_loops(function):
    sources = cfg.predecessors(function)
    innermost = LoopForest(sources, cfg.DominatorTree(sources)).innermost
    looping = (block for block in function.blocks if innermost[block.id])
    return Counter(inst.op.name for block in looping for inst in block.insts)


class Compared:
    """A module before and after optimisation. Calling it checks that the two agree."""

    def __init__(self, read, text, without=()):
        self.before = read(text)
        self.after = optimised(read(text), without)

    def __getitem__(self, name):
        return self.after.symbols[name]

    def __call__(self, name, *arguments):
        expected = outcome(self.before, name, *arguments)
        assert outcome(self.after, name, *arguments) == expected, (name, arguments)
        return expected
