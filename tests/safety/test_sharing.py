import pytest
from support.stages import checks_in

NEIGHBOURS = """
long f(long *p, long i, long j, int go) {
    long sum = p[i] + p[j];
    if (go) { other(); sum += p[i + j]; }
    return sum;
}
"""


@pytest.mark.parametrize(
    ("level", "expected"),
    [
        ("none", "NLH NLH NLH"),
        ("block", "NLH LH NLH"),
        ("null", "NLH LH LH"),
        ("upper", "NLH LR LH"),
        ("full", "NLH LR LH"),
    ],
)
def test_each_level_shares_more(level, expected):
    assert checks_in(NEIGHBOURS, share=level) == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("long a = p[i]; other(); return a + p[j];", "NLH LH"),
        ("long a = p[i]; __atomic_thread_fence(5); return a + p[j];", "NLH LH"),
        ("long a = __atomic_load_n(p + i, 2); return a + p[j];", "NLH LH"),
        ("return p[i] + q[i] + p[j];", "NLH NLH LH"),
        ("p[j] = p[i]; return 0;", "NLH LH"),
        ("p[i] = 1; p[j] = 2; return 0;", "NLH LR"),
        ("if (j) { p[i] = 1; other(); } return p[j];", "NLH NLH"),
    ],
    ids=["call", "fence", "atomic", "other object", "other upper", "writes", "not dominated"],
)
def test_what_ends_a_fact(body, expected):
    text = f"long f(long *p, long *q, long i, long j) {{ {body} }}"
    assert checks_in(text, share="upper") == expected


def test_a_function_that_calls_setjmp_is_left_alone():
    text = "#include <setjmp.h>\njmp_buf b; long f(long *p) { setjmp(b); return p[0] + p[1]; }"
    assert set(checks_in(text).split()) == {"NLH"}
