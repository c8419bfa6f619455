"""The simplifier's rewrite rules, by subject.

A constant operand is on the right by the time a rule sees it. Each rule gives something strictly
simpler or moves a constant outwards, so rewriting ends, a few steps deep. In machine form a rule
emits only what machine form allows.
"""

from typing import Final

from ferrule.opt.rules import arithmetic, bitwise, comparisons, conversions, division, pointers

RULES: Final = {
    op: rule
    for subject in (arithmetic, bitwise, comparisons, conversions, division, pointers)
    for op, rule in subject.RULES.items()
}
