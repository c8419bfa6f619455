"""Copying and filling, against a dictionary of where pointers start."""

import random

import pytest

from ferrule.runtime.gc import pool, shadow
from ferrule.runtime.system import Pointer, load, load_shadow, store

SIZE = 9000  # more than two shadow pages


def scatter_pointers(machine, buffer, targets, rng):
    machine.write(buffer, rng.randbytes(SIZE))
    pointers = {}
    offset = rng.randrange(8)
    while offset <= SIZE - 8:
        lower = rng.choice(targets)
        # Inside, at either end, or a little outside, as C's pointers may be.
        pointers[offset] = Pointer(lower, lower + rng.choice([0, 7, 40, -8, 300]))
        store(Pointer, buffer + offset, pointers[offset])
        offset += rng.choice([8, 8, 9, 13, 16, 500, 3000])
    return pointers


@pytest.mark.parametrize("seed", range(8))
def test_pointers_keep_their_capabilities_at_any_alignment_and_overlap(machine, seed):
    rng = random.Random(seed)
    targets = [pool.allocate(40, 16, 0) for _ in range(5)]
    for _ in range(25):
        buffer = pool.allocate(SIZE, 16, 0)
        pointers = scatter_pointers(machine, buffer, targets, rng)
        size = rng.choice([rng.randrange(24), rng.randrange(150), rng.randrange(SIZE - 100)])
        source = max(0, min(rng.choice(list(pointers)) - rng.randrange(10), SIZE - size))
        near = source + rng.choice([-16, -8, -3, 0, 1, 8, 11, 64])
        destination = max(0, min(rng.choice([near, rng.randrange(SIZE)]), SIZE - size))
        data = bytearray(machine.read(buffer, SIZE))
        data[destination : destination + size] = data[source : source + size]

        shadow.copy(buffer + destination, buffer + source, size)

        assert machine.read(buffer, SIZE) == data
        expected = {
            at: pointer
            for at, pointer in pointers.items()
            if at + 8 <= destination or at >= destination + size
        }
        for at, pointer in pointers.items():
            if source <= at <= source + size - 8:
                expected[at - source + destination] = pointer
        for at, pointer in expected.items():
            found = load(Pointer, buffer + at)
            assert (found.lower, found.address) == (pointer.lower, pointer.address)


@pytest.mark.parametrize("size", [8, 64, 72, 8192])
@pytest.mark.parametrize("distance", [0, 3])
def test_bytes_written_over_a_pointer_take_its_capability_away(machine, size, distance):
    buffer, plain = pool.allocate(size + 16, 16, 0), pool.allocate(size + 8, 16, 0)
    slots = [buffer, buffer + 8, buffer + size, buffer + size + 8]
    for overwrite in (
        lambda: shadow.copy(buffer + 8, plain + distance, size),
        lambda: shadow.fill(buffer + 8, 0x100, size),
    ):
        for slot in slots:
            store(Pointer, slot, Pointer(plain, plain))
        overwrite()
        assert [load_shadow(slot) for slot in slots] == [plain, 0, 0, plain]
        assert machine.read(buffer + 8, size) == bytes(size)


def test_slots_that_threads_may_share_are_written_one_at_a_time(machine, monkeypatch):
    first, second = pool.allocate(SIZE, 16, 0), pool.allocate(SIZE, 16, 0)
    for offset in range(0, SIZE, 8):
        store(Pointer, first + offset, Pointer(first, first))
    sizes = set()

    def write(address, data, real=machine.write):
        if first + shadow.OFFSET <= address < second + SIZE + shadow.OFFSET:
            sizes.add(len(data))
        real(address, data)

    monkeypatch.setattr(machine, "write", write)
    shadow.copy_to_fresh(second, first, SIZE)
    shadow.fill(second, 0, SIZE)
    shadow.copy(second, first, SIZE)
    shadow.discard(first, first + SIZE)
    assert sizes == {8}


def test_data_without_pointers_leaves_shadow_pages_untouched(machine):
    first, second = pool.allocate(100_000, 16, 0), pool.allocate(100_000, 16, 0)
    shadow.fill(first, 7, 100_000)
    for size in (5, 8, 60, 5000, 99_000):
        for distance in (0, 1):
            shadow.copy(second + distance, first, size)
    assert machine.resident_shadow() == 0

    store(Pointer, first + 50_000, Pointer(first, first))
    shadow.copy(second, first, 100_000)
    assert machine.resident_shadow() == 2 * 4096
