import traceback
import weakref
from array import array

import pytest
from support.vm import faults

import ferrule


def test_arguments_and_results_are_converted(lib):
    def callback(text, number, point):
        point.x = 100
        return len(str(text)) + number + point.y

    assert lib.describe(callback) == 107.5
    lib.sort(numbers := array("i", [3, 1, 2]), 3, lambda a, b: b[0] - a[0])
    assert list(numbers) == [3, 2, 1]


def test_function_pointers_go_both_ways(lib):
    assert lib.apply(lib.negate, 5) == lib.apply(lib.chooser(), 5) == -4
    assert lib.chooser()(2) == lib.callback("int (*)(int)", lambda n: -n)(2) == -2
    with faults("bad-call"):
        lib.cast("int (*)(int)", lib.addressof("counter"))(1)
    with pytest.raises(TypeError, match="not defined with those types"):
        lib.cast("char *(*)(int)", lib.chooser())(1)
    with faults("bad-call"):
        lib.misuse(lambda n: n)


def test_an_exception_passes_through_c_with_its_frames(lib):
    def failing(n):
        raise KeyError(n)

    with pytest.raises(KeyError) as caught:
        lib.apply(lambda n: lib.apply(failing, n), 1)
    names = [frame.name for frame in traceback.extract_tb(caught.tb)]
    assert names[1:] == ["apply", "<lambda>", "apply", "failing"]
    with pytest.raises(TypeError, match="result must be an integer"):
        lib.apply(lambda n: None, 1)
    assert lib.apply(abs, -1) == 2


def test_calls_nest_and_an_inner_fault_ends_only_its_own(lib):
    def down(n):
        with faults("out-of-bounds"):
            lib.outer(2)
        lib.collect()
        return lib.apply(down, n - 1) if n else 0

    assert lib.apply(down, 20) == 21
    with pytest.raises(RecursionError):
        lib.apply(forever := lambda n: lib.apply(forever, n), 0)
    with pytest.raises(ferrule.FerruleError, match="within one of its callbacks"):
        lib.apply(lambda n: lib.reset(), 0)


def test_longjmp_cannot_skip_pythons_frames(lib):
    with pytest.raises(ferrule.Fault):
        lib.guarded(lambda n: lib.jump())
    assert lib.guarded(lambda n: 4) == 4


def test_a_callback_lives_for_as_long_as_c_can_reach_it(lib):
    def make(n):
        callback = lambda x: x + n  # noqa: E731
        lib.on_event(callback)
        return weakref.ref(callback)

    made = [make(n) for n in range(50)]
    lib.collect()
    assert lib.fire(1) == 50
    assert sum(alive() is not None for alive in made) < 5


def test_callbacks_do_not_pile_up(lib):
    alive = weakref.WeakSet()
    for _ in range(20_000):
        alive.add(callback := lambda n: n)
        lib.apply(callback, 0)
    assert len(alive) < 10_000
