"""Damaged input gets a located error, and never a traceback or a hang."""

import pytest
from support.mutations import attempt


@pytest.mark.parametrize(
    ("reader", "count"),
    [
        *[("mu", 150), ("hail", 300)],
        *(pytest.param(r, 1500, marks=pytest.mark.shared) for r in ("mu", "hail")),
    ],
)
def test_mutations(reader, count):
    outcomes = {seed: attempt(reader, seed) for seed in range(count)}
    assert set(outcomes.values()) == {"read", "refused"}
