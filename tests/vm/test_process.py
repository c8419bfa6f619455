"""Whatever C does, the process lives, and shares nothing with it unasked."""

import errno
import gc
import multiprocessing
import os
import pickle
import signal
import threading
import time
import traceback
from pathlib import Path

import pytest
from support.vm import faults

import ferrule


def test_a_fault_has_cs_frames_and_lines(lib):
    with faults("out-of-bounds") as caught:
        lib.outer(2)
    *_, outer, inner = traceback.extract_tb(caught.tb)
    assert (outer.name, inner.name) == ("outer", "inner")
    assert inner.line == "static int inner(const int *p, int i) { return p[i]; }"
    assert pickle.loads(pickle.dumps(caught.value)).kind == "out-of-bounds"


def test_abort_exit_and_overflow_raise(lib):
    with faults("abort"):
        lib.give_up()
    with faults("exit") as caught:
        lib.quit(3)
    with faults("stack-overflow"):
        lib.recurse(0)
    with faults("division-by-zero"):
        lib.divide(1, 0, lib.new("int"), None)
    assert (pickle.loads(pickle.dumps(caught.value)).status, lib.add(1, 2)) == (3, 3)


def test_a_timeout_stops_a_loop_and_never_comes_early(lib):
    limited = lib.instance(timeout=0.1)
    for _ in range(2):
        began = time.monotonic()
        with faults("timeout"):
            limited.spin()
        assert time.monotonic() - began >= 0.1
    assert limited.add(1, 2) == 3


def test_ctrl_c_stops_a_loop(lib):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        with pytest.raises(KeyboardInterrupt) as caught:
            lib.instance(timeout=30).spin()
    finally:
        signal.signal(signal.SIGINT, previous)
    assert "spin" in [frame.name for frame in traceback.extract_tb(caught.tb)]


def busy(lib):
    """A thread that is inside `lib` until the first word of the view is set."""
    flags = ferrule.view(lib.new("int[2]"))
    thread = threading.Thread(target=lib.wait_for, args=(flags,))
    thread.start()
    while not flags[1]:
        time.sleep(0.001)
    return thread, flags


def test_calls_release_the_gil_and_instances_are_independent(lib):
    thread, flags = busy(lib)
    assert lib.instance().bump() == 4
    flags[0] = 1
    thread.join()
    assert lib.counter == 3


def test_threads_take_turns(lib):
    threads = [
        threading.Thread(target=lambda: [lib.slow_bump() for _ in range(300)]) for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert lib.counter == 1203


def test_a_heap_limit_gives_c_null(lib):
    small = lib.instance(heap_limit=16 << 20)
    assert small.try_malloc(64 << 20) is None and lib.try_malloc(64 << 20)
    with faults("out-of-memory"):
        small.sum_bytes(bytes(64 << 20), 0)


def test_nothing_is_allowed_unasked(lib):
    assert lib.open_file(__file__) == lib.try_fork() == -errno.EPERM
    with pytest.raises(ValueError, match="allow takes files, processes, network, signals"):
        lib.instance(allow=["file"])


def test_reset_restores_globals_and_closes_descriptors(lib):
    lib = lib.instance(allow=["files"])
    bump, format_, old = lib.bump, lib.format, lib.chain(1)
    descriptor = lib.open_file(__file__)
    assert (bump(), os.read(descriptor, 3)) == (4, b'"""')
    lib.reset()
    assert (bump(), lib.bump(), lib.started, old.value) == (4, 5, 1, 0)
    assert str(format_("%s", lib.motto)) == "safe"
    with pytest.raises(OSError):
        os.fstat(descriptor)
    with pytest.raises(TypeError, match="before a reset"):
        lib.free(old)


def test_dropping_frees_code_heap_and_descriptors_at_once(lib):
    def held():
        return Path("/proc/self/maps").read_text().count("\n"), len(os.listdir("/proc/self/fd"))

    lib.add(1, 2)
    gc.collect()
    gc.disable()
    try:
        maps, descriptors = held()
        for _ in range(30):
            other = lib.instance(allow=["files"])
            assert other.open_file(__file__) > 0 and other.chain(2).next.value == 1
        del other
        assert held()[0] < maps + 15 and held()[1] == descriptors
    finally:
        gc.enable()


def test_a_finaliser_in_a_dead_cycle_may_still_call(compiled):
    seen = []

    class Owner:
        def __init__(self):
            self.lib, self.cycle = compiled.instance(), self
            self.node = self.lib.chain(1)

        def __del__(self):
            self.lib.collect()
            seen.append((self.lib.add(1, 2), str(self.node.label)))

    Owner()
    gc.collect()
    assert seen == [(3, "abc")]


def test_a_library_and_its_functions_pickle_without_their_state(lib):
    lib.bump()
    assert pickle.loads(pickle.dumps(lib)).bump() == 4
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.map(lib.negate, [1, 2]) == [-1, -2]
        with faults("out-of-bounds"):
            pool.apply(lib.outer, (2,))


@pytest.mark.filterwarnings("ignore:This process:DeprecationWarning")
def test_fork_keeps_idle_instances_and_refuses_torn_ones(lib):
    idle = lib.instance(timeout=0.05)
    idle.bump()
    thread, flags = busy(lib)
    if not (child := os.fork()):
        status = 1
        try:
            with faults("timeout"):
                idle.spin()
            with pytest.raises(ferrule.FerruleError, match="forked"):
                lib.bump()
            lib.reset()
            status = (idle.bump(), lib.bump()) != (5, 4)
        finally:
            os._exit(status)
    flags[0] = 1
    thread.join()
    assert (os.waitpid(child, 0)[1], idle.counter) == (0, 4)
