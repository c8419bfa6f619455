"""Plants errors in Mu. A case adds up the elements of an object, to which it may write first."""

import random
import re
from typing import NamedTuple

PRELUDE = """
.funcdecl @calloc NATIVE <(i64 i64) -> (ptr)>
.funcdecl @free NATIVE <(ptr) -> ()>
.funcdef @drop <(ptr) -> ()> { %e(<ptr> %p):
  CCALL #DEFAULT <ptr (ptr) -> ()> @free (%p) RET () }
.funcdef @drop_and_throw NEVER_INLINE <(ptr) -> ()> { %e(<ptr> %p):
  CALL <(ptr) -> ()> @drop (%p) %x = NEW <i64> THROW %x }
.funcdef @drop_and_catch <(ptr) -> ()> { %e(<ptr> %p):
  CALL <(ptr) -> ()> @drop_and_throw (%p) EXC(%done() %done()) %done(): RET () }
.global @dropper <funcref<(ptr) -> ()>>
"""

# Each leaves the first of N elements of type T in %made.
MANAGED = (
    "%o = NEWHYBRID <hybrid<ref<void> T> i64> N %w = GETIREF <hybrid<ref<void> T>> %o"
    " %made = GETVARPARTIREF <hybrid<ref<void> T>> %w",
    "%w = ALLOCAHYBRID <hybrid<T> i64> N %made = GETVARPARTIREF <hybrid<T>> %w",
    "%o = NEW <struct<T array<T N> T>> %w = GETIREF <struct<T array<T N> T>> %o"
    " %a = GETFIELDIREF <struct<T array<T N> T> 1> %w %made = GETELEMIREF <array<T N> i64> %a 0",
    "%a = ALLOCA <array<T N>> %made = GETELEMIREF <array<T N> i64> %a 0",
    "%made = GETELEMIREF <array<T N> i64> @cell_ID 0",
)
HEAP = "%raw = CCALL #DEFAULT <ptr (i64 i64) -> (ptr)> @calloc (N WIDTH)"
LOCAL = "%raw = LOCAL SIZE BYTES ALIGN 8"
NATIVE = (HEAP, LOCAL, "%raw = DYNLOCAL ALIGN 8 BYTES", "%raw = PTRADD <ptr> @data_ID 0")
FREES = (
    "CCALL #DEFAULT <ptr (ptr) -> ()> @free (%victim)",
    "CALL <(ptr) -> ()> @drop (%victim)",
    "CALL <(ptr) -> ()> @drop_and_catch (%victim)",
    "STORE <funcref<(ptr) -> ()>> @dropper @drop %f = LOAD <funcref<(ptr) -> ()>> @dropper"
    " CALL <(ptr) -> ()> %f (%victim)",
)
KINDS = (
    *["out-of-bounds"] * 5,
    *["use-after-free"] * 2,
    *("use-after-return", "null-pointer", "bad-cast", "bad-call", "read-only"),
)
_WALK = "(PLACE i64 i64 ptr) -> (i64)"


class Case(NamedTuple):
    kind: str
    text: str
    entries: tuple[str, str]  # the twin's function, then the faulty one
    result: int


def _object(kind, pick):
    """Whether it is native, and the code that leaves it in %p and what to free in %victim."""
    is_native = kind in ("use-after-free", "use-after-return", "read-only") or (
        kind in ("out-of-bounds", "null-pointer") and pick((True, False))
    )
    make, wrong = pick(NATIVE if is_native else MANAGED), "%made"
    victim = "%victim = PTRADD <ptr> NULL 0"
    if kind == "use-after-free":
        make, victim = HEAP, "%victim = SELECT <i1 ptr> %is_bad %raw NULL"
    elif kind == "use-after-return":
        make += " %ended = CALL <() -> (ptr)> @escape_ID () %wrong = PTRCAST <ptr PLACE> %ended"
        wrong = "%wrong"
    elif kind == "read-only":
        make, wrong = make + " %wrong = PTRCAST <ptr PLACE> @constant_ID", "%wrong"
    elif kind == "null-pointer":
        wrong = "NULL"
    elif kind == "bad-cast":
        make += (
            " %other = ALLOCA <ref<void>> %a1 = REFCAST <iref<ref<void>> iref<void>> %other"
            " %a2 = REFCAST <PLACE iref<void>> %made"
            " %a3 = SELECT <i1 iref<void>> %is_bad %a1 %a2 %wrong = REFCAST <iref<void> PLACE> %a3"
        )
        wrong = "%wrong"
    if is_native:
        make += " %made = PTRCAST <ptr PLACE> %raw"
    return is_native, f"{make}\n  {victim}\n  %p = SELECT <i1 PLACE> %is_bad {wrong} %made"


def _walk(kind, pick, at):
    """The walking function, and whether it writes."""
    is_down, is_stepped = pick((True, False)), pick((True, False))
    writes = kind == "read-only" or pick((True, False))
    event = pick(FREES) if kind == "use-after-free" else pick(("", "%junk = NEW <array<i64 99>>"))
    start, end, step = ("%last", "%lo", -1) if is_down else ("%lo", "%last", 1)
    store = "%small = TRUNC <i128 T> %wide STORE HOW <T> %at %small" if writes else ""
    return (
        f""".funcdef @walk_ID {pick(("", "ALWAYS_INLINE", "NEVER_INLINE"))} <{_WALK}> {{
%entry(<PLACE> %p <i64> %lo <i64> %hi <ptr> %victim):
  %last = SUB <i64> %hi 1
  %first = SHIFTIREF HOW <T i64> %p {start}
  BRANCH %loop({start} %first 0)
%loop(<i64> %i <PLACE> %q <i64> %sum):
  %is_time = EQ <i64> %i {at}
  BRANCH2 %is_time %event() %visit()
%event() {pick(("", "COLD"))}:
  {event}
  BRANCH %visit()
%visit():
  %at = SHIFTIREF HOW <T i64> {"%q 0" if is_stepped else "%p %i"}
  %wide = SEXT <i64 i128> %i
  {store}
  %value = LOAD HOW <T> %at
  %extended = ZEXT <T i128> %value
  %number = TRUNC <i128 i64> %extended
  %total = ADD <i64> %sum %number
  %more = NE <i64> %i {end}
  GUARD %more %done()
  %j = ADD <i64> %i {step}
  %r = SHIFTIREF HOW <T i64> %q {step}
  BRANCH %loop(%j %r %total)
%done():
  RET %total
}}
""",
        writes,
    )


def generate(seed):
    pick = random.Random(seed).choice
    kind, width, n = pick(KINDS), pick((1, 2, 4, 8)), pick((1, 2, 3, 4, 7, 8, 9, 33, 100))
    is_native, make = _object(kind, pick)
    walk, writes = _walk(kind, pick, pick((0, n // 2, n - 1)))
    below, above = pick(((1, 0), (0, 1), (0, 1), (0, 50))) if kind == "out-of-bounds" else (0, 0)
    callee = "%callee = SELECT <i1 funcref<SIGNATURE>> %is_bad @walk_ID @walk_ID"
    if kind == "bad-call":
        callee = (
            "%cast = REFCAST <funcref<(ptr) -> ()> funcref<SIGNATURE>> @drop"
            " %callee = SELECT <i1 funcref<SIGNATURE>> %is_bad %cast @walk_ID"
        )
    call = "%sum = CALL {} RET %sum" if is_native or pick((True, False)) else "TAILCALL {}"
    text = f""".global @cell_ID <array<T N>>
.data @data_ID SIZE BYTES ALIGN 8 = ""
.data @constant_ID READ_ONLY SIZE BYTES ALIGN 8 = ""
.funcdef @escape_ID <() -> (ptr)> {{ %entry(): {LOCAL} RET %raw }}
{walk}.funcdef @case_ID <(i64) -> (i64)> {{
%entry(<i64> %bad):
  %is_bad = NE <i64> BAD 0
  {make}
  %lo = SELECT <i1 i64> %is_bad {-below} 0
  %hi = SELECT <i1 i64> %is_bad {n + above} N
  {callee}
  {call.format("<SIGNATURE> %callee (%p %lo %hi %victim)")}
}}
""".replace("SIGNATURE", _WALK)
    text = text.replace("PLACE", "uptr<T>" if is_native else "iref<T>")
    words = {"T": f"i{8 * width}", "N": n, "WIDTH": width, "BYTES": n * width}
    words["HOW"] = "PTR" if is_native else ""
    text = re.sub(r"\b[A-Z]+\b", lambda word: str(words.get(word[0], word[0])), text)
    result = sum(range(n)) if writes else 0

    def instance(name, bad):
        return text.replace("_ID", f"_{name}").replace("BAD", bad)

    if pick((True, False, False)):
        both = instance(f"{seed}_twin", "0") + instance(seed, "1")
        return Case(kind, both, (f"@case_{seed}_twin", f"@case_{seed}"), result)
    return Case(kind, instance(seed, "%bad"), (f"@case_{seed}",) * 2, result)


def bundle(cases):
    return PRELUDE + "".join(case.text for case in cases)
