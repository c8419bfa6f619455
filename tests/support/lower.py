"""Runs Mu text both natively and in the interpreter, which is its definition."""

import ferrule
from ferrule.errors import Fault
from ferrule.formal.interpreter import Machine
from ferrule.frontends.mu.parser import parse


def function(name, params, results, body):
    """`params` is like "i64 %a, double %b", and `results` like "i64 i1"."""
    pairs = [param.strip().rsplit(" ", 1) for param in params.split(",") if param]
    types = " ".join(type_ for type_, _ in pairs)
    entry = " ".join(f"<{type_}> {name}" for type_, name in pairs)
    return f".funcdef @{name} <({types}) -> ({results})> {{\n%entry({entry}):\n{body}\n}}\n"


def outcome(call, *args):
    """The results as a list, or the kind of the fault. NaNs are all alike, and zeros are not."""
    try:
        results = call(*args)
    except Fault as fault:
        return fault.kind
    if not isinstance(results, list | tuple):
        results = [] if results is None else [results]
    return [repr(value) if isinstance(value, float) else int(value) for value in results]


class Native:
    def __init__(self, text):
        self.vm = ferrule.VM()
        self.vm.load(text)

    def __call__(self, name, *args):
        return outcome(self.vm.function("@" + name), *args)


class Both(Native):
    """Calling it gives the outcome, having checked that the two agree on it."""

    def __init__(self, text):
        super().__init__(text)
        self.machine = Machine(parse(text, "test.uir"))

    def __call__(self, name, *args):
        defined = outcome(self.machine.call, name, *args)
        assert super().__call__(name, *args) == defined, f"@{name}{args}"
        return defined
