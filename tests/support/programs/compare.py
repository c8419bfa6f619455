"""Runs programs in several ways. A way maps a list of programs to a list of outcomes.

An outcome lists the result for each input, ending with the fault's kind if there is one.
"""

import multiprocessing
import traceback
from functools import cache
from pathlib import Path

import ferrule
from ferrule import pipeline
from ferrule.errors import Fault, InternalError
from ferrule.formal.bisect import Bisector
from ferrule.formal.interpreter import Machine
from ferrule.frontends.mu.parser import parse

from .generator import generate

STEPS = 100_000
SECONDS_PER_PROGRAM = 20


def outcome(call, program):
    results = []
    try:
        for arguments in program.inputs:
            results.append(call(program.entry, *arguments))
    except Fault as fault:
        results.append(fault.kind)
    return results


def interpret(module, program):
    machine = Machine(module, steps=STEPS)
    return outcome(lambda *call: machine.call(*call)[0], program)


def interpreted(programs):
    return [interpret(parse(program.text), program) for program in programs]


def optimised(programs):
    """The interpreter again, on what the optimiser makes of each program."""
    modules = [parse(program.text) for program in programs]
    for module in modules:
        pipeline.optimise(module, pipeline.Options())
    return list(map(interpret, modules, programs))


def native(programs, **options):
    vm = ferrule.VM(options=pipeline.Options(check_allocation=True, **options))
    module = vm.declarations()
    for program in programs:
        parse(program.text, f"seed {program.seed}", module)
    vm.load(module)
    return [outcome(lambda name, *args: vm.function(name)(*args), program) for program in programs]


def unoptimised(programs):
    return native(programs, optimise=False)


def unshared(programs):
    return native(programs, share="none")


WAYS = {way.__name__: way for way in (native, unoptimised, unshared, optimised)}


def _report(way, programs, pipe):
    try:
        pipe.send(way(programs))
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)[-3:]
        places = " > ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)
        pipe.send(f"{type(error).__name__} at {places}: {error}")


@cache
def _load_the_runtime():
    """Once, so that every child inherits it."""
    native([generate(0)])


def isolated(way, programs):
    """Run in a child process. A program that crashes it gets a description as its outcome."""
    _load_the_runtime()
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_report, args=(way, programs, sender))
    child.start()
    sender.close()
    try:
        outcomes = receiver.recv() if receiver.poll(SECONDS_PER_PROGRAM * len(programs)) else "hung"
    except EOFError:
        child.join()
        outcomes = f"died with status {child.exitcode}"
    child.kill()
    child.join()
    if not isinstance(outcomes, str):
        return outcomes
    if len(programs) == 1:
        return [outcomes]
    half = len(programs) // 2
    return isolated(way, programs[:half]) + isolated(way, programs[half:])


def disagreements(way, programs):
    """Each program that `way` gets wrong, with the right outcome and the wrong one."""
    outcomes = zip(programs, interpreted(programs), isolated(way, programs), strict=True)
    return [(program, right, found) for program, right, found in outcomes if right != found]


def blame(program):
    """The optimiser's first pass that changes the program's outcome, or None if none does."""
    module = parse(program.text)
    bisector = Bisector(module, lambda module: interpret(module, program))
    try:
        pipeline.optimise(module, pipeline.Options(observe=bisector))
    except InternalError as error:
        return str(error)
    return None
