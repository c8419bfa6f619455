"""What the reader makes of C, where running the program would not show it."""

import pytest
from support.c import read

from ferrule.errors import CompileError, LinkError
from ferrule.frontends.c import clang, driver
from ferrule.ir import ops
from ferrule.ir.entries import shape_of
from ferrule.ir.types import I64, PTR
from ferrule.ir.values import signed


def instructions(module, name="f"):
    return [inst for block in module.symbols[name].blocks for inst in block.insts]


def count(module, op):
    return sum(inst.op is op for inst in instructions(module))


def test_the_version_is_the_installed_one():
    source = "const char v[] = __clang_version__;"
    assert read(source).symbols["v"].data.decode().startswith(clang.VERSION)


@pytest.mark.parametrize(
    ("expression", "casts"),
    [("p - q", 0), ("p - table", 0), ("(int)(long)p", 1), ("(long)p", 1), ("(long)table", 1)],
)
def test_only_a_written_cast_exposes(expression, casts):
    module = read(f"char table[4]; long f(char *p, char *q) {{ return {expression}; }}")
    assert count(module, ops.PTRCAST) == casts


@pytest.mark.parametrize(
    ("type_", "shape"),
    [
        ("long", "l:l"),
        ("union { long n; void *p; }", "p:p"),
        ("struct { int x, y; }", "p:l"),
        ("struct { long n; int tag; }", "pi:pi"),
        ("struct { long n[3]; }", "pp:"),
    ],
)
def test_a_caller_alone_finds_the_shape_of_the_definition(type_, shape):
    header = f"typedef {type_} T; T g(T);"
    defined = read(header + "T g(T x) { return x; }").symbols["g"]
    declared = read(header + "T global; void f(void) { g(global); }").symbols["g"]
    assert shape_of(defined.signature) == shape_of(declared.signature) == shape


@pytest.mark.parametrize(("type_", "moved_as"), [("long", I64), ("char *", PTR)])
def test_atomics_on_numbers_stay_numbers(type_, moved_as):
    module = read(
        f"typedef {type_} T; T x; T f(T y) {{"
        "__atomic_store_n(&x, y, 5); y = __atomic_exchange_n(&x, y, 5);"
        "__atomic_compare_exchange_n(&x, &y, y, 0, 5, 5); return __atomic_load_n(&x, 5); }"
    )
    atomics = [i for i in instructions(module) if getattr(i.aux, "order", "") == "SEQ_CST"]
    assert [i.type if i.op is ops.LOAD else i.args[1].type for i in atomics] == [moved_as] * 4


@pytest.mark.parametrize("access", ['"abc"[7]', "table[9]", "*(int *)0", "(table[-1], 0)"])
def test_clang_keeps_a_bad_access(access):
    module = read(f"static const int table[2] = {{1, 2}}; int f(void) {{ return {access}; }}")
    assert count(module, ops.LOAD) == 1


def test_fortification_does_not_rename_calls():
    source = '#define _FORTIFY_SOURCE 2\n#include <stdio.h>\nvoid f(int n) { printf("%d", n); }'
    assert "printf" in read(source, flags=["-O2"]).symbols


def test_cold_blocks():
    module = read(
        "void abort(void), rare(void), usual(void), after(void);"
        "void f(int x) { if (x < 0) { rare(); if (x) abort(); abort(); }"
        "if (__builtin_expect(x, 0)) rare(); else usual(); after(); }"
    )
    calls = {
        (inst.args[0].aux.name, block.cold)
        for block in module.symbols["f"].blocks
        for inst in block.insts
        if inst.op is ops.CCALL
    }
    assert calls == {("rare", True), ("abort", True), ("usual", False), ("after", False)}


def test_every_instruction_has_its_place():
    module = read('int f(int *p) {\n#line 40 "é x.h"\n  return *p;\n}')
    places = {(i.loc.file, i.loc.line, i.loc.function) for i in instructions(module)}
    assert places == {("a.c", 1, "f"), ("é x.h", 40, "f")}


def test_a_whole_program_holds_only_what_main_reaches():
    module = read(
        "static int own(void) { return 1; } int used(void);"
        "int main(void) { return own() + used(); }",
        "static int own(void) { return 2; } int used(void) { return own(); }"
        '__float128 unread(__float128 x) { __asm__("syscall"); return x; }',
        keep={"main"},
    )
    linkages = {name: symbol.linkage for name, symbol in module.symbols.items()}
    assert linkages == {"main": "public", "own": "private", "used": "private", "own.2": "private"}
    assert not driver.can_be_interrupted(module)


def test_strong_beats_weak_and_the_largest_common_wins():
    module = read(
        "__attribute__((weak)) int x = 1; int table[2];",
        "int x = 2; int table[8];",
        "int table[4];",
        flags=["-fcommon"],
    )
    assert (module.symbols["x"].data, module.symbols["table"].size) == (b"\2\0\0\0", 32)


def test_two_definitions_are_refused():
    with pytest.raises(LinkError, match=r"'x', in a\.c and b\.c"):
        read("int x = 1;", "int x = 2;")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ('void f(void) {\n __asm__("syscall"); }', "a.c:2:2: .* inline assembly 'syscall'"),
        ('void f(long n) { __asm__("movq %%rsp, %0" : "=r"(n)); }', "'movq %rsp, %0'"),
        ('void f(long n) { __asm__("incq (%0)" : : "r"(n)); }', "inline assembly"),
        ('void f(void) { __asm__ goto("jmp %l0" : : : : out); out:; }', "asm goto"),
        ('__asm__(".globl f\\nf: ret");', "assembly outside a function"),
        ("__float128 x;\nvoid f(void) { x += 1; }", "a.c:2:.* __float128"),
        ('void g(void) __asm__("ferrule:fault"); void f(void) { g(); }', "cannot be the name"),
        ('long g(long) __asm__("llvm.fabs.f64"); long f(void) { return g(1); }', "llvm.fabs"),
        ("struct { char gap[1L << 33], last; } s = {.last = 1};", "more than 2 GiB"),
        ("int f(void) { return undeclared; }", "a.c:1:22: error: .*undeclared"),
    ],
)
def test_refusals_name_the_place_and_the_cause(source, message):
    with pytest.raises(CompileError, match=message):
        read(source)


def test_deep_types_need_no_recursion():
    chain = "".join(f"struct s{n + 1} {{ struct s{n} inner; }};" for n in range(1200))
    module = read(f"struct s0 {{ short n; }}; {chain} struct s1200 deep;")
    assert module.symbols["deep"].size == 2


@pytest.mark.parametrize(("flags", "folded"), [([], [-8]), (["-fwrapv"], [])])
def test_a_constant_in_an_index_becomes_an_offset_unless_the_sum_may_wrap(flags, folded):
    module = read("int f(int *a, int i) { return a[i - 3 + 1]; }", flags=flags)
    distances = [inst.args[1] for inst in instructions(module) if inst.op is ops.PTRADD]
    assert [signed(distance) for distance in distances if distance.op is ops.CONST] == folded


def test_the_default_version_of_a_symbol_is_an_alias():
    module = read(
        'int old(void) { return 1; } __asm__(".symver old, f@V1");'
        'int new(void) { return 2; } __asm__(".symver new, f@@V2");'
    )
    assert module.aliases == {"f": (module.symbols["new"], "public")}


def test_text_that_clang_would_not_print_is_an_error():
    with pytest.raises(CompileError, match=r"a\.c:1:1: .* cannot read"):
        driver.read([("a.c", "\ndefine i32 @f() {\nentry:\n  ret i32 %missing\n}\n")])
