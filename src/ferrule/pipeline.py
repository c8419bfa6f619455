"""Every pass, in order."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Final, NamedTuple

from ferrule.cycles import collecting_seldom
from ferrule.ir import raw
from ferrule.ir.module import Function, Module
from ferrule.link.objects import Object, make_object
from ferrule.lower.legalise import legalise, prepare
from ferrule.opt import schedule
from ferrule.safety.capabilities import insert_checks
from ferrule.safety.elimination import eliminate_checks
from ferrule.safety.hoisting import hoist_checks
from ferrule.safety.merging import merge_checks
from ferrule.safety.placement import place_locals
from ferrule.safety.polls import account_for_safepoints, insert_polls
from ferrule.safety.sharing import calls_setjmp, share_checks
from ferrule.safety.validator import validate
from ferrule.workers import map_forked
from ferrule.x64.code import MachineCode
from ferrule.x64.emit import emit_function
from ferrule.x64.prephi import lower_parameters, verify_pairs
from ferrule.x64.regalloc import allocate_registers
from ferrule.x64.select import select_instructions
from ferrule.x64.slots import align_shadow_accesses
from ferrule.x64.switches import lower_switches
from ferrule.x64.trees import move_trees
from ferrule.x64.wrapping import separate_returns

WORTH_FORKING: Final = 10_000  # instructions


def _ignore(name: str, function: Function) -> None:
    pass


class Options(NamedTuple):
    optimise: bool = True
    share: str = "full"  # how much of a check is shared: none, block, null, upper or full
    polls: bool = True  # whether loops have safepoints; needless if nothing can interrupt them
    jobs: int = 1  # processes to compile in; more than one forks, so the caller has no threads
    without: frozenset[str] = frozenset()  # passes to leave out, so their worth can be measured
    check_allocation: bool = False  # run the back end's own checkers
    observe: Callable[[str, Function], None] = _ignore  # called after each pass, with its name


@collecting_seldom()
def compile_module(module: Module, options: Options) -> Object:
    return make_object(module, compile_functions(module, options))


def optimise(module: Module, options: Options) -> None:
    passes = schedule.optimise_module if options.optimise else schedule.quick
    passes(module, options.observe, options.without)


def compile_functions(module: Module, options: Options) -> list[MachineCode]:
    optimise(module, options)
    if options.polls:
        account_for_safepoints(module)
    prepare(module)
    functions = module.functions
    for function in functions:
        legalise(function, module)
        options.observe("lowered", function)
    sizes = [sum(len(block.insts) for block in function.blocks) for function in functions]
    if options.jobs > 1 and sum(sizes) > WORTH_FORKING and options.observe is _ignore:
        return map_forked(partial(_compile_function, options), functions, sizes, options.jobs)
    return [_compile_function(options, function) for function in functions]


def _compile_function(options: Options, function: Function) -> MachineCode:
    def run(name: str, action: Callable[..., None], *arguments: object) -> None:
        action(function, *arguments)
        options.observe(name, function)

    if options.optimise and "place" not in options.without:
        place_locals(function)
    run("capabilities", insert_checks)
    if options.optimise:
        schedule.tidy_machine_form(function, options.observe, options.without)
    if options.polls:
        insert_polls(function)
    level = "none" if calls_setjmp(function) else options.share
    has_checks = any(inst.op is raw.CHECK for block in function.blocks for inst in block.insts)
    if options.optimise and level == "full" and has_checks:
        weakenings = {"merge": merge_checks, "eliminate": eliminate_checks, "measure": hoist_checks}
        for name, weaken in weakenings.items():
            if name not in options.without:
                run(name, weaken)
    run("checks", share_checks, level)
    validate(function)
    align_shadow_accesses(function)
    lower_switches(function)
    if options.optimise and "wrap" not in options.without:
        separate_returns(function)
    run("prephi", lower_parameters)
    if options.check_allocation:
        verify_pairs(function)
    run("trees", move_trees, "trees" not in options.without)
    machine = select_instructions(function)
    allocate_registers(machine, options.check_allocation)
    return emit_function(machine)


def listing(module: Module, stage: str, options: Options) -> str:
    """The module as text: "optimised", "asm", or as a pass after the optimiser left it."""
    from ferrule.ir.printer import print_function, print_module
    from ferrule.x64.listing import disassemble, print_trees

    if stage == "optimised":
        optimise(module, options)
        return print_module(module)
    texts = []

    def record(name: str, function: Function) -> None:
        if name == stage:
            texts.append((print_trees if stage == "trees" else print_function)(function))

    codes = compile_functions(module, options._replace(observe=record))
    return "\n".join(map(disassemble, codes) if stage == "asm" else texts)
