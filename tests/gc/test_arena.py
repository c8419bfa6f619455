import random

import pytest
from support.simulated_arena import StrayAccess

from ferrule import abi
from ferrule.runtime import system
from ferrule.runtime.gc import arena, heap, pool, space, state
from ferrule.runtime.gc.space import GRAIN

MIB = 1 << 20


def test_segments_never_overlap_and_clean_ones_are_zero(machine):
    rng = random.Random(1)
    lent = []
    for _ in range(300):
        if lent and rng.random() < 0.45:
            arena.give_back(lent.pop(rng.randrange(len(lent))), rng.choice([0, arena.DIRTY]))
        elif rng.random() < 0.05:
            arena.trim(keep := rng.randrange(20) * GRAIN)
            assert arena.arena.dirty <= keep
        else:
            size, prefer = rng.choice([1, GRAIN, 3 * GRAIN + 1, 5 * MIB]), rng.randrange(4)
            segment = arena.take(size, arena.MOVING, prefer)
            assert size <= segment.size < size + GRAIN
            assert segment.dirty <= prefer & arena.DIRTY
            assert all(segment.end <= other.start or other.end <= segment.start for other in lent)
            assert arena.segment_at(segment.end - 1) == segment
            for word in (segment.start, segment.end - 8):
                for address in (word, word + abi.SHADOW_OFFSET):
                    assert segment.dirty or not machine.load(address, 8)
                    machine.store(address, 8, 1)
            lent.append(segment)
    assert arena.arena.lent == sum(segment.size for segment in lent)

    for segment in lent:
        arena.give_back(segment, arena.DIRTY)
    arena.trim(0)
    kinds = []
    arena.each_segment(lambda segment: kinds.append(segment.kind))
    assert kinds == [arena.SPARSE, arena.STACK, arena.SPARSE, arena.DENSE]
    assert machine.resident(space.space.origin) == 0


def test_the_simulation_refuses_stray_accesses(machine):
    segment = arena.take(GRAIN, arena.MOVING, arena.DENSE)
    start = segment.start
    machine.store(start, 8, 1)
    arena.give_back(segment, arena.DIRTY)
    for address in (start, space.space.high, space.space.high + abi.SHADOW_OFFSET + 4096, 0):
        with pytest.raises(StrayAccess):
            machine.load(address, 8)


def test_a_capped_address_space_fails_allocations_and_leaks_no_mapping(simulate):
    machine = simulate(address_space=100 * MIB)
    before = list(machine.ranges)
    assert not pool.allocate(60 * MIB, 16, 0)  # there is room for it, but not for its shadow
    assert machine.ranges == before
    assert all(pool.allocate(30 * MIB, 16, 0) for _ in range(3))


def test_arenas_share_a_process_and_leave_nothing_behind(machine):
    first, mapped = space.space.origin, list(machine.ranges)
    system.simulate(machine)
    assert heap.start()
    assert abs(space.space.origin - first) >= 1 << 42
    assert pool.allocate(10 * MIB, 16, 0) and pool.allocate(10, 16, 0)
    heap.shutdown()
    assert machine.ranges == mapped


@pytest.mark.parametrize(
    ("value", "limit"), [("", 0), ("4096", 4096), ("64M", 64 * MIB), ("2g", 2 << 30)]
)
def test_the_heap_limit_comes_from_the_environment(simulate, value, limit):
    assert simulate({"FERRULE_HEAP_LIMIT": value}).started
    assert state.settings.limit == limit


@pytest.mark.parametrize("value", ["lots", "M", "-1", "12MB", "1.5G", "99999999999G"])
def test_a_wrong_setting_is_refused_by_name(simulate, value):
    machine = simulate({"FERRULE_HEAP_LIMIT": value})
    assert not machine.started
    assert f"FERRULE_HEAP_LIMIT={value}: expected a number" in machine.printed[0]
