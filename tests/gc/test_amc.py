"""What AMC promises beyond keeping the graph intact, and that the verifier can fail."""

import pytest
from support.model_heap import BOX, BYTES, MIXED, PAIR, REFS, Model
from support.simulated_arena import Aborted

from ferrule.ir.types import REF, array
from ferrule.lower import layout
from ferrule.runtime.gc import arena, heap, space, spans, state, trace, verify
from ferrule.runtime.gc.amc import allocate, segments
from ferrule.runtime.gc.amc.objects import Descriptor
from ferrule.runtime.gc.space import GRAIN
from ferrule.runtime.system import load_word, store_shadow, store_word

MIB = 1 << 20
REFS_ARRAY = array(REF, 300)


@pytest.fixture
def model(machine):
    return Model(machine)


def new(machine, type_, length=0):
    return allocate.new_object(Descriptor(machine.descriptor(type_)), length)


def nail_one_object_in_each_segment(machine, count):
    table = machine.foreign_memory(8 + 8 * count, count.to_bytes(8, "little"))
    heap.set_host_roots(table)
    for index in range(count):
        # With their headers, these fill four buffers and so one segment.
        store_word(table + 8 + 8 * index, new(machine, BYTES, 128 - 24))
        for size in (GRAIN // 4 - 128, *[GRAIN // 4] * 3):
            new(machine, BYTES, size - 24)


@pytest.mark.parametrize("collections", [1, 3])
def test_gaps_around_nailed_objects_are_used_again(machine, collections):
    nail_one_object_in_each_segment(machine, 40)
    for _ in range(collections):
        heap.collect()
    held = arena.arena.lent
    assert held >= 30 * GRAIN
    heap.set_heap_limit(held)
    table = machine.cell(REFS_ARRAY)
    for index in range(held * 3 // 4 // 10_000):
        store_word(table + 8 * index, ref := new(machine, BYTES, 10_000))
        assert ref
    trace.stop_mutators(False)
    verify.verify()


def test_nailed_objects_do_not_keep_their_segments_resident(machine):
    nail_one_object_in_each_segment(machine, 256)
    assert arena.arena.lent >= 9 * MIB
    heap.collect()
    assert machine.resident(space.space.origin) < 5 * MIB


def test_memory_goes_back_to_the_system(machine):
    table = machine.cell(REFS_ARRAY)
    for index in range(300):
        store_word(table + 8 * index, new(machine, BYTES, 30_000))
    assert machine.resident() > 8 * MIB
    machine.write(table, bytes(8 * 300))
    heap.collect()
    assert arena.arena.lent == 0 and machine.resident() <= 4 * MIB + GRAIN


def test_a_minor_collection_reads_only_dirty_cards(model):
    table = model.new(REFS, 20_000)
    model.link(model.cells, 0, table)
    for _ in range(2):
        model.collect(trace.MINOR)
    young, unseen = model.new(BOX), model.new(BOX)
    model.link(table, 80_000, young)
    store_word(table.address + 8, unseen.address)
    model.collect(trace.MINOR)
    assert young in model.objects() and load_word(table.address + 8) == unseen.address


@pytest.mark.parametrize("how", ["header", "base", "inside", "end", "tagged"])
def test_an_ambiguous_word_nails_its_object_and_no_distant_one(model, how):
    held, _, distant = (model.new(PAIR) for _ in range(3))
    c_held, _, c_distant = (model.malloc(32) for _ in range(3))
    model.hold(0, held, how)
    model.hold(1, c_held, how)
    model.collect(trace.FULL)
    assert held in model.objects() and distant not in model.objects()
    assert spans.is_heap(c_held.address) and not spans.is_heap(c_distant.address)


def test_an_object_is_old_after_two_collections_even_if_nailed(model):
    moved, nailed = model.new(PAIR), model.new(PAIR)
    model.link(model.cells, 0, moved)
    model.hold(0, nailed)
    for age in (segments.NURSERY, segments.SURVIVOR, segments.OLD, segments.OLD):
        assert [segments.moving_at(node.address).young for node in (moved, nailed)] == [age, age]
        model.collect(trace.MINOR)


def test_identity_hashes_differ_though_addresses_repeat(machine):
    refs, hashes = set(), set()
    for _ in range(5):
        refs.add(ref := new(machine, BOX))
        hashes.add(heap.identity_hash(ref))
        heap.collect()
    assert (len(refs), len(hashes)) == (1, 5)


@pytest.mark.parametrize("length", [-1, 1 << 40, 1 << 61, (1 << 63) - 1])
def test_an_impossible_length_fails(machine, length):
    assert not new(machine, REFS, length)


def test_stress_collects_at_every_few_allocations_and_logs(simulate):
    machine = simulate({"FERRULE_GC_STRESS": "3", "FERRULE_GC_VERIFY": "1", "FERRULE_GC_LOG": "1"})
    for _ in range(12):
        new(machine, PAIR)
    assert (state.statistics.minor_collections, state.statistics.full_collections) == (3, 1)
    assert [line.split()[1] for line in machine.printed] == ["minor"] * 3 + ["full"]


@pytest.mark.parametrize(
    ("problem", "damage"),
    [
        ("clean card", lambda old, young, c: store_word(old + 32, young)),
        ("a ref to no object", lambda old, young, c: store_word(young + 8, young + 8)),
        ("ref to reclaimed", lambda old, young, c: store_word(young + 8, young + 9 * GRAIN)),
        ("neither Client nor Pad", lambda old, young, c: store_word(young + layout.HEADER, 0)),
        ("capability for reclaimed", lambda old, young, c: store_shadow(c, c + 48)),
        ("allows too much", lambda old, young, c: store_word(c - 8, c + 100)),
    ],
)
def test_the_verifier_catches(model, problem, damage):
    old = model.new(MIXED)
    model.link(model.cells, 0, old)
    for _ in range(2):
        model.collect(trace.MINOR)
    young, c_object = model.new(PAIR), model.malloc(24)
    trace.stop_mutators(False)
    verify.verify()
    damage(old.address, young.address, c_object.address)
    with pytest.raises(Aborted, match=problem):
        verify.verify()
