"""Holds the summary of each function of the C library against the runtime's code.

Escape analysis trusts those summaries, and the validator leaves the runtime alone. This follows
each parameter's capability, even as a plain integer, through all that the function calls.
"""

import re
from collections import defaultdict
from importlib import import_module

import pytest

from ferrule.frontends.system.dialect.marks import UNITS
from ferrule.frontends.system.driver import translate
from ferrule.ir import ops, raw
from ferrule.ir.types import is_pointer
from ferrule.runtime import build
from ferrule.runtime.threads import QUIET

pytestmark = pytest.mark.shared  # it translates the whole runtime

FORWARDING = (ops.PTRADD, ops.WITHADDRESS, raw.LOWER, raw.BASE, raw.FORGE, raw.POINTER)
STORING = (
    ops.STORE,
    ops.CMPXCHG,
    ops.ATOMICRMW,
    raw.WRITE,
    raw.WRITE_LOWER,
    raw.SWAP_IF,
    raw.UPDATE,
)

# Functions that store a capability where it does no harm, and why.
HARMLESS = {
    r"_formats\._rebuild_": "in a plan, which ends with the call",
    r"diagnostics\._error$": "among the arguments of a message",
    r"search\._descend$": "in the caller's own local",
    r"handles\.begin_call$": "it is a handle's, so not a local's",
    r"mappings\._permit$": "in a header, as a bound",
}
# Promises that hold for a reason that this analysis cannot see.
UNSEEN = {
    "getcwd": ["keeps 0"],  # it reallocates only what it allocated
    "mbstowcs": ["keeps 1"],  # in a local cursor
    "wcstombs": ["keeps 1"],
    "tdelete": ["keeps 1"],  # in its path
}


class Body:
    """Where a function's capabilities go, given what is known so far of its callees'."""

    def __init__(self, function, find):
        self.function = function
        self.origins, self.stored, self.calls, self.returns = defaultdict(list), [], [], []
        self.kept, self.given_back, self.runs_c = set(), set(), False
        self.is_harmless = any(re.search(pattern, function.name) for pattern in HARMLESS)
        self.lost_locals = []
        for block in function.blocks:
            for inst in block.insts:
                self._note(inst, find)
            for edge in inst.exits:
                for param, arg in zip(edge.target.params, edge.args, strict=True):
                    self.origins[param].append(arg)

    def _note(self, inst, find):
        op, args = inst.op, inst.args
        if op in FORWARDING or op is ops.SELECT:
            self.origins[inst] += args[1:] if op is ops.SELECT else args[:1]
        elif op in STORING or op is ops.PTRCAST:
            self.stored += [] if self.is_harmless else args[1:] or args
        elif op is ops.RET:
            self.returns.append(args)
        elif op.form == "call" and args[0].op is not ops.SYMBOL:
            self.stored += args[1:]
            self.runs_c |= is_pointer(args[0].type)
        elif op.form == "call" and not args[0].aux.foreign:
            name = args[0].aux.name
            if name.endswith("threads._block"):  # where a signal's handler may run
                self.runs_c |= args[1].op is not ops.CONST or args[1].aux != QUIET
            elif find(name):
                self.calls.append((inst, name))

    def _behind(self, values):
        found, pending = set(), list(values)
        while pending:
            if (value := pending.pop()) not in found:
                found.add(value)
                pending += self.origins.get(value, ())
        return found

    def _parameters_behind(self, values):
        found = self._behind(values)
        return {n for n, param in enumerate(self.function.blocks[0].params) if param in found}

    def update(self, bodies):
        before, stored = (self.kept, self.given_back, self.runs_c), list(self.stored)
        for call, name in self.calls:
            callee = bodies[name]
            self.runs_c |= callee.runs_c
            stored += [call.args[1 + n] for n in callee.kept]
            for place, result in enumerate(call.results):
                self.origins[result] = [
                    call.args[1 + n] for p, n in callee.given_back if p == place
                ]
        self.kept = self._parameters_behind(stored)
        outliving = self._behind(stored + [value for values in self.returns for value in values])
        self.lost_locals = [v for v in outliving if v.op is ops.LOCAL and not v.aux.escapes]
        self.given_back = {
            (place, n)
            for results in self.returns
            for place, result in enumerate(results)
            for n in self._parameters_behind([result])
        }
        return before != (self.kept, self.given_back, self.runs_c)


@pytest.fixture(scope="module")
def bodies():
    units = [import_module(unit).__name__ for unit in build._sources()]
    functions = {f.name: f for unit in units if unit in UNITS for f in translate(unit).functions}
    found = {name: Body(function, functions.get) for name, function in functions.items()}
    while sum(body.update(found) for body in found.values()):
        pass
    return found


def broken_promises(body, summary):
    pointers = {n for n, type_ in enumerate(body.function.signature.params) if is_pointer(type_)}
    allowed_back = summary.returned | summary.captured
    return [
        *(f"keeps {n}" for n in body.kept & pointers if not summary.captured >> n & 1),
        *(
            f"returns {n}"
            for _, n in body.given_back
            if n in pointers and not allowed_back >> n & 1
        ),
        *(["runs C"] if body.runs_c and not summary.frees else []),
        *(["returns"] if body.returns and not summary.returns else []),
    ]


def test_every_summary_is_kept(bodies):
    public = {name: body for name, body in bodies.items() if not name.startswith("ferrule:")}
    assert len(public) > 1000
    broken = {name: broken_promises(body, body.function.summary) for name, body in public.items()}
    assert {name: promises for name, promises in broken.items() if promises} == UNSEEN


def test_no_local_of_the_runtime_outlives_its_frame(bodies):
    assert [name for name, body in bodies.items() if body.lost_locals] == []


@pytest.mark.parametrize(
    ("name", "promise"),
    [("strtok", "keeps 0"), ("strchr", "returns 0"), ("qsort", "runs C"), ("read", "runs C")],
)
def test_a_false_summary_is_noticed(bodies, name, promise):
    summary = bodies[name].function.summary._replace(captured=0, returned=0, frees=False)
    assert promise in broken_promises(bodies[name], summary)
