"""Refuses code that the optimiser, or a pass that weakens checks, has left unsafe.

It is the reason that no pass before it has to be trusted, so it imports none of their analyses, not
even dominators.
"""

from __future__ import annotations

from ferrule.ir.module import Function
from ferrule.safety.validator.accesses import validate_accesses
from ferrule.safety.validator.confinement import validate_confinement


def validate(function: Function) -> None:
    validate_accesses(function)
    validate_confinement(function)
