"""Compare programs with the interpreter: `PYTHONPATH=tests python -m support.programs SEED`."""

import argparse
import sys

from . import compare
from .generator import generate
from .reduce import reduce


def _manner(outcome):
    """What a reduction must preserve, so that it does not slip from one bug to another."""
    return outcome.split(": ")[0] if isinstance(outcome, str) else isinstance(outcome[-1], str)


def _explain(way, program, right, found):
    def is_interesting(candidate):
        wrong = compare.disagreements(way, [candidate])
        return wrong and (_manner(wrong[0][1]), _manner(wrong[0][2])) == manners

    manners = _manner(right), _manner(found)
    program = reduce(program, is_interesting)
    ((_, right, found),) = compare.disagreements(way, [program])
    print(f"{program.text}// inputs: {program.inputs}\n// expected: {right}\n// found: {found}")
    print(compare.blame(program) or "// The optimiser's passes all preserve the result.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, nargs="?", default=1)
    parser.add_argument("--way", choices=compare.WAYS, default="native")
    parser.add_argument("--batch", type=int, default=20, help="programs in one bundle")
    parser.add_argument("--reduce", action="store_true", help="shrink and explain each failure")
    options = parser.parse_args()
    way, seeds = compare.WAYS[options.way], range(options.first, options.first + options.count)
    failures = 0
    for start in range(0, len(seeds), options.batch):
        programs = [generate(seed) for seed in seeds[start : start + options.batch]]
        for program, right, found in compare.disagreements(way, programs):
            failures += 1
            print(f"// seed {program.seed}: expected {right}, found {found}", flush=True)
            if options.reduce:
                _explain(way, program, right, found)
    print(f"// {len(seeds) - failures} of {len(seeds)} programs agree")
    return bool(failures)


sys.exit(main())
