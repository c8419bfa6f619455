"""From an empty builder to the first call's result, beside llvmlite at -O2.

Both build the same loop, whose body repeats ten instructions of arithmetic and a branch. Making the
VM or the execution engine is left out, as a language does that once. Each round has constants of
its own, and Ferrule forgets the shapes that it has seen, so neither side gains by the repetition.
"""

from __future__ import annotations

import ctypes
import time
from collections.abc import Callable
from typing import Final

import ferrule
from bench.measure import Failed, Table, Tables
from ferrule.ir import cfg

ROUNDS: Final = {50: 25, 5000: 3}  # for each count of instructions
ARGUMENT: Final = 3

Contestant = Callable[[str, range], int]  # takes a fresh name, and a number for each step


def with_ferrule() -> Contestant:
    vm = ferrule.VM()

    def run(name: str, steps: range) -> int:
        bundle = ferrule.Bundle()
        with bundle.function(name, ["i64"], ["i64"]) as f:
            x, y = f.variable("i64", f.params[0]), f.variable("i64", 1)
            with f.for_(0, f.params[0]):
                for step in steps:
                    old = y.get()
                    mixed = f.add(f.mul(x, 2 * step + 11), old)
                    x.set(mixed := f.xor(mixed, f.lshr(mixed, step % 31 + 1)))
                    with f.if_(f.ugt(mixed, old)):
                        x.set(f.sub(mixed, old))
                    y.set(f.add(x, old))
            f.ret(y)
        vm.load(bundle.module)
        result: int = vm.function(name)(ARGUMENT)
        return result

    return run


def with_llvmlite() -> Contestant:
    from llvmlite import binding, ir  # type: ignore[import-untyped]

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_default_triple().create_target_machine(opt=2)
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
    i64 = ir.IntType(64)

    def run(name: str, steps: range) -> int:
        module = ir.Module()
        function = ir.Function(module, ir.FunctionType(i64, [i64]), name)
        entry, top, body, done = (function.append_basic_block() for _ in range(4))
        b = ir.IRBuilder(entry)
        b.branch(top)
        b.position_at_end(top)
        index, x, y = carried = [b.phi(i64) for _ in range(3)]
        b.cbranch(b.icmp_signed("<", index, function.args[0]), body, done)
        b.position_at_end(body)
        for step in steps:
            mixed = b.add(b.mul(x, i64(2 * step + 11)), y)
            mixed, before = b.xor(mixed, b.lshr(mixed, i64(step % 31 + 1))), b.block
            with b.if_then(b.icmp_unsigned(">", mixed, y)):
                less, inside = b.sub(mixed, y), b.block
            x = b.phi(i64)
            x.add_incoming(mixed, before)
            x.add_incoming(less, inside)
            y = b.add(x, y)
        firsts, nexts = (i64(0), function.args[0], i64(1)), (b.add(index, i64(1)), x, y)
        for phi, first, following in zip(carried, firsts, nexts, strict=True):
            phi.add_incoming(first, entry)
            phi.add_incoming(following, b.block)
        b.branch(top)
        b.position_at_end(done)
        b.ret(carried[2])
        parsed = binding.parse_assembly(str(module))
        parsed.verify()
        passes = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(2))
        passes.getModulePassManager().run(parsed, passes)
        engine.add_module(parsed)
        engine.finalize_object()
        prototype = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)
        result: int = prototype(engine.get_function_address(name))(ARGUMENT)
        return result

    return run


def first_call() -> Tables:
    contestants = with_ferrule(), with_llvmlite()
    table: Table = {}
    for size, rounds in ROUNDS.items():
        best = [float("inf")] * 2
        for round_ in range(1, rounds + 1):
            steps = range(round_ * size, round_ * size + size // 10)
            results = set()
            cfg._tree.cache_clear()
            for number, run in enumerate(contestants):
                start = time.process_time()
                results.add(run(f"f{size}_{round_}", steps))
                best[number] = min(best[number], 1000 * (time.process_time() - start))
            if len(results) != 1:
                raise Failed(f"Ferrule and llvmlite compute different results: {results}")
        row = {"Ferrule, ms": best[0], "llvmlite, ms": best[1], "Ratio": best[0] / best[1]}
        table[f"{size:,} instructions"] = row
    return {"first-call": table}
