"""A seeded mutation fuzzer for the readers of Mu, HAIL and LLVM IR.

`python -m support.mutations READER FIRST SECONDS` runs it for that long.
"""

import random
import re
import resource
import signal
import sys
import time
import traceback
from functools import cache
from pathlib import Path

from support.planted import c, mu

from ferrule.errors import CompileError
from ferrule.frontends.c import driver
from ferrule.frontends.mu.hail import parse_hail
from ferrule.frontends.mu.parser import parse

TESTS = Path(__file__).parent.parent
PATIENCE = 5  # seconds of processor time for one input

_TOKEN = re.compile(r"[@%$#!]?[\w.-]+|\s+|.", re.DOTALL)
_ODD = (
    *(
        "",
        "0",
        "-1",
        "0x",
        "08",
        "1e999999999",
        "0x" + "f" * 40,
        "9" * 5000,
        str(2**31),
        str(2**64),
    ),
    *('"', '"\\', "\0", "\ufeff", "\ufffd", "é", "٣", "\r", "\n", "//", "...", "NULL", "void"),
    *("i0", "i129", "i99999999999", "int<0>", "$0", "$99", "@", "%", "nanf", "bitsd(", "&", "*"),
)
_NESTING = ("{", "(", "<", "[", "ref<", "struct<", "array<", "&", "*", "[1 x ", "bitsf(")

HAIL_BUNDLE = """
.typedef @Node = struct<i64 ref<@Node> weakref<void> array<double 3> iref<i8> tagref64>
.typedef @Text = hybrid<i32 vector<float 2> i8>
.const @five <i64> = 5
.global @head <ref<@Node>>
.global @cursor <iref<i8>>
.global @code <funcref<() -> ()>>
.global @raw <uptr<i8>>
.funcdef @f <() -> ()> { %entry(): RET () }
"""
HAIL = """.new $node <@Node>
.newhybrid $text <@Text> @five
.init $text = {5 {1.5f nanf} {104 0x65 -1}}
.init $node = {@five $node $text {1.0d bitsd(0x1)} &$text[2][1] 2.5d}
.init $node[3][2] = *$node[3][0]
.init @head = $node // a comment
.init @cursor = NULL
.init @code = @f
.init @raw = 0x1000
"""


class Hang(BaseException):
    pass


@cache
def samples(reader):
    if reader == "hail":
        return [HAIL]
    if reader == "mu":
        files = [TESTS / "mu" / "everything.uir", TESTS / "lower" / "busy_threads.uir"]
        return [*(path.read_text() for path in files), mu.bundle([mu.generate(3)])]
    sources = {"planted.c": c.program([c.generate(3)])}
    programs = [TESTS / "c" / "programs" / f"{name}.c" for name in ("aggregates_callee", "atomics")]
    return [text for _, text in driver.parse(programs, ["-w"], sources)]


READERS = {
    "mu": lambda text: parse(text, "input"),
    "hail": lambda text: parse_hail(text, "input", parse(HAIL_BUNDLE, "bundle")),
    "llvm": lambda text: driver.read([("input", text)]),
}


def mutate(text, rng):
    tokens = _TOKEN.findall(text)
    words = [index for index, token in enumerate(tokens) if not token.isspace()]
    for _ in range(rng.choice((1, 1, 1, 2, 5))):
        at, other = rng.choice(words), rng.choice(words)
        match rng.randrange(12):
            case 0 | 1 | 2 | 3:  # a token of the same sort gets past the syntax
                sort = _sort(tokens[at])
                alike = (tokens[i] for i in rng.choices(words, k=99) if _sort(tokens[i]) == sort)
                tokens[at] = next(alike, "")
            case 4 | 5:
                tokens[at] = rng.choice(_ODD)
            case 6:
                tokens[at], tokens[other] = tokens[other], tokens[at]
            case 7:
                tokens[at] += " " + "".join(tokens[other : other + rng.randrange(1, 40)])
            case 8:
                end = min(at + rng.randrange(1, 40), len(tokens))
                tokens[at:end] = [""] * (end - at)
            case 9:
                tokens[at] = rng.choice((*_NESTING, tokens[at][:50] + " ")) * 3000 + tokens[at]
            case 10:
                tokens[at] = rng.randbytes(rng.randrange(1, 30)).decode(errors="replace")
            case 11:
                return "".join(tokens[:at])
    return "".join(tokens)


def _sort(token):
    return "0" if token[:1].isdigit() else "A" if token.isupper() else token[:1]


def _give_up(*_):
    raise Hang


def attempt(reader, seed):
    """ "read", "refused", or what went wrong."""
    rng = random.Random(seed)
    text = mutate(rng.choice(samples(reader)), rng)
    previous = signal.signal(signal.SIGVTALRM, _give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, PATIENCE)
    try:
        READERS[reader](text)
    except CompileError as error:
        is_located = str(error) and all(found.line >= 1 for found in error.diagnostics)
        return "refused" if is_located else f"an error with no place: {error}"
    except (Exception, Hang) as error:
        frame = traceback.extract_tb(error.__traceback__)[-2 if type(error) is Hang else -1]
        return f"{type(error).__name__} at {frame.filename}:{frame.lineno}"
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    return "read"


def main(reader, first, seconds):
    samples(reader)
    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
    seed, counts = int(first), {"read": 0, "refused": 0}
    end = time.monotonic() + float(seconds)
    while time.monotonic() < end:
        outcome = attempt(reader, seed)
        if outcome not in counts:
            print(f"seed {seed}: {outcome}", flush=True)
        counts[outcome] = counts.get(outcome, 0) + 1
        seed += 1
    print(f"{seed - int(first)} inputs: {counts['read']} read, {counts['refused']} refused")
    print(f"{time.process_time():.0f} s of processor time")
    return len(counts) > 2


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
