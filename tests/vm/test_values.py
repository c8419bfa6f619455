"""Numbers, structs, globals and constants, as they cross between Python and C."""

import pytest
from support.vm import faults


@pytest.mark.parametrize("bits", [8, 16, 32, 64, 128])
def test_integers_keep_their_whole_range_and_no_more(lib, bits):
    ranges = {"s": (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1), "u": (0, 2**bits - 1)}
    for sign in "su" if bits < 128 else "s":
        same, (low, high) = getattr(lib, f"same_{sign}{bits}"), ranges[sign]
        assert [same(n) for n in (low, high, 0, 1)] == [low, high, 0, 1]
        for outside in low - 1, high + 1, 2**200, -(2**200):
            with pytest.raises(OverflowError, match=f"from {low} to {high}"):
                same(outside)


def test_other_scalars(lib):
    assert (lib.same_bool(True), lib.same_bool(0)) == (True, False)
    assert (lib.half(3), lib.half(-1.0), lib.twice(0.1)) == (1.5, -0.5, 0.2)
    assert lib.conjugate(1 + 2j) == 1 - 2j
    assert lib.old_style(-3, 5.5) == 2
    assert lib.same_s8(b"\xff") == -1


def test_more_arguments_than_registers(lib):
    values = list(range(11, 29))
    expected = sum(weight * value for weight, value in enumerate(values, 1))
    assert lib.many(*values[:7], [values[7]], *values[8:]) == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda lib: lib.add(1), r"add\(\) takes 2 arguments \(1 given\)"),
        (lambda lib: lib.add(1, 2.0), r"argument 2 \(right\) must be an integer .*, not float"),
        (lambda lib: lib.half("1"), "must be a number, not str"),
        (lambda lib: lib.length(5), r"expected const char \*, not int"),
        (lambda lib: lib.total(lib.new("int"), 1), r"expected const double \*, not int \*"),
        (lambda lib: lib.total(lib.instance().new("double"), 1), "another instance's"),
        (lambda lib: lib.flip({"z": 1}), "has no field 'z'"),
        (lambda lib: lib.format(), "at least 1 argument"),
        (lambda lib: lib.new("struct absent"), "has no type 'struct absent'"),
    ],
)
def test_mistakes_are_named(lib, call, message):
    with pytest.raises(TypeError, match=message):
        call(lib)


def test_structs_by_value(lib):
    flipped = lib.flip((1, -2))
    assert (flipped.x, flipped.y, lib.flip(flipped).x) == (-2, 1, 1)
    scaled = lib.scale(lib.vector(x=1, y=2, z=3), 2)
    assert (scaled.x, scaled.y, scaled.z) == (2, 4, 6)
    skipped = lib.skip({"weight": 1.5, "name": "name"})
    assert (skipped.weight, str(skipped.name)) == (2.5, "ame")
    big = lib.new("struct big", items=[1, 2, 3, 4], corner=(0, 10))
    assert (list(lib.grow(big).items), big.items[3]) == ([1, 2, 3, 14], 4)
    assert lib.crowded(0, 0, 0, 0, 0, 30, (1, 2)) == 32


def test_bit_fields_and_unnamed_members(lib):
    flags = lib.flags(low=7, high=-4096, on=True, i=10000)
    flags.low = 5
    assert (flags.low, flags.high, flags.on, lib.flags_sum(flags)) == (5, -4096, True, 5910)
    flags.f = 1.0
    assert flags.i == 0x3F800000
    with pytest.raises(OverflowError):
        flags.low = 8


def test_variadic_calls(lib):
    text = lib.format("%d %lu %.1f %s %s %s", -1, 2**64 - 1, 2.5, "é", b"b", lib.motto)
    assert str(text) == "-1 18446744073709551615 2.5 é b safe"
    lib.set_first(0, out := bytearray(1))
    assert out == b"\7"
    with faults("out-of-bounds"):
        lib.set_first(0)


def test_globals(lib):
    lib.counter += 10
    lib.table[1] = lib.origin.y = 7
    assert (lib.bump(), list(lib.table), lib.origin.y, lib.started) == (14, [1, 7, 3], 7, 1)
    assert lib.addressof("counter")[0] == 14
    with faults("read-only"):
        lib.fixed = 1
    with pytest.raises(AttributeError, match="no global 'countr'"):
        lib.countr = 1


def test_constants(lib):
    names = "ANSWER MASK HALF GREETING LETTER NOTHING RED GREEN AFTER_THE_ODD_ONES"
    expected = [42, 2**64 - 1, 0.5, "hello", ord("x"), None, 0, -5, 8]
    assert [getattr(lib, name) for name in names.split()] == expected
    assert (int(lib.NOWHERE), lib.plus(1, 2)) == (2**64 - 1, 3)
    for name in "NOT_CONSTANT", "A_TYPE", "BEGIN", "hidden", "EOF":
        assert not hasattr(lib, name)


def test_it_describes_itself(lib):
    assert lib.apply.__doc__ == "int apply(int (*f)(int), int x)"
    assert lib.format.__doc__ == "char *format(const char *template, ...)"
    assert {"add", "counter", "ANSWER", "vector", "new"} <= set(dir(lib))
    assert repr(lib.origin).endswith(": x=4, y=5>") and repr(lib.motto).endswith(": 'safe'>")
    assert [lib.sizeof(t) for t in ("struct big", "vector[2]", "uint16_t", "int *")] == [
        40,
        24,
        2,
        8,
    ]
