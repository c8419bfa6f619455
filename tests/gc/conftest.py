import pytest
from support.simulated_arena import Machine

from ferrule import abi


@pytest.fixture
def simulate(monkeypatch):
    """Makes a simulated machine. Its thread has no overflow area, which would be slow to scan."""
    monkeypatch.setattr(abi, "THREAD_SIZE", abi.THREAD_OVERFLOW)
    return Machine


@pytest.fixture
def machine(simulate):
    return simulate()
