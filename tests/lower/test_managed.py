"""Managed memory: what works, and each check that must stop a program."""

import math

import pytest
from support.lower import Both, function, outcome

TYPES = """
.typedef @base = struct<i64>
.typedef @node = struct<@base ref<@node> array<array<i32 3> 2> ref<void>>
.typedef @bytes = hybrid<i32 i8>
.typedef @nodes = hybrid<@node>
.typedef @deep = struct<struct<struct<struct<struct<struct<struct<struct<struct<@base>>>>>>>>>
.global @root <ref<@node>>
.global @hashed <ref<@node>>
.global @table <struct<i64 array<i64 4>>>
.global @place <iref<i32>>
"""
CELL_OF_NODE = """
    %n = NEW <@node>
    %whole = GETIREF <@node> %n
    %rows = GETFIELDIREF <@node 2> %whole
    %row = GETELEMIREF <array<array<i32 3> 2> i64> %rows %i
    %cell = GETELEMIREF <array<i32 3> i64> %row 0
"""
MAKE = function(
    "make",
    "i64 %kind",
    "ref<void>",
    """SWITCH <i64> %kind %null() { 1 %b() 2 %n() 3 %d() 4 %empty() 5 %full() }
  %null(): RET NULL
  %b(): %x = NEW <@base>  %y = REFCAST <ref<@base> ref<void>> %x  RET %y
  %n(): %x = NEW <@node>  %y = REFCAST <ref<@node> ref<void>> %x  RET %y
  %d(): %x = NEW <@deep>  %y = REFCAST <ref<@deep> ref<void>> %x  RET %y
  %empty(): %x = NEWHYBRID <@nodes i64> 0  %y = REFCAST <ref<@nodes> ref<void>> %x  RET %y
  %full(): %x = NEWHYBRID <@nodes i64> 2  %y = REFCAST <ref<@nodes> ref<void>> %x  RET %y""",
)
CASTS = ["i64", "@base", "@node", "@deep", "@nodes", "double"]
PROGRAMS = {
    "shift": (
        "i64 %i, i64 %j",
        "i32",
        CELL_OF_NODE
        + """%at = SHIFTIREF <i32 i64> %cell %j
        STORE <i32> %at 7
        %last.row = GETELEMIREF <array<array<i32 3> 2> i64> %rows 1
        %last = GETELEMIREF <array<i32 3> i64> %last.row 2
        %x = LOAD <i32> %last
        RET %x""",
    ),
    "wide_shift": (
        "i64 %i, i128 %j",
        "i32",
        CELL_OF_NODE + "%at = SHIFTIREF <i32 i128> %cell %j\n%x = LOAD <i32> %at\nRET %x",
    ),
    "index": (
        "i64 %n, i8 %i",
        "i64 i8",
        """%h = NEWHYBRID <@bytes i64> %n
        %whole = GETIREF <@bytes> %h
        %first = GETVARPARTIREF <@bytes> %whole
        %at = SHIFTIREF <i8 i8> %first %i
        STORE <i8> %at 5
        %x = LOAD <i8> %first
        %length = GETLENGTH <@bytes> %h
        RET (%length %x)""",
    ),
    "too_big": (
        "i64 %n",
        "i1",
        "%h = NEWHYBRID <@nodes i64> %n EXC(%made() %failed())\n%made(): RET 1\n%failed(): RET 0",
    ),
    "element_field": (
        "i64 %kind, i64 %i",
        "i1",
        """%any = CALL <(i64) -> (ref<void>)> @make (%kind)
        %h = REFCAST <ref<void> ref<@nodes>> %any
        %whole = GETIREF <@nodes> %h
        %first = GETVARPARTIREF <@nodes> %whole
        %at = SHIFTIREF <@node i64> %first %i
        %field = GETFIELDIREF <@node 1> %at
        %next = LOAD <ref<@node>> %field
        %none = EQ <ref<@node>> %next NULL
        RET %none""",
    ),
    "caught_null": (
        "",
        "i64",
        """%n = LOAD <ref<@node>> @root
        %whole = GETIREF <@node> %n
        %field = GETFIELDIREF <@node 3> %whole
        STORE <ref<void>> %field NULL EXC(%stored() %null())
      %stored(): RET 1
      %null(): RET 0""",
    ),
    "remember": (
        "i64 %i, i32 %x",
        "",
        CELL_OF_NODE + "STORE <iref<i32>> @place %cell\nSTORE <i32> %cell %x\nRET ()",
    ),
    "recall": (
        "i64 %j",
        "i32",
        """%cell = LOAD <iref<i32>> @place
        %at = SHIFTIREF <i32 i64> %cell %j
        %x = LOAD <i32> %at
        RET %x""",
    ),
    "swap_irefs": (
        "i64 %j",
        "i1 i1 i1",
        """%cell = LOAD <iref<i32>> @place
        %at = SHIFTIREF <i32 i64> %cell %j
        (%old %done) = CMPXCHG SEQ_CST RELAXED <iref<i32>> @place %at NULL
        %same = EQ <iref<i32>> %old %cell
        %now = ATOMICRMW SEQ_CST XCHG <iref<i32>> @place %cell
        %cleared = EQ <iref<i32>> %now NULL
        RET (%done %same %cleared)""",
    ),
    "through_void": (
        "i64 %i, i64 %j",
        "i32",
        CELL_OF_NODE
        + """STORE <i32> %cell 3
        %any = REFCAST <iref<i32> iref<void>> %cell
        %back = REFCAST <iref<void> iref<i32>> %any
        %at = SHIFTIREF <i32 i64> %back %j
        %x = LOAD <i32> %at
        RET %x""",
    ),
    "forge": (
        "i64 %i",
        "",
        CELL_OF_NODE + "%bad = REFCAST <iref<i32> iref<ref<void>>> %cell\nRET ()",
    ),
    "container": (
        "i64 %i",
        "i64",
        """%items = GETFIELDIREF <struct<i64 array<i64 4>> 1> @table
        %at = GETELEMIREF <array<i64 4> i64> %items %i
        %all = REFCAST <iref<i64> iref<array<i64 4>>> %at
        RET %i""",
    ),
    "copy": (
        "i64 %to, i64 %from, i64 %count",
        "i1 i1 i1",
        """%h = NEWHYBRID <hybrid<ref<@base>> i64> 3
        %whole = GETIREF <hybrid<ref<@base>>> %h
        %a = GETVARPARTIREF <hybrid<ref<@base>>> %whole
        %object = NEW <@base>
        STORE <ref<@base>> %a %object
        %target = SHIFTIREF <ref<@base> i64> %a %to
        %source = SHIFTIREF <ref<@base> i64> %a %from
        COPYELEMS <ref<@base>> %target %source %count
        """
        + "".join(
            f"""%at{n} = SHIFTIREF <ref<@base> i64> %a {n}
            %x{n} = LOAD <ref<@base>> %at{n}
            %is{n} = EQ <ref<@base>> %x{n} %object\n"""
            for n in range(3)
        )
        + "RET (%is0 %is1 %is2)",
    ),
    "call": (
        "i64 %which",
        "i1",
        """%right = EQ <i64> %which 0
        %null = EQ <i64> %which 1
        %cast = REFCAST <funcref<(i64) -> (ref<void>)> funcref<(i64) -> (i1)>> @make
        %wrong = SELECT <i1 funcref<(i64) -> (i1)>> %null NULL %cast
        %f = SELECT <i1 funcref<(i64) -> (i1)>> %right @too_big %wrong
        TAILCALL <(i64) -> (i1)> %f (1)""",
    ),
    "tag_fp": (
        "i64 %bits",
        "i1 i1 i1 double",
        """%x = BITCAST <i64 double> %bits
        %t = COMMINST @uvm.tr64.from_fp (%x)
        %fp = COMMINST @uvm.tr64.is_fp (%t)
        %int = COMMINST @uvm.tr64.is_int (%t)
        %ref = COMMINST @uvm.tr64.is_ref (%t)
        %back = COMMINST @uvm.tr64.to_fp (%t)
        RET (%fp %int %ref %back)""",
    ),
    "tag_other": (
        "i64 %n, i1 %as_int, i1 %take_int",
        "i64 i1",
        """%small = TRUNC <i64 i52> %n
        %tag = TRUNC <i64 i6> %n
        %object = CALL <(i64) -> (ref<void>)> @make (1)
        %i = COMMINST @uvm.tr64.from_int (%small)
        %r = COMMINST @uvm.tr64.from_ref (%object %tag)
        %t = SELECT <i1 tagref64> %as_int %i %r
        %fp = COMMINST @uvm.tr64.is_fp (%t)
        BRANCH2 %take_int %int() %ref()
      %int():
        %x = COMMINST @uvm.tr64.to_int (%t)
        %wide = SEXT <i52 i64> %x
        RET (%wide %fp)
      %ref():
        %x = COMMINST @uvm.tr64.to_tag (%t)
        %wide = ZEXT <i6 i64> %x
        %back = COMMINST @uvm.tr64.to_ref (%t)
        %differs = NE <ref<void>> %back %object
        RET (%wide %differs)""",
    ),
    "pin": (
        "i64 %i",
        "i16 i64",
        """%h = NEWHYBRID <hybrid<i16> i64> 3
        %whole = COMMINST @uvm.native.pin <ref<hybrid<i16>>> (%h)
        %first = GETVARPARTIREF PTR <hybrid<i16>> %whole
        %at = SHIFTIREF PTR <i16 i64> %first %i
        STORE PTR <i16> %at 9
        COMMINST @uvm.native.unpin <ref<hybrid<i16>>> (%h)
        %any = REFCAST <ref<hybrid<i16>> ref<void>> %h
        %again = REFCAST <ref<void> ref<hybrid<i16>>> %any
        %inside = GETIREF <hybrid<i16>> %again
        %part = GETVARPARTIREF <hybrid<i16>> %inside
        %same = SHIFTIREF <i16 i64> %part %i
        %x = LOAD <i16> %same
        %length = GETLENGTH <hybrid<i16>> %again
        RET (%x %length)""",
    ),
    "unpin": (
        "",
        "",
        """%h = NEWHYBRID <hybrid<i16> i64> 3
        COMMINST @uvm.native.unpin <ref<hybrid<i16>>> (%h)
        RET ()""",
    ),
    "stored_pointer": (
        "i64 %i",
        "i64",
        """%items = GETFIELDIREF <struct<i64 array<i64 4>> 1> @table
        %first = GETELEMIREF <array<i64 4> i64> %items 0
        %p = COMMINST @uvm.native.get_addr <iref<i64>> (%first)
        %holder = ALLOCA <struct<ref<void> uptr<i64>>>
        %slot = GETFIELDIREF <struct<ref<void> uptr<i64>> 1> %holder
        STORE <uptr<i64>> %slot %p
        %plain = LOAD <uptr<i64>> %slot
        STORE SEQ_CST <uptr<i64>> %slot NULL
        (%none %done) = CMPXCHG SEQ_CST RELAXED <uptr<i64>> %slot NULL %plain
        %taken = ATOMICRMW SEQ_CST XCHG <uptr<i64>> %slot NULL
        STORE RELEASE <uptr<i64>> %slot %taken
        %q = LOAD ACQUIRE <uptr<i64>> %slot
        %at = SHIFTIREF PTR <i64 i64> %q %i
        %x = LOAD PTR <i64> %at
        RET %x""",
    ),
    "hash_root": (
        "i1 %renew",
        "i64",
        """%old = LOAD <ref<@node>> @hashed
        %new = NEW <@node>
        %n = SELECT <i1 ref<@node>> %renew %new %old
        STORE <ref<@node>> @hashed %n
        %any = REFCAST <ref<@node> ref<void>> %n
        %hash = COMMINST @uvm.gc.identity_hash (%any)
        RET %hash""",
    ),
    "doom": (
        "i64 %kind",
        "",
        """%any = CALL <(i64) -> (ref<void>)> @make (%kind)
        COMMINST @uvm.gc.finalise (%any)
        RET ()""",
    ),
    "reap": (
        "",
        "i1",
        """COMMINST @uvm.gc.collect
        %any = COMMINST @uvm.gc.next_finalised
        %node = REFCAST <ref<void> ref<@node>> %any
        %found = NE <ref<@node>> %node NULL
        RET %found""",
    ),
    "descend": (
        "i64 %n",
        "i64",
        """%done = EQ <i64> %n 0
        BRANCH2 %done %bottom() %deeper()
      %bottom():
        %e = NEW <@base>
        THROW %e
      %deeper():
        %less = SUB <i64> %n 1
        %x = CALL <(i64) -> (i64)> @descend (%less)
        %y = MUL <i64> %x %n
        RET %y""",
    ),
    "just_throw NEVER_INLINE": ("ref<void> %e", "", "THROW %e"),
    "catch_twice": (
        "",
        "i1",
        """%object = NEW <void>
        CALL <(ref<void>) -> ()> @just_throw (%object) EXC(%no() %first())
      %first() [%a]: CALL <(ref<void>) -> ()> @just_throw (NULL) EXC(%no() %second())
      %second() [%b]:
        %differ = NE <ref<void>> %a %b
        RET %differ
      %no(): RET 0""",
    ),
    "catch": (
        "i64 %n, i64 %a, double %b",
        "i64 double",
        """%x = CALL <(i64) -> (i64)> @descend (%n) EXC(%returned() %caught())
      %returned(): RET (%x 0.0d)
      %caught() [%e]:
        %known = REFCAST <ref<void> ref<@base>> %e
        %sum = ADD <i64> %a %n
        RET (%sum %b)""",
    ),
}
PROGRAMS |= {
    f"cast{index}": (
        "i64 %kind",
        "",
        f"""%any = CALL <(i64) -> (ref<void>)> @make (%kind)
        %x = REFCAST <ref<void> ref<{target}>> %any
        RET ()""",
    )
    for index, target in enumerate(CASTS)
}


@pytest.fixture(scope="module")
def both():
    return Both(TYPES + MAKE + "".join(function(name, *parts) for name, parts in PROGRAMS.items()))


def test_shifting_crosses_rows_but_never_reaches_a_neighbouring_field(both):
    assert both("shift", 0, 5) == both("shift", 1, 2) == both("shift", 7, -16) == [7]
    assert both("shift", 1, -3) == [0]
    for i, j in (0, 6), (0, -1), (2, 0), (0, 1 << 62):
        assert both("shift", i, j) == "out-of-bounds"
    assert [both("wide_shift", 1, j) for j in (-1, 3, 2**64)] == [[0], "out-of-bounds", [0]]


def test_a_hybrid_is_checked_against_its_length(both):
    assert both("index", 1, 0) == [1, 5]
    assert both("index", 100_000, 127) == [100_000, 0]
    assert both("index", 0, 0) == both("index", 4, 4) == both("index", 300, -1) == "out-of-bounds"
    assert both("index", -1, 0) == "out-of-memory"
    assert [both("too_big", n) for n in (0, 3, 1 << 45, 1 << 61, -1)] == [[1], [1], [0], [0], [0]]


def test_a_field_exists_only_if_its_element_does(both):
    assert both("element_field", 5, 1) == [1]
    assert both("element_field", 5, 2) == both("element_field", 4, 0) == "out-of-bounds"
    assert both("element_field", 0, 0) == "null-pointer"
    assert both("caught_null") == [0]


def test_casts_follow_the_prefix_rule(both):
    allowed = {
        target: [kind for kind in range(6) if both(f"cast{index}", kind) != "bad-cast"]
        for index, target in enumerate(CASTS)
    }
    assert allowed == {
        "i64": [0, 1, 2, 3, 5],
        "@base": [0, 1, 2, 3, 5],
        "@node": [0, 2, 5],
        "@deep": [0, 3],
        "@nodes": [0, 4, 5],
        "double": [0],
    }


def test_an_iref_recovers_its_array_after_a_cast_through_void(both):
    assert both("through_void", 1, 0) == [3]
    assert both("through_void", 1, -3) == [0]
    assert both("through_void", 1, 3) == "out-of-bounds"
    assert both("forge", 0) == both("container", 1) == both("container", 4) == "bad-cast"
    assert both("container", 0) == [0]


def test_a_stored_iref_keeps_its_bounds_and_follows_its_object(both):
    assert both("recall", 0) == "null-pointer"
    both("remember", 1, 42)
    both.vm.collect()
    assert [both("recall", j) for j in (0, -3, 3)] == [[42], [0], "out-of-bounds"]
    assert both("swap_irefs", 1) == [0, 1, 0]
    assert both("swap_irefs", 0) == [1, 1, 1]


def test_copying_elements(both):
    assert both("copy", 1, 0, 2) == [1, 1, 0]
    assert both("copy", 0, 1, 2) == [0, 0, 0]
    assert both("copy", 9, 9, 0) == [1, 0, 0]
    for arguments in (2, 0, 2), (0, 2, 2), (-1, 0, 1), (1, 1, -1):
        assert both("copy", *arguments) == "out-of-bounds"


def test_a_call_checks_its_funcref(both):
    assert [both("call", which) for which in range(3)] == [[1], "null-pointer", "bad-call"]


def test_no_double_passes_for_another_tagged_kind(both):
    for top in 0x0000, 0x8000, 0x3FF8, 0x7FF0, 0xFFF0, 0x7FF4, 0x7FF8, 0xFFE8, 0xFFF4, 0xFFFF:
        for low in 0, 1:
            bits = (top << 48 | low) - (top >> 15 << 64)
            assert both("tag_fp", bits)[:3] == [1, 0, 0]
    assert both("tag_fp", -1)[3] == repr(math.nan)


def test_tagged_integers_and_refs(both):
    for number in 0, -1, 2**51 - 1, -(2**51), 0o52:
        assert both("tag_other", number, True, True) == [number, 0]
        assert both("tag_other", number, False, False) == [number % 64, 0]
    assert both("tag_other", 1, True, False) == both("tag_other", 1, False, True) == "bad-cast"


def test_a_pin_reaches_its_object_and_nothing_else(both):
    assert both("pin", 2) == [9, 3]
    assert both("pin", 3) == both("pin", -1) == both("stored_pointer", 4) == "out-of-bounds"
    assert both("stored_pointer", 3) == [0]
    assert both("unpin") == "bad-argument"


def test_a_throw_restores_the_catching_frame(both):
    for depth in 0, 1, 500, 1:
        assert both("catch", depth, 1000, 2.5) == [1000 + depth, "2.5"]
    assert both("catch_twice") == [1]
    assert both("descend", 3) == "uncaught-exception"


def test_a_hash_outlasts_collections_and_the_dead_are_queued(both):
    assert both("hash_root", False) == [0]
    assert both("doom", 0) == "null-pointer"
    hash_root, doom, reap = (both.vm.function(name) for name in ("@hash_root", "@doom", "@reap"))
    first = hash_root(True)
    for _ in range(10):
        doom(2)
    # A stale word on the stack may keep the latest alive.
    assert sum(outcome(reap)[0] for _ in range(12)) in (9, 10)
    assert hash_root(False) == first != hash_root(True)
