"""Threads, jumps and signals in a library that Python has loaded."""

import errno
import gc
import signal

import pytest

import ferrule

SOURCE = """
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <unistd.h>

static void *same(void *argument) { return argument; }
int start_thread(void) { pthread_t thread; return pthread_create(&thread, 0, same, 0); }

static jmp_buf back;
int call_back(void (*function)(void)) { if (setjmp(back)) return 1; function(); return 0; }
void jump(void) { longjmp(back, 1); }

static volatile int caught;
static int *volatile nowhere;
static void note(int number) { caught++; }
static void crash(int number) { *nowhere = 1; }
int install(void) { return signal(SIGUSR1, note) != SIG_ERR; }
void borrow(void) { signal(SIGUSR1, signal(SIGUSR1, note)); }
int count(void) { usleep(1); return caught; }
void crash_in_a_handler(void) { signal(SIGUSR1, crash); raise(SIGUSR1); }
"""


@pytest.fixture
def host_signals():
    received = []
    original = signal.signal(signal.SIGUSR1, lambda number, _: received.append(number))
    yield received
    gc.collect()
    signal.signal(signal.SIGUSR1, original)


def test_starts_no_threads_and_takes_no_signals():
    library = ferrule.load_c(source=SOURCE)
    assert (library.start_thread(), library.install()) == (errno.EAGAIN, 0)


def test_longjmp_does_not_cross_python():
    library = ferrule.load_c(source=SOURCE)
    with pytest.raises(ferrule.Fault, match=r"bad-argument: longjmp .* across a call"):
        library.call_back(lambda: library.jump())


def test_signal_between_calls_waits_for_the_next_and_the_host_gets_its_handler_back(host_signals):
    library = ferrule.load_c(source=SOURCE, allow=["signals"])
    assert library.install()
    signal.raise_signal(signal.SIGUSR1)
    assert (library.count(), host_signals) == (1, [])
    del library
    gc.collect()
    signal.raise_signal(signal.SIGUSR1)
    assert host_signals == [signal.SIGUSR1]


def test_library_can_put_back_the_handler_it_found(host_signals):
    library = ferrule.load_c(source=SOURCE, allow=["signals"])
    library.borrow()
    signal.raise_signal(signal.SIGUSR1)
    assert (library.count(), host_signals) == (0, [signal.SIGUSR1])


def test_fault_in_a_handler_leaves_no_signal_masked(host_signals):
    library = ferrule.load_c(source=SOURCE, allow=["signals"])
    with pytest.raises(ferrule.Fault, match="null-pointer"):
        library.crash_in_a_handler()
    assert signal.SIGUSR1 not in signal.pthread_sigmask(signal.SIG_BLOCK, [])
