"""The optimiser's passes, in order.

Each entry point takes `observe`, which is called after every pass that ran, and `without`, the
names of passes to leave out so that their worth can be measured.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import cache, partial
from typing import Final

from ferrule.ir import raw
from ferrule.ir.module import Function, Module
from ferrule.opt.arguments import trim_arguments
from ferrule.opt.calls import callees_first, is_mu, resumes
from ferrule.opt.cold import mark_cold_blocks
from ferrule.opt.conditions import split_conditions
from ferrule.opt.diamonds import select_in_diamonds
from ferrule.opt.dispatch import switch_on_indices
from ferrule.opt.escape import analyse_escapes
from ferrule.opt.exits import split_side_exits
from ferrule.opt.exposure import drop_needless_exposure
from ferrule.opt.fill import fill_by_copying
from ferrule.opt.flow import straighten
from ferrule.opt.frames import frames_are_seen
from ferrule.opt.hoist import hoist_invariants
from ferrule.opt.inline import Inliner
from ferrule.opt.jump_threading import thread_jumps
from ferrule.opt.lend import lend_locals
from ferrule.opt.membership import merge_comparisons
from ferrule.opt.nests import Nest, has_cycle
from ferrule.opt.promote import promote_locals
from ferrule.opt.read_only import find_constant_globals
from ferrule.opt.rotate import rotate_loops
from ferrule.opt.simplify import simplify
from ferrule.opt.sink import sink_values
from ferrule.opt.symbols import count_mentions, drop_unreachable_symbols
from ferrule.opt.tail_recursion import loop_tail_recursion
from ferrule.opt.unroll import peel_loops, repeat_loops, unroll_loops
from ferrule.opt.widen import widen_variables

Observer = Callable[[str, Function], None]

PASSES: Final = (
    *("promote", "arguments", "read-only", "cold", "inline", "thread", "simplify", "memory"),
    *("tail-recursion", "exposure", "escape", "unfold", "dispatch", "lend", "membership"),
    *(
        "select",
        "rotate",
        "unroll",
        "hoist",
        "peel",
        "widen",
        "fill",
        "repeat",
        "conditions",
        "sink",
    ),
)
_UNFOLDINGS: Final = 2


class _Runner:
    def __init__(self, observe: Observer | None, without: Collection[str]) -> None:
        self._observe = observe
        self.without = without

    def __call__(self, name: str, action: Callable[[Function], object], function: Function) -> bool:
        """Returns whether the pass says that it changed anything."""
        if name in self.without:
            return False
        changed = action(function)
        if self._observe is not None and changed is not False:
            self._observe(name, function)
        return bool(changed)

    def tidy(self, function: Function) -> None:
        self("simplify", partial(simplify, memory="memory" not in self.without), function)


def quick(module: Module, observe: Observer | None = None, without: Collection[str] = ()) -> None:
    """Only what makes the rest of the compiler faster than it would be without."""
    run = _Runner(observe, without)
    for function in module.functions:
        split_side_exits(function)
        if not resumes(function):
            run("promote", promote_locals, function)
    _settle_locals(module, run)


def optimise_module(
    module: Module, observe: Observer | None = None, without: Collection[str] = ()
) -> None:
    run = _Runner(observe, without)
    # After a longjmp only memory holds what the program left there, so these stay as written.
    untouchable = set()
    for function in module.functions:
        split_side_exits(function)
        if resumes(function):
            untouchable.add(function)
        else:
            run("exposure", drop_needless_exposure, function)
            run("promote", promote_locals, function)
    mentions = drop_unreachable_symbols(module)
    if "arguments" not in without and trim_arguments(module, count_mentions(module, mentions)):
        mentions = drop_unreachable_symbols(module)
    if "read-only" not in without:
        find_constant_globals(module, mentions)
    keeps_frames = frames_are_seen(module)
    inliner = Inliner(count_mentions(module, mentions), leaves_only=keeps_frames)
    for group in callees_first(module.functions, mentions):
        for function in group:
            if function not in untouchable:
                _optimise_function(function, inliner, keeps_frames, run)
            if "escape" not in without:
                analyse_escapes([function])
            inliner.offer(function)
    drop_unreachable_symbols(module)
    for function in module.functions:
        if function not in untouchable:
            _finish_function(function, inliner, run)
    _settle_locals(module, run)


def _optimise_function(
    function: Function, inliner: Inliner, keeps_frames: bool, run: _Runner
) -> None:
    """What makes a function smaller, and so is done before its callers decide to inline it."""
    run("cold", mark_cold_blocks, function)
    if run("inline", inliner.inline_calls, function):
        run("promote", promote_locals, function)
    straighten(function)
    run("thread", thread_jumps, function)
    run.tidy(function)
    changed = run("inline", inliner.inline_revealed_calls, function)
    changed |= run("promote", promote_locals, function)
    changed |= run("thread", thread_jumps, function)
    if changed:
        run.tidy(function)
    if not keeps_frames and run("tail-recursion", loop_tail_recursion, function):
        run.tidy(function)
    run("cold", mark_cold_blocks, function)


def _finish_function(function: Function, inliner: Inliner, run: _Runner) -> None:
    """What makes it larger, or would hide branches from threading in its callers."""
    for _ in range(_UNFOLDINGS):
        if run("unfold", inliner.unfold, function):
            run.tidy(function)
    is_untidy = run("dispatch", switch_on_indices, function)
    is_untidy |= run("lend", lend_locals, function)
    run("membership", merge_comparisons, function)
    run("select", select_in_diamonds, function)
    if has_cycle(function):
        _optimise_loops(function, is_untidy, run)
    elif is_untidy:
        run.tidy(function)
    run("conditions", split_conditions, function)
    run("sink", sink_values, function)


def _optimise_loops(function: Function, is_untidy: bool, run: _Runner) -> None:
    nest = cache(partial(Nest, function))

    def reshape(name: str, action: Callable[[Nest], bool], tidy_anyway: bool = False) -> bool:
        changed = run(name, lambda _: action(nest()), function)
        if changed or tidy_anyway:
            run.tidy(function)
            nest.cache_clear()
        return changed

    reshape("rotate", rotate_loops, is_untidy)
    if reshape("unroll", unroll_loops) and run("promote", promote_locals, function):
        run.tidy(function)
    run("hoist", lambda _: hoist_invariants(nest()), function)
    reshape("peel", peel_loops)
    run("widen", widen_variables, function)
    if is_mu(function):
        reshape("fill", fill_by_copying)
        reshape("repeat", repeat_loops)


def _settle_locals(module: Module, run: _Runner) -> None:
    """Comes last, so that what it finds is true of the code that the validator will see."""
    mentions = drop_unreachable_symbols(module)
    if "escape" not in run.without:
        for group in callees_first(module.functions, mentions):
            analyse_escapes(group)


def tidy_machine_form(
    function: Function, observe: Observer | None = None, without: Collection[str] = ()
) -> None:
    run = _Runner(observe, without)
    if resumes(function):
        return
    # C's accesses were dealt with as whole pointers. Only lowering Mu's has added new ones.
    has_new_reads = is_mu(function) and any(
        inst.op is raw.READ for block in function.blocks for inst in block.insts
    )
    tidy = partial(simplify, is_machine_form=True, memory=has_new_reads and "memory" not in without)
    run("simplify", tidy, function)
    may_hoist = has_new_reads and has_cycle(function)
    if may_hoist and run("hoist", lambda _: hoist_invariants(Nest(function)), function):
        run("simplify", tidy, function)
