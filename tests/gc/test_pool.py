"""The C pool on the simulated arena. test_programs.py runs it compiled."""

import pytest
from support.model_heap import Model

from ferrule import abi
from ferrule.runtime.gc import exposure, heap, malloc, marking, pool, spans, trace, verify
from ferrule.runtime.gc.space import GRAIN
from ferrule.runtime.system import Pointer, load_shadow, load_word, store, store_word

MIB = 1 << 20


def test_size_classes_divide_exactly_and_waste_little():
    for smaller, slot in zip([16, *spans.SLOT_SIZES], spans.SLOT_SIZES, strict=False):
        reciprocal = (1 << 32) // slot + 1
        for boundary in range(slot, GRAIN, slot):
            assert (boundary - 1) * reciprocal >> 32 == boundary // slot - 1
            assert boundary * reciprocal >> 32 == boundary // slot
        assert slot <= max(smaller + 16, smaller * 1.3) or slot > 16384


@pytest.mark.parametrize("align", [1, 16, 32, 256, 512, 4096, 1 << 18])
def test_objects_are_aligned_apart_and_exact(machine, align):
    ends = []
    for size in (0, 1, 16, 17, 240, 241, 5000, spans.MAX_SMALL, spans.MAX_SMALL + 1) * 2:
        lower = pool.allocate(size, align, spans.slot_sizes - 12345)
        assert lower % max(align, 16) == 0
        assert Pointer(lower, lower).room() == Pointer(lower, lower).room(write=True) == size
        assert spans.allocated_at(lower) == spans.slot_sizes - 12345
        ends += [(lower - abi.HEADER_SIZE, 1), (lower + size, -1)]
    assert [step for _, step in sorted(ends)] == [1, -1] * 18
    verify.verify()


@pytest.mark.parametrize("size", [24, 3000, 50_000, 2 * MIB])
def test_freed_memory_is_reused_only_when_no_capability_remains(machine, size):
    model = Model(machine)
    holder, freed = model.malloc(size), model.malloc(size)
    model.hold(0, holder)
    model.link(holder, 8, freed)
    model.link(freed, 16, holder)
    model.free(freed)
    heap.collect()
    assert freed.address != pool.allocate(size, 16, 0)
    assert spans.is_dead(freed.address) and spans.size_before_free(freed.address) == size

    model.link(holder, 8, None)
    heap.collect()
    assert not spans.is_heap(freed.address)
    again = pool.allocate(size, 16, 0)
    assert again == freed.address or size > MIB  # whose grains join a larger hole
    assert machine.read(again, size) == bytes(size) and not load_shadow(again + 16)


@pytest.mark.parametrize("offset", [8, 16])
def test_a_quick_collection_reclaims_just_the_dead_that_no_living_object_names(machine, offset):
    model = Model(machine)
    leaked, named, unnamed, named_by_dead = (model.malloc(24) for _ in range(4))
    model.link(leaked, offset, named)
    model.link(named, 8, named_by_dead)
    for node in (named, unnamed, named_by_dead):
        model.free(node)
    model.collect(trace.QUICK)
    kept = [node for node in model.nodes.values() if spans.is_heap(node.address)]
    assert kept == [leaked, named]


def test_a_huge_object_gives_back_its_pages_when_freed(machine):
    model = Model(machine)
    before = machine.resident()
    huge = model.malloc(4 * MIB)
    machine.write(huge.address, b"x" * huge.size)
    store(Pointer, huge.address + 2 * MIB, Pointer(huge.address, huge.address))
    model.free(huge)
    assert machine.resident() - before <= 4096 and machine.resident_shadow() == 0


def test_an_integer_reaches_only_an_exposed_object(machine):
    hidden, exposed, after = (malloc.allocate_freeable(20, 16, 0).lower for _ in range(3))
    exposure.expose(exposed)
    found = [address for address in range(hidden - 32, after + 64) if exposure.recover(address)]
    assert found == list(range(exposed, exposed + 21))
    heap.collect()
    assert exposure.recover(exposed + 20) == exposed
    assert not spans.is_heap(hidden)


def test_an_ended_local_keeps_its_size_and_stops_being_a_root(machine):
    local = pool.allocate(100, 16, 0)
    exposure.expose(local)
    pool.end_local(local)
    assert load_word(local + abi.WRITE_UPPER) == spans.ENDED_LOCAL
    assert (Pointer(local, local).room(), spans.size_before_free(local)) == (0, 100)
    heap.collect()
    assert not spans.is_heap(local) and not exposure.recover(local)


def test_marking_finishes_with_no_memory_for_its_stack(machine):
    model = Model(machine)
    previous = None
    for size in (24, 24, 300, 24, 40_000, 24, 300):
        node = model.malloc(size)
        model.link(node, 8, previous)
        model.malloc(size)
        previous = node
    model.hold(0, previous)
    machine.malloc_fails = True
    model.collect(trace.FULL)
    assert len(model.known) == 7 and marking.marker.stack.capacity == 0


def test_the_heap_limit_counts_what_is_held(machine):
    heap.set_heap_limit(5 * MIB)
    model = Model(machine)
    first = model.malloc(3 * MIB)
    model.hold(0, first)
    assert not pool.allocate(3 * MIB, 16, 0)
    model.free(first)
    assert all(pool.allocate(3 * MIB, 16, 0) for _ in range(3))


def test_host_roots_keep_objects(machine):
    lower = pool.allocate(8, 16, 0)
    table = machine.foreign_memory(16, (1).to_bytes(8, "little") + lower.to_bytes(8, "little"))
    heap.set_host_roots(table)
    heap.collect()
    assert spans.is_heap(lower)
    store_word(table + 8, 0)
    heap.collect()
    assert not spans.is_heap(lower)
