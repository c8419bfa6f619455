"""Calls into one instance share a stack, so greenlets may not interleave them."""

import pytest

import ferrule

greenlet = pytest.importorskip("greenlet")

TEXT = """
.funcdecl @python <(i64) -> (i64)>
.funcdef @twice <(i64) -> (i64)> {
  %entry(<i64> %n):
    %x = CALL <(i64) -> (i64)> @python (%n)
    %sum = ADD <i64> %x %n
    RET %sum
}
"""


def function_calling(callback):
    client = ferrule.Client()
    client.load(TEXT)
    client.bind("@python", callback)
    return client.function("@twice")


def test_only_the_greenlet_that_is_in_a_callback_may_call_in():
    def callback(n):
        if n == 21:
            greenlet.getcurrent().parent.switch()
            assert twice(1) == 2
        return n

    twice = function_calling(callback)
    first = greenlet.greenlet(twice)
    first.switch(21)
    for other in twice, greenlet.greenlet(twice).switch:
        with pytest.raises(ferrule.FerruleError, match="another greenlet is in a callback"):
            other(2)
    assert first.switch() == 42
    assert twice(2) == greenlet.greenlet(twice).switch(2) == 4


def test_a_greenlet_that_a_callback_starts_is_another():
    twice = function_calling(lambda n: greenlet.greenlet(twice).switch(0) if n else 0)
    with pytest.raises(ferrule.FerruleError, match="another greenlet"):
        twice(1)
    assert twice(0) == 0


def test_a_greenlet_that_is_killed_in_a_callback_gives_up_its_call():
    twice = function_calling(lambda n: greenlet.getcurrent().parent.switch() if n else 0)
    victim = greenlet.greenlet(twice)
    victim.switch(1)
    victim.throw()
    assert twice(0) == 0
