"""Every pass, in order."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ferrule.ir.module import Function, Module
from ferrule.ir.printer import print_function, print_module
from ferrule.link.objects import Object, make_object
from ferrule.lower.legalise import legalise, prepare
from ferrule.opt import schedule
from ferrule.safety.capabilities import insert_checks
from ferrule.safety.elimination import eliminate_checks
from ferrule.safety.hoisting import hoist_checks
from ferrule.safety.merging import merge_checks
from ferrule.safety.polls import account_for_safepoints, insert_polls
from ferrule.safety.sharing import calls_setjmp, share_checks
from ferrule.safety.validator import validate
from ferrule.x64.code import MachineCode
from ferrule.x64.emit import emit_function
from ferrule.x64.listing import disassemble, print_trees
from ferrule.x64.prephi import lower_parameters, verify_pairs
from ferrule.x64.regalloc import allocate_registers
from ferrule.x64.regalloc.checker import AllocationChecker
from ferrule.x64.select import select_instructions
from ferrule.x64.switches import lower_switches
from ferrule.x64.trees import move_trees


def _ignore(name: str, function: Function) -> None:
    pass


@dataclass(frozen=True)
class Options:
    optimise: bool = True
    share: str = "full"  # how much of a check is shared: none, block, null, upper or full
    polls: bool = True  # whether loops have safepoints; needless if nothing can interrupt them
    check_allocation: bool = False  # run the register allocator's checker
    observe: Callable[[str, Function], None] = _ignore  # called after each pass, with its name


def optimise(module: Module, options: Options) -> None:
    (schedule.optimise_module if options.optimise else schedule.quick)(module, options.observe)


def _passes(function: Function, module: Module, options: Options) -> Iterator[str]:
    legalise(function, module)
    yield "lowered"
    insert_checks(function)
    yield "capabilities"
    if options.optimise:
        schedule.tidy_machine_form(function, options.observe)
    if options.polls:
        insert_polls(function)
    level = "none" if calls_setjmp(function) else options.share
    if level == "full" and options.optimise:
        merge_checks(function)
        eliminate_checks(function)
        hoist_checks(function)
    share_checks(function, level)
    yield "checks"
    validate(function)
    lower_switches(function)
    lower_parameters(function)
    yield "prephi"
    move_trees(function)
    yield "trees"


def compile_function(function: Function, module: Module, options: Options) -> MachineCode:
    for name in _passes(function, module, options):
        options.observe(name, function)
        if name == "prephi" and options.check_allocation:
            verify_pairs(function)
    machine = select_instructions(function)
    checker = AllocationChecker(machine) if options.check_allocation else None
    allocate_registers(machine)
    if checker:
        checker.check()
    return emit_function(machine)


def compile_functions(module: Module, options: Options) -> list[MachineCode]:
    optimise(module, options)
    if options.polls:
        account_for_safepoints(module)
    prepare(module)
    return [compile_function(function, module, options) for function in module.functions]


def compile_module(module: Module, options: Options) -> Object:
    return make_object(module, compile_functions(module, options))


def listing(module: Module, stage: str, options: Options) -> str:
    """The module as text after `stage`: optimised, asm, or a name that `_passes` yields."""
    if stage == "optimised":
        optimise(module, options)
        return print_module(module)
    texts = []

    def record(name: str, function: Function) -> None:
        if name == stage:
            texts.append((print_trees if stage == "trees" else print_function)(function))

    codes = compile_functions(
        module, Options(options.optimise, options.share, options.polls, observe=record)
    )
    return "\n".join(map(disassemble, codes) if stage == "asm" else texts)
