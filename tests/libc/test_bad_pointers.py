"""Every pointer of every row, made short, freed, null and read-only in turn."""

import subprocess
from pathlib import Path

from support.c import build
from support.libc import PRELUDE, passed, rows

from ferrule.runtime.libc import rules
from ferrule.runtime.libc.text import WIDE
from ferrule.runtime.system import Float32, Int32, LongDouble, Pointer, UInt16, UInt32

PROGRAMS = Path(__file__).parent / "programs"
SIZE = 2  # of every parameter that sizes another
C_TYPES = {
    None: "void",
    bool: "_Bool",
    UInt16: "unsigned short",
    Int32: "int",
    UInt32: "unsigned",
    int: "long",
    Float32: "float",
    float: "double",
    LongDouble: "long double",
    Pointer: "void *",
    tuple[LongDouble, LongDouble]: "long double _Complex",
}
HANDLE_KINDS = {
    "FILE": "F",
    "DIR": "D",
    "locale_t": "L",
    "iconv_t": "I",
    "regex_t": "R",
    "posix_spawnattr_t": "A",
    "posix_spawn_file_actions_t": "P",
}
FAULTS = {
    "short": "out-of-bounds",
    "empty": "out-of-bounds",
    "freed": "use-after-free",
    "null": "null-pointer",
    "read-only": "read-only",
    "handmade": "bad-argument",
}
TEXTS = rules.String | rules.Numeral | rules.Format | rules.Template
FIXED_SIZES = {
    rules.Length: 4,
    rules.ShiftState: 8,
    rules.DescriptorPair: 8,
    rules.End: 8,
    rules.Cursor: 8,
}
# These have their answer at the first character of a short string, so theirs has none.
QUICK = ("cspn", "pbrk", "getopt", "getopt_long", "getopt_long_only", "wctype", "wctrans")


def kind_of(row, rule):
    """What `good` in bad_pointers.h must make for it."""
    if isinstance(rule, rules.RealStream):
        return "T"
    if isinstance(rule, rules.Opaque):
        return HANDLE_KINDS[rule.kind.name]
    if isinstance(rule, TEXTS):
        return "w" if getattr(rule, "alphabet", None) is WIDE else "s"
    if type(rule) is rules.Rule:
        return "b" if row.names == ("iconv",) else "s"
    return {rules.Length: "l", rules.Vectors: "v", rules.Cursor: "c"}.get(type(rule), "b")


def bytes_needed(rule):
    """0 if it is not a buffer."""
    if isinstance(rule, rules.Bytes | rules.Copied):
        return rule.size.constant * SIZE ** len(rule.size.factors) if rule.size else 1
    if isinstance(rule, rules.Vectors):
        return 16 * SIZE
    return 8 if isinstance(rule, rules.Strings) else FIXED_SIZES.get(type(rule), 0)


def flaws_of(row, rule):
    if isinstance(rule, rules.Opaque):
        flaws = ["freed", "handmade"]
    elif bytes_needed(rule) or isinstance(rule, TEXTS):
        flaws = ["empty" if row.names[0].endswith(QUICK) else "short", "freed"]
    else:
        return []
    if not rule.optional:
        flaws.append("null")
    if getattr(rule, "writes", type(rule) in (*FIXED_SIZES, rules.Template)) and not isinstance(
        rule, rules.Vectors
    ):
        flaws.append("read-only")
    return flaws


def argument_for(row, place, rule):
    if isinstance(rule, rules.FormatArguments):
        return "0L, 0L" if row.is_variadic else "list"
    if isinstance(rule, rules.Callback):
        return "callback"
    if rule.c_type is Pointer:
        return f"pointers[{place}]"
    if isinstance(rule, rules.Descriptor):
        return "-1"
    sizes = (
        getattr(other, name, None) for other in row.params for name in ("size", "limit", "count")
    )
    is_size = any(
        row.place_of(factor) == place for size in sizes if size for factor in size.factors
    )
    return str(SIZE) if is_size or (rule.c_type is int and not row.is_generated) else "0"


def caller_of(number, row):
    types = [C_TYPES[rule.c_type] for rule in passed(row)]
    if row.is_variadic:
        types[-1] = "..."
    arguments = ", ".join(argument_for(row, *each) for each in enumerate(passed(row)))
    declaration = (
        f'{C_TYPES[row.result.c_type]} f{number}({", ".join(types)}) __asm__("{row.names[0]}");'
    )
    return (
        f"{declaration}\nstatic void call{number}(void **pointers) {{ f{number}({arguments}); }}\n"
    )


def test_every_bad_pointer_is_stopped(tmp_path):
    driven = [row for row in rows() if any(flaws_of(row, rule) for rule in passed(row))]
    trials = [
        (number, place, flaw, bytes_needed(rule))
        for number, row in enumerate(driven)
        for place, rule in enumerate(passed(row))
        for flaw in flaws_of(row, rule)
    ]
    calls = ",\n".join(
        f'{{call{number}, "{"".join(kind_of(row, rule) for rule in passed(row))}"}}'
        for number, row in enumerate(driven)
    )
    table = ",\n".join(
        f"{{{number}, {place}, '{flaw[0]}', {size}}}" for number, place, flaw, size in trials
    )
    (tmp_path / "trials.c").write_text(
        f"""{PRELUDE}#include "bad_pointers.h"
        static va_list list;
        static int callback() {{ return 0; }}
        {"".join(caller_of(*each) for each in enumerate(driven))}
        static const struct call calls[] = {{{calls}}};
        static const struct trial trials[] = {{{table}}};
        int main(void) {{ try_all(calls, trials, {len(trials)}); }}
        """
    )
    build("-w", "-O0", f"-I{PROGRAMS}", tmp_path / "trials.c", "-o", tmp_path / "trials")
    done = subprocess.run(["./trials"], cwd=tmp_path, capture_output=True, text=True, timeout=300)

    wrong = [
        f"{driven[number].names[0]}: argument {place + 1} {flaw}: {outcome}"
        for (number, place, flaw, _), outcome in zip(trials, done.stdout.split(), strict=True)
        if outcome != FAULTS[flaw]
    ]
    assert len(trials) > 2000
    assert not wrong, "\n".join(wrong)
