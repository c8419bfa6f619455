"""Finds the optimiser's pass that broke a program, by interpreting the module after every pass."""

from __future__ import annotations

from collections.abc import Callable

from ferrule.errors import CompileError, Fault, InternalError
from ferrule.ir.module import Function, Module
from ferrule.ir.printer import print_function
from ferrule.ir.verifier import verify


class Bisector:
    """An observer for `pipeline.Options`. It raises an InternalError at the first wrong pass.

    `experiment` interprets the module and returns whatever must not change; so must not the kind of
    any fault. The interpreter runs no raw instruction, so observing ends at the pass named `last`.
    """

    def __init__(
        self, module: Module, experiment: Callable[[Module], object], last: str = "lowered"
    ) -> None:
        self.module = module
        self.experiment = experiment
        self.last = last
        self.is_over = False
        self.passes_checked = 0
        self.expected = self._outcome()
        self.texts = {function: print_function(function) for function in module.functions}

    def _outcome(self) -> object:
        try:
            return self.experiment(self.module)
        except Fault as fault:
            return f"a fault: {fault.kind}"

    def __call__(self, name: str, function: Function) -> None:
        self.is_over |= name == self.last
        if self.is_over:
            return
        before, after = self.texts.get(function, ""), print_function(function)
        self.texts[function] = after
        try:
            verify(self.module, privileged=True)
            outcome = self._outcome()
            problem = f"changed the result from {self.expected} to {outcome}"
        except CompileError as error:
            outcome, problem = error, f"left the module ill formed:\n{error}"
        if outcome != self.expected:
            heading = f"the pass {name!r} on {function} {problem}"
            raise InternalError(f"{heading}\n\nBefore:\n{before}\nAfter:\n{after}")
        self.passes_checked += 1
