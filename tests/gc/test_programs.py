"""The compiled collector, under C and Mu programs."""

import os
import resource
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

HEAP_CASES = Path(__file__).parent / "programs" / "heap.c"
BENCH = Path(__file__).parents[2] / "bench" / "gc"
STRESS = {"FERRULE_GC_STRESS": "7", "FERRULE_GC_VERIFY": "1"}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")

    @cache
    def build(source):
        command = "cc" if source.suffix == ".c" else "build"
        program = folder / source.name.replace(".", "_")
        subprocess.run(
            [sys.executable, "-m", "ferrule", command, source, "-o", program], check=True
        )
        return program

    def run(source, *args, address_space=resource.RLIM_INFINITY, status=0, **settings):
        def set_limits():
            resource.setrlimit(resource.RLIMIT_AS, (address_space, address_space))
            resource.setrlimit(resource.RLIMIT_STACK, (8 << 20, 8 << 20))

        finished = subprocess.run(
            [build(source), *map(str, args)],
            capture_output=True,
            text=True,
            env={**os.environ, **settings},
            preexec_fn=set_limits,
            timeout=120,
        )
        assert finished.returncode == status, finished.stderr
        return finished

    return run


@pytest.mark.parametrize("case", ["exposed", "failures", "grow_by_steps", "dropped_mappings"])
def test_valid_c_runs(run, case):
    run(HEAP_CASES, case, FERRULE_GC_VERIFY="1")


def test_a_collection_passes_over_shadow_that_was_never_touched(run):
    assert "full collection" in run(HEAP_CASES, "mostly_untouched", FERRULE_GC_LOG="1").stderr


@pytest.mark.parametrize("case", ["lists", "threads"])
def test_c_survives_a_collection_every_few_allocations(run, case):
    log = run(HEAP_CASES, case, **STRESS, FERRULE_GC_LOG="1").stderr
    assert log.count("quick collection") > 200 and log.count("full collection") > 60


@pytest.mark.parametrize(
    ("case", "kind"),
    [
        ("stale_after_reuse", "use-after-free"),
        ("stale_after_large_realloc", "use-after-free"),
        ("stale_huge", "use-after-free"),
        ("free_twice", "invalid-free"),
        ("free_inside", "invalid-free"),
        ("free_global", "invalid-free"),
        ("free_local", "invalid-free"),
        ("realloc_freed", "invalid-free"),
    ],
)
def test_misuse_of_the_heap_is_stopped(run, case, kind):
    assert run(HEAP_CASES, case, status=-6).stderr.startswith(f"ferrule: {kind}")


def test_malloc_gives_null_at_the_heap_limit_and_recovers(run):
    megabytes = run(HEAP_CASES, "exhaust", FERRULE_HEAP_LIMIT="20M").stdout.split()
    assert megabytes == ["19"] * 3  # of the 21 that 20 MiB is, after headers and rounding


def test_malloc_gives_null_in_a_capped_address_space_and_recovers(run):
    megabytes = run(HEAP_CASES, "exhaust", address_space=200 << 20).stdout.split()
    assert len(megabytes) == 3 and all(30 < int(count) < 100 for count in megabytes)


@pytest.mark.parametrize("way", ["free", "leak"])
@pytest.mark.parametrize("gigabytes", [1, pytest.param(20, marks=pytest.mark.shared)])
def test_a_loop_that_allocates_gigabytes_stays_small(run, way, gigabytes):
    log = run(BENCH / "churn.c", way, gigabytes * 10**9, FERRULE_GC_LOG="1").stderr
    assert max(int(line.split()[3]) for line in log.splitlines()) < 45_000  # KiB


def nodes_in_binary_trees(most):
    churned = sum((16 << most - depth) * (2 ** (depth + 1) - 1) for depth in range(4, most + 1, 2))
    return 2 ** (most + 2) - 1 + churned + 2 ** (most + 1) - 1


def test_mu_survives_a_collection_every_few_allocations(run):
    finished = run(BENCH / "binary_trees.uir", 6, **STRESS, FERRULE_GC_LOG="1")
    assert int(finished.stdout) == nodes_in_binary_trees(6)
    assert finished.stderr.count("minor collection") > 300


def test_stores_into_old_objects_are_remembered(run):
    steps, entries, seed = 200_000, {}, 1
    for step in range(steps, 0, -1):
        seed = (seed * 6364136223846793005 + 1442695040888963407) % 2**64
        entries[seed >> 46] = step
    expected = sum(range(steps + 1)) + 6 * steps + sum(range(1 << 18)) + sum(entries.values())
    stress = {**STRESS, "FERRULE_GC_STRESS": "200000"}
    assert int(run(BENCH / "old_to_young.uir", steps, **stress).stdout) == expected


def test_a_collection_finishes_in_emergency_when_the_system_has_no_memory(run):
    """The largest tree takes 25 MB, so under this cap it fits once but not twice."""
    finished = run(BENCH / "binary_trees.uir", 18, address_space=160 << 20, FERRULE_GC_LOG="1")
    assert int(finished.stdout) == nodes_in_binary_trees(18)
    assert "in emergency" in finished.stderr


def test_mu_faults_at_the_heap_limit(run):
    source = BENCH / "binary_trees.uir"
    assert int(run(source, 14, FERRULE_HEAP_LIMIT="3M").stdout) == nodes_in_binary_trees(14)
    assert "out-of-memory" in run(source, 16, FERRULE_HEAP_LIMIT="3M", status=-6).stderr
