"""Damaged input gets a located error, and never a traceback or a hang."""

import pytest
from support.mutations import READERS, attempt


@pytest.mark.parametrize(
    ("reader", "count"),
    [
        *[("mu", 150), ("hail", 300), ("llvm", 30)],
        *(pytest.param(reader, 400, marks=pytest.mark.shared) for reader in READERS),
    ],
)
def test_mutations(reader, count):
    outcomes = {seed: attempt(reader, seed) for seed in range(count)}
    assert set(outcomes.values()) == {"read", "refused"}
