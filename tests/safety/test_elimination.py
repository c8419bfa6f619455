"""Which checks go at --share=full, and which must stay."""

import pytest
from support.stages import checks_in

STRAIGHT = {
    "neighbours merge": ("return s->a + s->c + s->b;", "NLH"),
    "reads and writes merge": ("s->a = s->b; return 0;", "NLH"),
    "a dominated check goes": ("if (s->a + s->c) return s->b; return 0;", "NLH"),
    "a higher offset keeps its high test": ("if (s->a) return s->b; return 0;", "NLH H"),
    "a lower offset keeps its low test": ("if (s->b) return s->a; return 0;", "NLH L"),
    "a read proves nothing of a write": ("if (s->a) s->a = 1; return 0;", "NLH H"),
    "a call may free": ("s->a = 1; other(); return s->a;", "NLH H"),
    "so may one on either path": ("s->a = 1; if (i) other(); return s->a;", "NLH H"),
    "nothing merges across a call": ("s->a = 1; other(); return s->b;", "NLH H"),
    "a dead load is still checked": ("(void)s->a; long unused = s->b; return 0;", "NLH"),
    "a constant offset in a global": ("return table[7];", ""),
    "one past its end": ("return table[8];", "LH"),
    "after one that needed none": ("table[1] = 0; if (i) return table[8]; return 0;", "LH"),
    "an index into a global": ("return table[i];", "offset"),
    "a masked index": ("return table[i & 7];", ""),
    "a mask that is too wide": ("return table[i & 8];", "offset"),
    "a remainder": ("return table[(unsigned long)i % 8];", ""),
    "a signed remainder": ("return table[i % 8];", "offset"),
    "a byte as an index": ("return bytes[(unsigned char)i];", ""),
    "a signed byte": ("return bytes[(signed char)i];", "offset"),
    "a declared size proves nothing": ("return elsewhere[1];", "NLH"),
    "a write to a constant": ("*(char *)&bytes[1] = 0; return 0;", "NLH"),
    "a constant address": ("__builtin_memcpy(s, (char *)0 + 64, 7); return 0;", "NLH NLH"),
    "an offset from one": ("__builtin_memcpy((char *)(1L << 40) + i, s, 7); return 0;", "NLH NLH"),
    "a local": ("long t[4] = {i}; return t[i] + t[i & 3];", "offset"),
}


@pytest.mark.parametrize(("body", "expected"), STRAIGHT.values(), ids=STRAIGHT)
def test_straight_code(body, expected):
    text = "long table[8]; extern long elsewhere[8]; const char bytes[256] = {1, 2};"
    assert checks_in(f"{text} long f(struct pair *s, long i) {{ {body} }}") == expected


def test_a_call_that_cannot_free_keeps_the_fact_and_the_lower():
    text = """
    long count;
    __attribute__((noinline)) void bump(void) { count++; }
    long f(struct pair *s) { s->a = 1; bump(); return s->a; }
    """
    assert checks_in(text) == "NLH keep"


LOOPS = {
    "an index": ("for (int i = 0; i < n; i++) sum += p[i];", {"index"}),
    "a walking pointer": ("while (*p) sum += *p++;", {"index"}),
    "a rare call": (
        "for (int i = 0; i < n; i++) if (__builtin_expect(p[i], 0)) other();",
        {"index"},
    ),
    "a call each time": ("for (int i = 0; i < n; i++) { sum += p[i]; other(); }", set()),
    "a new object each time": ("while (n--) p = *(long **)p;", set()),
}


@pytest.mark.parametrize("polls", [False, True])
@pytest.mark.parametrize(("body", "expected"), LOOPS.values(), ids=LOOPS)
def test_loops_measure_their_objects_once(body, expected, polls):
    text = f"long f(long *p, int n) {{ long sum = 0; {body} return sum; }}"
    found = checks_in(text, polls=polls).split()
    assert found
    assert set(found) & {"index"} == expected
