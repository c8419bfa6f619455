import ctypes
import gc
import os
import struct
from pathlib import Path

import pytest
from support.link import Loaded, Unit, code, runtime_of, word

from ferrule import abi
from ferrule.errors import LinkError
from ferrule.ir import types
from ferrule.ir.module import Summary
from ferrule.ir.values import Location
from ferrule.link import tables
from ferrule.link.binding import Library
from ferrule.link.image import Image
from ferrule.link.linker import Linker
from ferrule.x64.code import FrameObject, Site


def run(*units, members=(), runtime=()):
    loaded = Loaded(*(unit.object() for unit in runtime))
    objects = [unit.object() for unit in units]
    return loaded.add(objects, ["main"], [unit.object() for unit in members]).call("main")


def kept(*units, roots=("main",), members=()):
    linked = Linker().link([u.object() for u in units], roots, [u.object() for u in members])
    return {entry.name for entry in linked.places}


@pytest.mark.parametrize("order", [1, -1])
def test_a_strong_definition_beats_a_weak_one_even_in_its_own_file(order):
    weak = Unit().returning("f", 1, linkage="weak").calling("main", "f")
    assert run(*[weak, Unit().returning("f", 2)][::order]) == 2


def test_private_symbols_stay_in_their_file():
    first = Unit().returning("f", 1, linkage="private").calling("g", "f")
    second = Unit().returning("f", 2, linkage="private").calling("main", "g")
    assert run(first, second) == 1
    with pytest.raises(LinkError, match="undefined symbol 'f'"):
        run(first, Unit().calling("main", "f"))


def test_an_alias_is_its_target():
    library = Unit().returning("hidden", 7, linkage="private")
    library.module.aliases["f"] = (library.module.symbols["hidden"], "public")
    assert run(Unit().calling("main", "f"), library) == 7


def test_two_definitions_name_both_places():
    with pytest.raises(LinkError, match=r"b\.c:9: 'main' is already defined at a\.c:4"):
        run(Unit("a.c").returning("main", 1, line=4), Unit("b.c").returning("main", 2, line=9))


def test_a_missing_symbol_is_named_with_the_line_that_uses_it():
    unit = Unit("prog.c")
    unit.declare("dlopen")
    unit.function("main", "90 90 e9", ("call", "dlopen"), "90", lines=[(0, 3), (2, 5), (7, 8)])
    with pytest.raises(LinkError, match=r"^prog\.c:5: undefined symbol 'dlopen'$"):
        run(unit)


def test_only_what_is_reachable_is_kept_or_required():
    unit = Unit().returning("used", 1).calling("main", "used").calling("dead", "missing")
    assert kept(unit.variable("idle")) == {"main", "used"}


def test_archive_members_come_in_when_needed_with_their_constructors():
    needed = Unit().calling("f", "g").returning("setup", 0)
    needed.module.constructors.append((5, needed.module.symbols["setup"]))
    spare = Unit().returning("main", 0).returning("other", 0)
    spare.module.constructors.append((5, spare.module.symbols["other"]))
    members = [Unit().returning("g", 3), spare, needed, Unit().returning("g", 4)]
    assert kept(Unit().calling("main", "f"), members=members) == {"main", "f", "g", "setup"}
    assert run(Unit().calling("main", "f"), members=members) == 3


def test_the_runtime_keeps_its_own_callees():
    runtime = Unit().returning("strlen", 1, linkage="weak").calling("puts", "strlen")
    own = Unit().returning("strlen", 2)
    assert run(Unit().calling("main", "puts"), own, runtime=[runtime]) == 1
    assert run(Unit().calling("main", "strlen"), own, runtime=[runtime]) == 2


@pytest.mark.parametrize(
    ("actual", "allowed"),
    [
        (Summary(0, 0, False, False), True),
        (Summary(0b10, 0b10, False, False), True),  # the second parameter is no pointer
        (Summary(0b01, 0, False, False), False),
        (Summary(0, 0b01, False, False), False),
        (Summary(0, 0, True, False), False),
        (Summary(0, 0, False, True), False),
    ],
)
def test_a_definition_must_keep_the_promise_of_its_declaration(actual, allowed):
    signature = types.signature([types.PTR, types.I64], [types.I32])
    caller = Unit()
    caller.declare("strnlen", signature, summary=Summary(0, 0, False, False))
    caller.calling("main", "strnlen")
    callee = Unit().returning("strnlen", 5, signature=signature, summary=actual)
    if allowed:
        assert run(caller, callee) == 5
    else:
        with pytest.raises(LinkError, match="-fno-builtin-strnlen"):
            run(caller, callee)


def test_an_undefined_weak_symbol_is_null():
    unit = Unit().function("main", "488b05", ("slot", "maybe"), "c3")
    unit.declare("maybe", linkage="weak")
    assert run(unit) == 0
    assert run(unit, members=[Unit().returning("maybe", 1)]) == 0
    assert run(unit, Unit().returning("maybe", 1)) != 0


def test_foreign_names_are_apart_from_ours():
    unit = Unit().function("getpid", "ff25", ("got", "getpid")).calling("main", "getpid")
    assert run(unit) == os.getpid()
    with pytest.raises(LinkError, match="has no 'no_such_function'"):
        run(Unit().function("main", "ff25", ("got", "no_such_function")))


def test_headers_contents_and_stored_pointers():
    unit = Unit().returning("f", 0).variable("text", b"hi", 3, 1, read_only=True)
    unit.declare("absent", linkage="weak")
    unit.variable("zeros", size=100_000, align=8192)
    unit.variable("table", b"x", 32, to=[(1, "text", 2), (16, "f", 0), (24, "absent", 0)])
    loaded = Loaded().add([unit.object()], ["table", "text", "zeros", "f"])
    table, text, zeros, f = map(loaded.addresses.get, ["table", "text", "zeros", "f"])
    assert (word(text - 16), word(text - 8)) == (text + 3, abi.NO_ACCESS)
    assert word(zeros - 16) == word(zeros - 8) == zeros + 100_000
    assert (word(f - 16), word(f - 8)) == (abi.NO_ACCESS, abi.FIRST_SIGNATURE)
    assert (zeros % 8192, text % 16, f % 32) == (0, 0, 0)
    assert ctypes.string_at(text, 3) == b"hi\0"
    assert (word(table + 1), word(table + 16), word(table + 24)) == (text + 2, f, 0)
    header = read(tables.Header, loaded.base)
    rows = [read(tables.PointerRow, loaded.base + header.pointers + 8 * n) for n in range(2)]
    assert header.pointer_count == 2
    assert [(loaded.base + slot, loaded.base + to) for slot, to in rows] == [
        (table + 1, text),
        (table + 16, f),
    ]


def test_the_largest_common_symbol_wins():
    units = [Unit().variable("v", size=size, linkage="common") for size in (8, 64, 16)]
    at = (loaded := Loaded().add([unit.object() for unit in units], ["v"])).addresses["v"]
    assert word(at - 16) == at + 64, loaded


def read(record, address):
    count = len(record._fields)
    return record(*struct.unpack(f"<{count}i", ctypes.string_at(address, 4 * count)))


def test_tables_describe_sites_frames_and_constructors():
    unit = Unit("é.c").returning("early", 0).returning("late", 0)
    unit.module.constructors += [(9, unit.declare("late")), (1, unit.declare("early"))]
    unit.declare("main")
    inlined = Location("é.c", 7, 2, "inner", Location("é.c", 20, 4, "main"))
    sites = [Site(9, 24, None, no_throw=True), Site(5, 24, inlined, 11)]
    frame = [FrameObject(16, "buffer", None)]
    unit.codes.append(code("main", "90" * 12, sites=sites, saved=("rbx", "r12"), objects=frame))
    loaded = Loaded().add([unit.object()], ["main", "early", "late"])
    base, places = loaded.base, loaded.image.symbols
    header = read(tables.Header, base)
    assert (header.main, header.function_count) == (places["main"], 3)
    constructors = (ctypes.c_int32 * header.constructor_count).from_address(
        base + header.constructors
    )
    assert list(constructors) == [places["early"], places["late"]]
    row = read(tables.SymbolRow, base + header.symbols + 24)
    at = base + row.notes
    notes = read(tables.Notes, at)
    assert (ctypes.string_at(at + notes.name), notes.saved, row.size) == (b"main", 0x31, 12)
    first, second = (read(tables.SiteRow, at + notes.sites + 16 * n) for n in range(2))
    assert (first.offset, first.landing, second) == (5, 11, (9, 24, 0, tables.NO_THROW))
    inner = read(tables.LocationRow, at + first.location)
    assert ctypes.string_at(at + inner.file).decode() == "é.c"
    assert (inner.line, read(tables.LocationRow, at + inner.caller).line) == (7, 20)
    assert ctypes.string_at(at + read(tables.ObjectRow, at + notes.objects).name) == b"buffer"


def test_a_later_image_uses_an_earlier_one_and_its_signature_numbers():
    runtime = Unit().variable("count", linkage="private")
    runtime.function("first", "ff05", ("address", "count"), "c3")
    runtime.function("second", "8b05", ("address", "count"), "c3")
    loaded = Loaded(runtime.object()).add([Unit().calling("bump", "first").object()], ["bump"])
    with pytest.raises(LinkError):
        loaded.add([Unit().calling("read", "missing").object()], ["read"])
    later = Unit().calling("read", "second").calling("again", "bump")
    later.function("number", "b8", ("signature", ":i"), "c3")
    loaded.add([later.object()], ["read", "again", "number"])
    loaded.call("bump"), loaded.call("again")
    assert loaded.call("read") == 2
    assert loaded.call("number") == word(loaded.addresses["bump"] - 8)


def mappings(start, end):
    rows = [line.split() for line in Path("/proc/self/maps").read_text().splitlines()]
    spans = [([int(n, 16) for n in row[0].split("-")], row[1]) for row in rows]
    return [access for (low, high), access in spans if low < end and start < high]


def test_no_page_is_writable_and_executable_and_dropping_unmaps():
    loaded = Loaded().add([Unit().returning("main", 1).object()], ["main"])
    start, end = loaded.base, loaded.base + loaded.image.size
    assert mappings(start, end) == ["r--p", "r-xp", "r--p", "rw-p"]
    del loaded
    gc.collect()
    assert mappings(start, end) == []
    assert mappings(start + abi.SHADOW_OFFSET, end + abi.SHADOW_OFFSET) == []


def test_an_image_survives_storage():
    unit = Unit().function("main", "ff25", ("got", "getpid")).variable("v", b"1")
    image = Linker(runtime_of()).link([unit.object()], ["main", "v"]).image
    stored = Image.from_bytes(image.to_bytes())
    assert (stored[:-1], stored.functions()) == (image[:-1], image.functions())


def test_too_much_data_is_refused_by_name():
    with pytest.raises(LinkError, match="'huge' alone"):
        kept(Unit().variable("huge", size=3 << 30), roots=["huge"])


def test_a_shared_library_binds_its_own_names_and_shows_only_its_exports():
    inside = [Unit().calling("api", "helper").calling("up", "hook"), Unit().returning("helper", 1)]
    library = Library("lib.so", [unit.object() for unit in inside], {"api", "up"})
    program = Unit().returning("helper", 2).calling("main", "api").calling("other", "up")
    hook = Unit().returning("hook", 3).object()
    loaded = Loaded().add([program.object()], ["main", "other"], [hook], [library])
    assert (loaded.call("main"), loaded.call("other")) == (1, 3)
    with pytest.raises(LinkError, match="undefined symbol 'helper'"):
        Loaded().add([Unit().calling("main", "helper").object()], ["main"], libraries=[library])


def test_a_misled_object_is_compiled_again_if_it_can_be():
    def caller(summary=None):
        unit = Unit()
        unit.declare("getenv", summary=summary)
        return unit.calling("f", "getenv").calling("g", "puts").object()

    def recompile(owner, names):
        asked.append((bytes(owner.source), names))
        return caller()

    asked = []
    program = [Unit().calling("main", "f").returning("getenv", 1).object()]
    misled = caller(Summary(frees=False)).with_source(b"text")
    linked = Linker(recompile=recompile).link(program, ["main"], [misled])
    assert asked == [(b"text", {"getenv"})]
    assert misled not in {entry.owner for entry in linked.places}
    with pytest.raises(LinkError, match="-fno-builtin-getenv"):
        Linker(recompile=lambda owner, names: misled).link(program, ["main"], [misled])
