"""Mu and C calling each other, against what C itself makes of the same structs."""

import pytest
from support.lower import function, outcome

import ferrule

# Each struct as Mu and as C spell it, and a value.
STRUCTS = {
    "packed": ("struct<i64 i32 i16 i8>", "long a; int b; short c; char d;", (1, -2, 3, -4)),
    "small": ("struct<i8 i8 i8>", "char a, b, c;", (5, 6, -7)),
    "floats": ("struct<float float double>", "float a, b; double c;", (0.5, 1.5, 2.5)),
    "mixed": ("struct<float i32 double>", "float a; int b; double c;", (0.5, 9, 2.5)),
    "large": ("struct<i64 double i64>", "long a; double b; long c;", (1, 2.5, 3)),
}
C = "long twice(long (*f)(long), long x) { return f(f(x)); }\n"
MU = function(
    "add_cookie",
    "i64 %x",
    "i64",
    "%c = COMMINST @uvm.native.get_cookie\n%y = ADD <i64> %x %c\nRET %y",
)
MU += function(
    "expose",
    "i64 %cookie, i1 %withdraw",
    "i64",
    """%f = COMMINST @uvm.native.expose [#DEFAULT] <[(i64) -> (i64)]> (@add_cookie %cookie)
    %g = COMMINST @uvm.native.expose [#DEFAULT] <[(i64) -> (i64)]> (@add_cookie 0)
    %p = PTRCAST <ufuncptr<(i64) -> (i64)> ptr> %f
    BRANCH2 %withdraw %unexpose() %call()
  %unexpose():
    COMMINST @uvm.native.unexpose [#DEFAULT] (%f)
    BRANCH %call()
  %call():
    %x = CCALL #DEFAULT <ptr (ptr i64) -> (i64)> @twice (%p 1)
    RET %x""",
)
for name, (type_, fields, _) in STRUCTS.items():
    # Five integers first leave one register, which is too few for some of the structs.
    C += f"""struct {name} {{ {fields} }};
    struct {name} via_{name}(struct {name} s, struct {name} (*f)(struct {name})) {{
        s.a += 10; s = f(s); s.c += 20; return s;
    }}
    double late_{name}(int a, int b, int c, int d, int e, struct {name} s) {{ return s.b + s.c; }}
    """
    MU += function(f"same_{name}", f"{type_} %s", type_, "RET %s")
    MU += f".expose @exposed_{name} = @same_{name} #DEFAULT 0\n"
    MU += function(
        f"pass_{name}",
        f"{type_} %s",
        f"{type_} double",
        f"""%f = PTRCAST <ufuncptr<({type_}) -> ({type_})> ptr> @exposed_{name}
        %r = CCALL #DEFAULT <ptr ({type_} ptr) -> ({type_})> @via_{name} (%s %f)
        %x = CCALL #DEFAULT <ptr (i32 i32 i32 i32 i32 {type_}) -> (double)> @late_{name}
            (1 2 3 4 5 %s)
        RET (%r %x)""",
    )


@pytest.fixture(scope="module")
def vm():
    made = ferrule.VM()
    made.load_c(source=C)
    made.load(MU)
    return made


@pytest.mark.parametrize("name", STRUCTS)
def test_a_struct_goes_to_c_and_back_by_value(vm, name):
    a, b, c, *rest = value = STRUCTS[name][2]
    assert vm.function(f"@pass_{name}")(value) == ((a + 10, b, c + 20, *rest), b + c)


def test_a_function_exposed_at_run_time_has_its_own_cookie_until_it_is_unexposed(vm):
    assert outcome(vm.function("@expose"), 100, False) == [201]
    assert outcome(vm.function("@expose"), 100, True) == "bad-call"
