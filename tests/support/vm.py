from contextlib import contextmanager

import pytest

import ferrule


@contextmanager
def faults(kind):
    with pytest.raises(ferrule.Fault) as caught:
        yield caught
    assert caught.value.kind == kind, caught.value
