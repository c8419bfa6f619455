"""What the verifier refuses, and what it says. In each text, `^` stands before the culprit."""

import pytest

from ferrule.errors import CompileError
from ferrule.frontends.mu.parser import parse
from ferrule.ir import entries, ops, raw, types
from ferrule.ir.builder import Builder
from ferrule.ir.module import Function, Global, Module, StoredPointer
from ferrule.ir.types import CAP, I32, I64, PTR, REF, VOID
from ferrule.ir.values import PLAIN, TRUSTED, Call, Local, Value, const
from ferrule.ir.verifier import verify

PRELUDE = ".funcsig @s = (i64) -> (i64)\n.funcdecl @g <@s>\n.global @cell <i64>\n"
CALL = "CALL <@s> @g (%x)"

BODIES = [
    ("%y = ADD <i32> ^%x 1\nRET %x", "expected int<32>, found int<64>"),
    ("%y = ^FADD <i64> %x %x\nRET %x", "expected a floating-point type"),
    ("^(%y %z) = ADD <i64> %x 1\nRET %x", "expected 1 result of ADD, found 2"),
    ("CALL <@s> @g (^)\nRET %x", "expected 1 argument, found 0"),
    ("CALL <() -> ()> ^@g ()\nRET %x", "expected funcref<() -> ()>"),
    ("RET (%x ^%x)", "expected 1 argument, found more"),
    ("BRANCH %next(^%x)\n%next(<i8> %y):\nRET 0", "expected int<8>, found int<64>"),
    ("BRANCH2 ^%x %next() %next()\n%next():\nRET 0", "expected int<1>"),
    ("%y = ADD <i64> ^%y 1\nRET %y", "%y is used before its definition"),
    ("RET ^%nothing", "%nothing is not defined"),
    ("RET ^@nothing", "@nothing is not defined"),
    ("RET ^@s", "expected a value, found @s"),
    (
        "GUARD 1 %side()\n%y = ADD <i64> %x 1\nRET %y\n%side():\n^RET %y",
        "not defined on every path",
    ),
    (f"%y = ^{CALL} EXC(%a(%y) %a(%y))\n%a(<i64> %z):\nRET %z", "no value on the exceptional edge"),
    (f"%y = {CALL} EXC(%a() %a())\n%a():\n^RET %y", "%y is not defined on every path"),
    ("BRANCH %a(1)\n%a(<i64> %x):\nBRANCH %b()\n%b():\nRET ^%x", "defined in several other blocks"),
    ("^%x = ADD <i64> 1 1\nRET %x", "%x is already defined"),
    ("RET 0\n^%entry():\nRET 0", "%entry is already a label"),
    ("%y = ^ADD <i64> %x 1", "expected a terminator after ADD"),
    ("^RET 0\nRET 1", "RET must end its block"),
    ("BRANCH %empty()\n^%empty():", "expected a terminator"),
    ("^BRANCH %entry(%x)", "the entry block cannot be a destination"),
    ("BRANCH ^%nowhere()", "%nowhere is not a label"),
    ("^BRANCH %a()\n%a() [%e]:\nRET 0", "no exception arrives by this edge"),
    ("%y = ^SDIV <i64> 1 %x EXC(%a())\nRET 0\n%a() [%e]:\nRET 0", "no exception arrives"),
    ("^TAILCALL <() -> ()> NULL ()", "expected a tail call to return"),
    ("RET 0\n%a(<weakref<i8>> ^%w):\nRET 0", "expected a type for a variable"),
    ("%y = ^LOAD <hybrid<i8>> NULL\nRET 0", "expected a type with a size"),
    ("%y = ^LOAD <array<i8 1025>> NULL\nRET 0", "1024 scalars at most"),
    ("%y = ^LOAD PTR <ref<i8>> NULL\nRET 0", "a type that holds no reference"),
    ("%y = LOAD PTR <i64> ^@cell\nRET 0", "expected uptr<int<64>>, found iref<int<64>>"),
    ("^CCALL #DEFAULT <ptr (ref<i8>) -> ()> NULL (NULL)\nRET 0", "holds no reference"),
    ("%y = ^PTRCAST <i64 ref<i8>> %x\nRET 0", "an integer or pointer type"),
    ("%y = ^BITCAST <i64 ptr> %x\nRET 0", "expected a number type"),
    ("%y = ^REFCAST <ref<i8> iref<i8>> NULL\nRET 0", "two refs, two irefs or two funcrefs"),
    ("%y = ^ZEXT <i64 i32> %x\nRET 0", "expected a wider second type"),
    ("%y = ^COMMINST @uvm.native.pin <ref<ref<i8>>> (NULL)\nRET 0", "holds no reference"),
    ("%y = ^ADDRESS <ptr> <ptr> @cell\nRET 0", "expected iref<int<64>>, the type of @cell"),
    ("%y = ADD <i8> 1 ^256\nRET 0", "from -128 to 255"),
    ("%y = ADD <i8> 1 ^1.0d\nRET 0", "expected an integer"),
    ("%y = FNEG <float> ^1.0e39f\nRET 0", "within the range of float"),
    ("%y = GETIREF <i8> ^4096\nRET 0", "expected NULL"),
    ("%y = ^EXTRACTVALUE <struct<i8> 1> NULL\nRET 0", "a field index below 1"),
    ("%y = ^GETFIELDIREF <hybrid<i8 i8> 1> NULL\nRET 0", "a field index below 1"),
    ("%y = ^LOAD RELEASE <i64> @cell\nRET 0", "found RELEASE"),
    ("^FENCE RELAXED\nRET 0", "found RELAXED"),
    ("%y = ADD <i64> 1 1 ^EXC(%a())\n%a():\nRET 0", "ADD takes no EXC clause"),
    (f"^{CALL} NO_THROW EXC(%a())\nRET 0\n%a():\nRET 0", "takes no EXC clause"),
    ("SWITCH <i8> 0 %a() { -1 %a() ^255 %a() }\n%a():\nRET 0", "the case 255 appears twice"),
    ("%y = ^COMMINST @uvm.futex.wake <i65> (NULL 1)\nRET 0", "at most 64 bits"),
    ("^THROW %x", "expected ref<void> as operand 1"),
    ('^FAULT "boredom"', "found boredom"),
    ("%y = ^LOCAL SIZE 8 ALIGN 3\nRET 0", "a power of two"),
    ("%y = ^READ <i64> %x\nRET 0", "only the runtime may use READ"),
    ("%y = ^ADDD <i64> %x 1\nRET %y", "expected an instruction, found 'ADDD'"),
]
DEFINITIONS = [
    (".typedef @t = ^struct<i8 @t>", "contains itself"),
    (".typedef @t = ^struct<hybrid<i8>>", "expected a type with a size"),
    (".typedef @t = ^array<void 2>", "expected a type with a size"),
    (".typedef @t = struct<^>", "expected a type"),
    (".typedef @t = array<i8 ^0>", "expected a length from 1"),
    (".typedef @t = int<^129>", "expected a width from 1 to 128"),
    (".typedef @t = ^uptr<struct<ref<i8>>>", "holds no reference"),
    (".typedef @t = ^ufuncptr<(iref<i8>) -> ()>", "holds no reference"),
    (".typedef @t = ^capability", "expected a type"),
    (".typedef @t = " + "ref<" * 65 + "^" + "ref<" * 5000, "nested at most 64 deep"),
    (".typedef ^@g = i8", "@g is already defined, on line 2"),
    (".const @c <struct<i8>> = {^@c}", "expected int<8>, found struct<int<8>>"),
    (".const @c <array<i8 2>> = {1^}", "expected 2 members"),
    (".global ^@big <array<i64 18446744073709551615>>", "a size of at most"),
    (".global ^@loose <hybrid<i8>>", "a type of fixed size"),
    (".funcdef ^@f <@s> { %entry(): RET 0 }", "expected 1 entry parameter, found 0"),
    (".funcdecl ^@f NATIVE <(ref<i8>) -> ()>", "holds no reference"),
    ('.funcdecl ^@"ferrule:fault" <@s>', "only the runtime's names"),
    ('.data @d SIZE 0 ALIGN 1\n.alias ^@"ferrule:copy" = @d', "only the runtime's names"),
    ('.data ^@d SIZE 8 ALIGN 8 = "" POINTERS(0 @cell 0)', "expected native data"),
    ('.data ^@d SIZE 8 ALIGN 8 = "" POINTERS(1 @d 0)', "to lie within @d"),
    ('.data ^@d SIZE 1 ALIGN 1 = "ab"', "at most 1 bytes"),
    ("^.typdef @t = i8", "expected a definition"),
]


def in_function(body):
    return f".funcdef @f <@s> {{\n%entry(<i64> %x):\n{body}\n}}"


def errors_of(text, module=None):
    with pytest.raises(CompileError) as caught:
        parse(text, "bad.uir", module)
    return caught.value.diagnostics


CASES = [(in_function(body), message) for body, message in BODIES] + DEFINITIONS


@pytest.mark.parametrize(("marked", "message"), CASES, ids=[message for _, message in CASES])
def test_one_mistake_gives_one_error(marked, message):
    before, _, after = (PRELUDE + marked).partition("^")
    (error,) = errors_of(before + after)
    assert message in error.message
    assert (error.line, error.column) == (before.count("\n") + 1, len(before) - before.rfind("\n"))


def test_an_error_shows_its_line_with_a_caret():
    (error,) = errors_of(PRELUDE + in_function("\t%y = ADD <i32> %x 1\nRET %x"))
    assert str(error).splitlines() == [
        "bad.uir:6:17: expected int<32>, found int<64>",
        "\t%y = ADD <i32> %x 1",
        "\t               ^",
    ]


def test_every_error_is_reported_and_none_follows_from_another():
    text = """.typedef @bad = struct<@missing>
        .typedef @uses_bad = ref<@bad>
        .const @c <i8> = 300
        .funcdef @f <() -> (i8)> {
          %entry():
            %a = NEW <@bad>
            %b = FROB <i8> 1
            %c = ADD <i8> %b @c
            %d = ADD <i16> %c 1
            RET %d
        }
        .funcdef @g <() -> ()> { %entry(): BRANCH %entry() }"""
    assert [error.line for error in errors_of(text)] == [1, 3, 7, 9, 10, 12]


@pytest.mark.parametrize(
    "later", [".funcdef @g <() -> ()> { %b(): RET () }", ".global @cell <i8>", ".typedef @s = i8"]
)
def test_a_later_bundle_cannot_change_what_a_name_means(later):
    (error,) = errors_of(later, parse(PRELUDE))
    assert "before" in error.message or "earlier bundle" in error.message


def test_deep_nesting_by_name_is_refused():
    text = "".join(f".typedef @t{n} = struct<@t{n + 1}>\n" for n in range(2000))
    (error,) = errors_of(f"{text}.typedef @t2000 = i8")
    assert "nests over 64 deep" in error.message


def _call_runtime(b):
    b.emit_many(
        ops.CCALL, [], [entries.END_LOCALS.value, const(I64, 0)], Call(entries.END_LOCALS.signature)
    )


PRIVILEGES = {
    "only the runtime may use WRITE": lambda b: b.write(const(I64, 4096), 0, const(I64, 0)),
    "only the runtime may use FORGE": lambda b: b.apply(raw.FORGE, 4096),
    "the capability type": lambda b: b.emit(ops.GETCONST, CAP, [const(CAP, 4096)]),
    "skip a check": lambda b: b.emit(ops.LOAD, I32, [const(PTR, 4096)], TRUSTED),
    "put a local on the stack": lambda b: b.emit(ops.LOCAL, PTR, [], Local(8, 8, escapes=False)),
    "not declared in this module": _call_runtime,
    "the type of @f": lambda b: b.apply(ops.ADD, b.function.viewed_as(I64), 1),
    "leave @f unchecked": lambda b: setattr(b.function, "system", True),
}
MALFORMED = {
    "a constant of type ref<void>": lambda b: b.apply(ops.EQ, const(REF, 4096), const(REF, 0)),
    "as result 1": lambda b: b.emit(ops.ADD, REF, [const(I64, 1), const(I64, 1)]),
    "expected 2 operands": lambda b: b.emit(ops.STORE, VOID, [const(PTR, 0)], PLAIN),
    "NEW to allocate": lambda b: b.emit(ops.NEW, types.ref(I64), [], I32),
    "before its definition": lambda b: b.apply(ops.ADD, Value(ops.PARAM, I64, []), 1),
}


def built(build):
    module, function = Module(), Function("f", types.signature([], []))
    module.symbols["f"] = function
    builder = Builder(function, function.add_block())
    build(builder)
    builder.emit(ops.RET, VOID, [])
    return module


@pytest.mark.parametrize("message", PRIVILEGES)
def test_only_the_runtime_is_privileged(message):
    module = built(PRIVILEGES[message])
    verify(module, privileged=True)
    with pytest.raises(CompileError, match=message):
        verify(module)


@pytest.mark.parametrize("message", MALFORMED)
def test_malformed_instructions_are_refused_even_from_the_runtime(message):
    with pytest.raises(CompileError, match=message):
        verify(built(MALFORMED[message]), privileged=True)


def test_a_global_cell_cannot_start_with_a_forged_reference():
    module = Module()
    cell = module.symbols["cell"] = Global("cell", 8, 8, types.iref(REF))
    verify(module)
    for field, value in ("data", b"\x10"), ("pointers", [StoredPointer(0, cell)]):
        vars(cell).update({"data": b"", field: value})
        with pytest.raises(CompileError, match="a zeroed cell"):
            verify(module)
