"""Plants errors in C.

A case is an object, a route that its pointer takes, a walk that visits each element once, a place
for that walk to run, and an error. `BAD` is 1 in the case and 0 in its twin, and is either a
constant that the optimiser can see or an argument that it cannot.
"""

import random
import re
from string import Template
from typing import NamedTuple

PRELUDE = r"""
#define _GNU_SOURCE
#include <alloca.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#define NOINLINE static __attribute__((noinline))
#define INLINE static inline __attribute__((always_inline))
typedef struct { int tag; long value; } pair;
typedef struct { long before; void *pointer; } box;
static void *volatile kept, *volatile doomed;
static volatile long one = 1;
static char letters[128], scratch[1 << 17];
static jmp_buf back;
static struct { void *p; long lo, hi; void *victim; long sum; } job;
static void *same(void *p) { return p; }
NOINLINE void *same_call(void *p) { return p; }
NOINLINE box boxed(void *p) { return (box){1, p}; }
static void *second(int count, ...) {
    va_list list;
    va_start(list, count);
    va_arg(list, double);
    return va_arg(list, void *);
}
static void drop(void *p) { free(p); }
NOINLINE void drop_call(void *p) { free(p); }
NOINLINE void drop_deep(void *p, int n) { if (n) drop_deep(p, n - 1); else free(p); }
static void (*volatile drop_pointer)(void *) = free;
static void drop_on_signal(int number) { free(doomed); }
static void *drop_in_thread(void *p) { free(p); return 0; }
static int drop_in_sort(const void *a, const void *b) { free(doomed); doomed = 0; return 0; }
NOINLINE void jump(void) { longjmp(back, 1); }
NOINLINE void drop_and_jump(void *p) { jmp_buf b; if (!setjmp(b)) free(p), longjmp(b, 1); }
static void in_thread(void *(*work)(void *), void *argument) {
    pthread_t thread;
    pthread_create(&thread, 0, work, argument);
    pthread_join(thread, 0);
}
NOINLINE void churn(size_t size) { for (int i = 0; i < 40; i++) kept = calloc(1, size); }
"""

MAIN = r"""
int main(int count, char **words) {
    dup2(1, 2);
    for (int i = 0; i < sizeof cases / sizeof *cases; i++) {
        int status;
        if (!fork()) {
            alarm(30);
            printf("%ld\n", cases[i][atoi(words[1])](atoi(words[1])));
            exit(0);
        }
        wait(&status);
        dprintf(1, "== %d\n", WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status));
    }
}
"""

# How to read an element `e` as a number, and how to write `i` to it.
NUMBER = "(long)$e", "$e = $i * 3 % 100"
ELEMENTS = {
    **dict.fromkeys(("char", "short", "int", "long", "double", "__int128"), NUMBER),
    "pair": ("$e.tag + $e.value", "$e.tag = 1, $e.value = $i"),
    "char *": ("($e ? *$e + 1 : 0)", "$e = letters + ($i & 63)"),
}
HEAP = (
    "T *p = malloc($n * sizeof(T)); memset(p, 0, $n * sizeof(T));",
    "T *p = calloc($n * one, sizeof(T));",
    "T *p = realloc(calloc($n + 9, sizeof(T)), $n * sizeof(T));",
    "T *p = realloc(malloc(1), $n * sizeof(T)); memset(p, 0, $n * sizeof(T));",
    "T *p; posix_memalign((void **)&p, 64, $n * sizeof(T)); memset(p, 0, $n * sizeof(T));",
)
LOCAL = (
    "T a[$n] = {0}, *p = a;",
    "T before[3] = {0}, a[$n] = {0}, after[3] = {0}, *p = a; kept = before; kept = after;",
    "_Alignas(64) T a[$n] = {0}; T *p = a;",
    "T a[$n * one], *p = a; memset(a, 0, sizeof a);",
    "T *p = alloca($n * sizeof(T)); memset(p, 0, $n * sizeof(T));",
    "T *p = (T[$n]){0};",
)
STATIC = ("static T a[$n]; T *p = a;", "static _Thread_local T a[$n]; T *p = a;")
ROUTES = (
    *[""] * 8,
    "kept = p; p = kept;",
    "p = same(p);",
    "p = same_call(p);",
    "p = boxed(p).pointer;",
    "p = second(2, 1.5, p);",
    "p = one ? p : (T *)scratch;",
    "{ box *b = malloc(sizeof *b), c; b->pointer = p; c = *b; free(b); p = c.pointer; }",
    "{ char bytes[24]; memcpy(bytes + 3, &p, 8); memcpy(&p, bytes + 3 * one, 8 * one); }",
    "{ volatile uintptr_t address = (uintptr_t)p; p = (T *)address; }",
    "{ static void *_Atomic cell; cell = p; p = cell; }",
    "p += 1000 * one; kept = p; p = (T *)kept - 1000;",
)
# STEP(index, element) visits one element.
WALKS = (
    "for (long i = lo; i < hi; i++) STEP(i, p[i])",
    "for (int i = lo; i < hi; i++) STEP(i, p[i])",
    "for (long i = hi - 1; i >= lo; i--) STEP(i, p[i])",
    "for (unsigned i = 0; i < hi - lo; i++) STEP(lo + i, (p + lo)[i])",
    "for (unsigned short i = 0; i != hi - lo; i++) STEP(lo + i, (p + lo)[i])",
    "for (T *q = p + lo; q != p + hi; q++) STEP(q - p, *q)",
    "for (T *q = p + hi; q > p + lo;) { q--; STEP(q - p, *q) }",
    "for (long i = lo - hi; i < 0; i++) STEP(hi + i, (p + hi)[i])",
    "for (long i = 0; i < hi - lo; i++) STEP(lo + i, (p + lo)[i & 8191])",
    "for (size_t i = 0; i < hi - lo; i++) STEP(lo + i, (p + lo)[(i + 1) % (hi - lo)])",
    "for (int j = 0; j < 3; j++) for (long i = lo + j; i < hi; i += 3) STEP(i, p[i])",
    "for (long i = lo; i < hi; i += 4) for (int j = 0; j < 4 && i + j < hi; j++)"
    " STEP(i + j, (p + i)[j])",
    "{ long i = lo; for (; i + 1 < hi; i += 2) { STEP(i, p[i]) STEP(i + 1, p[i + 1]) }"
    " if (i < hi) STEP(i, p[i]) }",
    "{ long i = lo; do STEP(i, p[i]) while (++i < hi); }",
    "for (long i = lo - 3; i < hi + 3; i++) if (i >= lo && i < hi) STEP(i, p[i])",
    "for (long i = lo; ; i++) { if (i == hi) break; STEP(i, p[i]) }",
    "{ long i = lo; switch ((hi - lo) & 1) { case 0: do { STEP(i, p[i]) i++;"
    " case 1: STEP(i, p[i]) } while (++i < hi); } }",
    "for (long i = lo, odd = 0; i < hi; i++, odd = !odd)"
    " if (odd) STEP(i, p[i]) else STEP(i, *(T *)((char *)p + i * sizeof(T)))",
    "for (long i = lo; i < hi; i++) { T *q = i == lo - 1 ? (T *)scratch : p; STEP(i, q[i]) }",
    "for (long i = lo; i < hi; i++) { STEP(0, p[0]) STEP(i, p[i]) }",
    "STEP(lo, p[lo]) STEP($at, p[$at]) STEP(hi - 1, p[hi - 1])",
    "STEP(0, p[0]) STEP(hi - 1, p[hi - 1]) STEP($at, p[0]) STEP(lo, p[lo])",
)
READS = (
    "sum += $get;",
    "{ T unused = $e; }",
    "{ T copy; memcpy(&copy, &$e, sizeof(T) * one); }",
    "{ T copy = *(T volatile *)&$e; }",
)
WRITES = (
    "$put;",
    "$put; sum += $get;",
    "sum += $get; $put;",
    "$put; $put;",
    "memset(&$e, 0, sizeof(T));",
    "memmove(&$e, scratch, sizeof(T) * one);",
)
_WALKER = "long walk$id(T *p, long lo, long hi, void *victim) { long sum = 0; $walk return sum; }\n"
_CALL = "sum += walk$id(p, lo, hi, victim);"
_JOB = "job.sum = walk$id(job.p, job.lo, job.hi, job.victim);"
_POST = "job.p = p, job.lo = lo, job.hi = hi, job.victim = victim; {} sum += job.sum;"
# What to define first, and what to run.
PLACES = (
    *[("", "$walk")] * 6,
    *[("INLINE " + _WALKER, _CALL), ("NOINLINE " + _WALKER, _CALL)] * 2,
    ("static " + _WALKER, "for (int j = 0; j <= one; j++) if (j) " + _CALL),
    ("", "if (!setjmp(back)) jump(); $walk"),
    (
        "static " + _WALKER + "static void *work$id(void *_) { " + _JOB + " return 0; }\n",
        _POST.format("in_thread(work$id, 0);"),
    ),
    (
        "static " + _WALKER + "static void handle$id(int _) { " + _JOB + " }\n",
        _POST.format("signal(SIGUSR1, handle$id); raise(SIGUSR1);"),
    ),
)
FREES = (
    "free(victim);",
    "kept = realloc(victim, 100000);",
    "drop(victim);",
    "drop_call(victim);",
    "drop_deep(victim, 3);",
    "drop_pointer(victim);",
    "drop_and_jump(victim);",
    "{ free(victim); churn($n * sizeof(T)); }",
    "in_thread(drop_in_thread, victim);",
    "{ doomed = victim; signal(SIGUSR2, drop_on_signal); raise(SIGUSR2); }",
    "{ doomed = victim; qsort(letters, 2, 1, drop_in_sort); }",
)
# Each defines `make$id`, and leaves in `p` what was a local.
ESCAPES = (
    ("static T *make$id(void) { $local return p; }", "p = make$id();"),
    ("INLINE T *make$id(void) { $local return same(p); }", "p = make$id();"),
    ("NOINLINE void make$id(T **out) { $local *out = same_call(p); }", "make$id(&p);"),
    ("static box make$id(void) { $local return boxed(p); }", "p = make$id().pointer;"),
    ("static void *make$id(void) { $local return memset(p, 0, one); }", "p = make$id();"),
    ("static void *make$id(void) { $local return memchr(p, 0, 1); }", "p = make$id();"),
    (
        "static void make$id(void) { $local doomed = p; jump(); }",
        "if (!setjmp(back)) make$id(); p = doomed;",
    ),
    (
        "static void *make$id(void *_) { $local doomed = p; pthread_exit(0); }",
        "in_thread(make$id, 0); p = doomed;",
    ),
    ("", "{ T scoped[$n * one]; p = scoped; }"),
)
KINDS = (
    *["out-of-bounds"] * 7,
    *["use-after-free"] * 6,
    *["use-after-return"] * 2,
    *("read-only", "null-pointer", "no-capability", "invalid-free"),
)


class Case(NamedTuple):
    kind: str
    text: str
    entries: str  # the twin's function, then the faulty one


def generate(seed):
    pick = random.Random(seed).choice
    kind, element = pick(KINDS), pick(list(ELEMENTS))
    n = pick((1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 31, 64, 100, 256, 3000))
    make, steps = pick(HEAP + LOCAL + STATIC), READS + WRITES
    lo, hi, victim, event, first, last = "0", "$n", "0", "", "", ""
    if kind == "out-of-bounds":
        lo, hi = pick((("-BAD", hi), (lo, "$n + BAD"), (lo, "$n + BAD"), (lo, "$n + 40 * BAD")))
    elif kind == "use-after-free":
        make, event, victim = pick(HEAP), pick(FREES), "BAD ? p : malloc(1)"
    elif kind == "use-after-return":
        first, escape = pick(ESCAPES)
        first = first.replace("$local", pick(LOCAL)) + "\n"
        make = f"static T a[$n]; T *p; {escape} if (!BAD) p = a;"
    elif kind == "read-only":
        make, steps = "static T const c[$n] = {0}; static T a[$n]; T *p = BAD ? c : a;", WRITES
    elif kind == "invalid-free":
        spoil = pick(
            ("free(p);", "drop_call(p);", "p = (T *)((char *)p + 1);", "p = (T *)letters;")
        )
        make, last = pick(HEAP), f"if (BAD) {{ {spoil} }} {pick(FREES).replace('victim', 'p')}"
    else:
        address = "0" if kind == "null-pointer" else "0x7000000000"
        make += f" if (BAD) p = (T *){address};"
    walk = pick(WALKS)
    get, put = ELEMENTS[element]
    step = pick(steps).replace("$get", get).replace("$put", put)
    step = step.replace("$e", "(element)").replace("$i", "(index)")
    if event:
        step = f"if ((index) == $at && victim) {{ {event} victim = 0; }} {step}"
    defined, run = pick(PLACES)
    text = (
        f"#define STEP(index, element) {{ {step} }}\n{first}{defined}"
        f"static long case$id(int bad) {{\n    {make}\n    {pick(ROUTES)}\n"
        f"    long lo = {lo}, hi = {hi}, sum = 0;\n    void *victim = {victim};\n    {run}\n"
        f"    {last}\n    return sum;\n}}\n#undef STEP\n"
    ).replace("$walk", walk)
    text = f"typedef {element} T{seed};\n" + re.sub(r"\bT\b", f"T{seed}", text)
    at = pick((0, n // 2, n - 1))

    def instance(name, bad):
        return Template(text).substitute(id=name, n=n, at=at).replace("BAD", bad)

    if pick((True, False, False)):
        both = instance(f"{seed}_twin", "0") + instance(seed, "1")
        return Case(kind, both, f"case{seed}_twin, case{seed}")
    return Case(kind, instance(seed, "bad"), f"case{seed}, case{seed}")


def program(cases):
    """With the argument 1 it runs each case in a process of its own, and with 0 each twin."""
    table = "".join(f"    {{{case.entries}}},\n" for case in cases)
    body = "".join(case.text for case in cases)
    return f"{PRELUDE}{body}static long (*cases[][2])(int) = {{\n{table}}};\n{MAIN}"
