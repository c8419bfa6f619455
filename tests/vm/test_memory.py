"""Buffers, pointers, views and loans."""

import ctypes
import gc
from array import array

import numpy as np
import pytest
from support.vm import faults

import ferrule


@pytest.mark.parametrize(
    "make", [bytes, bytearray, lambda b: memoryview(b"?" + b + b"?")[1:-1], lambda b: array("B", b)]
)
def test_a_buffer_is_bounded_to_the_byte(lib, make):
    assert lib.sum_bytes(make(b"\1\2\3"), 3) == 6
    with faults("out-of-bounds"):
        lib.sum_bytes(make(b"\1\2\3"), 4)


def test_strings_end_with_a_nul(lib):
    assert [lib.length(s) for s in ("", "é", b"abc", "\udcff")] == [0, 2, 3, 1]
    assert lib.count_words(["a", b"b", None]) == 2
    with faults("out-of-bounds"):
        lib.length(bytearray(b"abc"))


def test_writes_come_back_unless_the_call_fails(lib):
    lib.fill(data := bytearray(4), 9, 3)
    with faults("null-pointer"):
        lib.scribble(data)
    assert data == b"\t\t\t\0"
    data.extend(b"no longer exported")


@pytest.mark.parametrize("constant", [b"abc", "abc", memoryview(bytearray(3)).toreadonly(), [1, 2]])
def test_what_python_cannot_change_c_cannot(lib, constant):
    with faults("read-only"):
        lib.fill(constant, 0, 1)


def test_overlapping_buffers_are_one(lib):
    numbers = np.arange(6, dtype=np.int32)
    lib.add_into(numbers, numbers, numbers, 6)
    assert numbers.tolist() == [0, 2, 4, 6, 8, 10]
    lib.add_into(numbers[:2], numbers[4:], numbers[1:5], 2)
    assert numbers.tolist() == [22, 14, 4, 6, 8, 10]
    assert lib.same_place(numbers, numbers) and not lib.same_place(numbers, numbers.copy())


def test_items_must_have_the_right_type(lib):
    assert lib.total(np.ones((2, 3)), 6) == lib.total(array("d", [2, 4]), 2) == 6
    assert lib.sum_bytes(np.array([(1, 2)], dtype="u1,u2"), 3) == 3
    for wrong, message in (
        (np.ones(2, np.float32), "buffer of double, not of float32"),
        (np.ones(2, np.int64), "not of int64"),
        (np.ones(2, ">f8"), "not of >f8"),
        (np.ones(4)[::2], "not contiguous"),
    ):
        with pytest.raises(TypeError, match=message):
            lib.total(wrong, 1)


@pytest.mark.parametrize(
    "objects",
    [np.array([None]), np.zeros(1, "i8,O"), (ctypes.py_object * 1)(), (ctypes.c_char_p * 1)()],
)
def test_pythons_own_pointers_never_reach_c(lib, objects):
    for give in lambda: lib.fill(objects, 1, 8), lambda: lib.lend(objects):
        with pytest.raises(TypeError, match="Python objects"):
            give()


def test_a_kept_pointer_faults_unless_its_buffer_is_lent(lib):
    lib.keep(data := bytearray(b"\5"))
    with faults("use-after-return"):
        lib.use_kept()
    with lib.lend(data) as pointer:
        lib.keep(pointer)
        data[0] = 6
        assert lib.use_kept() == pointer[0] == 6
        pointer[0] = 7
        assert lib.use_kept() == data[0] == 7
        lib.fill(data, 8, 1)
        assert lib.use_kept() == data[0] == 8
        with pytest.raises(ValueError, match="overlaps"):
            lib.lend(data)
    with faults("use-after-return"):
        lib.use_kept()
    data.extend(b"no longer exported")


def test_streaming_through_a_struct(lib):
    out, seen = bytearray(3), []
    with lib.lend(out) as pointer:
        stream = lib.stream(out=pointer, step=lambda n: seen.append(bytes(out)) or n * 2)
        stream["in"] = b"\1\2\3"
        for _ in range(3):
            lib.collect()
            lib.pump(stream)
        assert (out, seen[2], stream.out - pointer) == (b"\2\4\6", b"\2\4\0", 3)
    with pytest.raises(TypeError, match="lend"):
        stream.out = out


def test_out_parameters(lib):
    lib.divide(7, 2, quotient := lib.new("int"), note := lib.new("const char *"))
    assert (quotient[0], str(note[0]), bytes(note[0])) == (3, "done", b"done")


def test_returned_pointers_are_checked(lib):
    head = lib.chain(2)
    assert (head.value, head.next.value, head.next.next, str(head.label)) == (0, 1, None, "abc")
    assert (head.label[1:3][0], bytes(head.label[:2]), len(head)) == (ord("b"), b"ab", 1)
    for stray in lambda: head[1], lambda: head[-1], lambda: head.label[4], lambda: head[:2]:
        with faults("out-of-bounds"):
            stray()
    with faults("out-of-bounds"):
        (head + 2**60).value = (head + 1).value
    with faults("no-capability"):
        lib.cast("int *", int(head))[0]
    with faults("read-only"):
        lib.motto[0] = 0
    lib.free(head)
    with faults("use-after-free"):
        head.value = 1
    assert repr(head).endswith("use-after-free>")


def test_a_pointer_keeps_its_object_and_dropping_it_does_not(lib):
    lib = lib.instance(heap_limit=32 << 20)
    held = lib.chain(1000).next.label
    for _ in range(40):
        lib.new("char[8000000]")
        lib.chain(10000)
    assert str(held) == "abc"


def test_views_share_memory_and_outlive_the_library(compiled):
    lib = compiled.instance()
    numbers = np.asarray(pointer := lib.new("int[2][3]"))
    numbers[:] = [[1, 2, 3], [4, 5, 6]]
    lib.add_into(numbers[0], numbers[1], numbers[1], 3)
    assert (pointer[0][2], numbers.dtype, lib.same_place(numbers, pointer)) == (12, np.int32, True)
    assert ferrule.view(lib.motto).readonly
    with faults("invalid-free"):
        lib.free(pointer)
    del lib, pointer
    gc.collect()
    assert numbers.sum() == 45


def test_overlapping_assignment_reads_before_it_writes(lib):
    numbers = lib.new("int[]", [1, 2, 3, 4])
    numbers[1:] = numbers[:3]
    big = lib.new("struct big", corner=(1, 2))
    big[0] = {"items": [9], "corner": big.corner}
    assert (list(numbers), big.corner.y, list(big.items)) == ([1, 1, 2, 3], 2, [9, 0, 0, 0])


@pytest.mark.parametrize("size", [0, 1, 16, 17, 32_000, 33_000, 5 << 20])
def test_copies_of_every_size_and_place(lib, size):
    lib.fill(data := bytearray(size), 1, size)
    assert lib.sum_bytes(data, size) == lib.length(bytes(data)) == size
    with faults("out-of-bounds"):
        lib.fill(data, 0, size + 1)


def test_no_capability_outlives_a_copy(lib):
    with faults("use-after-return"):
        str(lib.rest("abc"))
    lib.plant(address := bytearray(8))
    assert int.from_bytes(address, "little") == int(lib.addressof("counter"))
    with faults("no-capability"):
        lib.through(address)
