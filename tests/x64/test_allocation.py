"""The allocator under pressure, held to its checker; the checker, held to broken allocations."""

import random

import pytest
from iced_x86 import Decoder
from support.back_end import selected
from support.stages import from_c

from ferrule.errors import InternalError
from ferrule.pipeline import Options, compile_functions
from ferrule.x64 import machine
from ferrule.x64.regalloc import allocate_registers
from ferrule.x64.regalloc.checker import AllocationChecker
from ferrule.x64.registers import RSP, VIRTUAL


def crowded(seed, name="f", width=24):
    """C with more live values than registers, among nested loops, branches and calls."""
    rng = random.Random(seed)

    def statement(depth):
        a, b, c = (rng.randrange(width) for _ in range(3))
        inner = " ".join(statement(depth - 1) for _ in range(3)) if depth else ""
        simple = [
            f"v{a} = v{b} * v{c};",
            f"v{a} ^= v{b} << v{c};",
            f"v{a} += v{b} / (v{c} | 1);",
            f"d{a} = d{b} * d{c} + v{a};",
            f"t = v{a}; v{a} = v{b}; v{b} = v{c}; v{c} = t;",
            f"e = d{a}; d{a} = d{b}; d{b} = e;",
            f"p[v{a}] = p[v{b}];",
            f"v{a} = mix(v{b}, d{c});",
        ]
        nested = [
            f"for (long i = 0; i < v{a}; i++) {{ {inner} }}",
            f"if (v{a} < v{b}) {{ {inner} }}",
            f"if (__builtin_expect(v{a} == 3, 0)) {{ other(); {inner} }}",
            f"switch (v{a}) {{ case 0: v{b}++; case 1: {inner} break; case 2: case 5: d{c}++; }}",
        ]
        return rng.choice(nested if depth and rng.random() < 0.7 else simple)

    names = range(width)
    return f"""
    long mix(long, double);
    double {name}(long *p) {{
        long t, {", ".join(f"v{n} = p[{n}]" for n in names)};
        double e, {", ".join(f"d{n} = p[{n + width}]" for n in names)};
        {" ".join(statement(3) for _ in range(3))}
        return {" + ".join(f"v{n} + d{n}" for n in names)};
    }}"""


def test_crowded_functions_pass_the_checker():
    text = "".join(crowded(seed, f"f{seed}", 4 + 2 * seed) for seed in range(12))
    assert len(compile_functions(from_c(text), Options(check_allocation=True))) == 12


@pytest.fixture(scope="module")
def allocated():
    function = selected(from_c(crowded(1, width=10)))
    checker = AllocationChecker(function)
    allocate_registers(function)
    checker.check()
    return function, checker


def test_the_checker_misses_no_dropped_reload(allocated):
    function, checker = allocated
    reloads = [
        instr
        for block in function.blocks
        for instr, following in zip(block.instrs, block.instrs[1:], strict=False)
        if instr not in checker.virtual and instr.uses and instr.uses[0] >= VIRTUAL
        if following in checker.virtual and instr.defs[0] in following.uses
    ]
    assert len(reloads) > 5
    for reload in reloads[:10]:
        slot = reload.uses[0]
        reload.uses[0] = VIRTUAL + 999
        with pytest.raises(InternalError, match="does not find"):
            checker.check()
        reload.uses[0] = slot


def test_the_checker_notices_a_result_in_the_wrong_register(allocated):
    function, checker = allocated
    products = [i for b in function.blocks for i in b.instrs if i.form.name.startswith("LEA")]
    assert products
    for instr in products[:10]:
        right, instr.defs[0] = instr.defs[0], RSP
        with pytest.raises(InternalError):
            checker.check()
        instr.defs[0] = right


def test_an_early_return_makes_no_frame():
    text = "long g(long *); long f(long *p, long n) { if (n < 2) return n; return g(p) + *p + n; }"
    (code,) = compile_functions(from_c(text), Options(check_allocation=True))
    listed = [(i.ip, i.near_branch_target, str(i)) for i in Decoder(64, code.text)]
    first_branch = next(n for n, (_, target, _) in enumerate(listed) if target)
    taken = next(n for n, (at, _, _) in enumerate(listed) if at == listed[first_branch][1])
    paths = [listed[:first_branch] + listed[start:] for start in (first_branch, taken)]
    to_return = [" ".join(text for _, _, text in path).split("ret")[0] for path in paths]
    assert sorted("push" in path or "rsp" in path for path in to_return) == [False, True]


def test_a_cold_call_causes_no_spill_in_the_loop():
    names = "abcdefgh"
    function = selected(
        from_c(f"""
        long f({", ".join(f"long {n}" for n in names)}) {{
            while (a < b) {{
                c ^= d; d ^= e; e ^= f; f ^= g; g ^= h; h ^= a++;
                if (__builtin_expect(h == 5, 0)) other();
            }}
            return c;
        }}""")
    )
    allocate_registers(function, checked=True)
    hot = [
        i
        for b in function.blocks
        if b.frequency > 2
        for i in b.instrs
        if i.form is not machine.KEEP
    ]
    assert hot
    assert all(location < VIRTUAL for instr in hot for location in instr.defs + instr.uses)
