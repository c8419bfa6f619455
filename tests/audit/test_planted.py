"""Every planted error is stopped with its kind at every level, and no corrected twin is.

`PYTHONPATH=tests python -m support.planted c 0 3500` tries more.
"""

import shutil

import pytest
from support.planted import c, mu
from support.planted.trial import LEVELS, try_c, try_mu

needs_gcc = pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")


def test_the_samples_have_every_kind():
    assert {c.generate(seed).kind for seed in range(80)} == set(c.KINDS)
    assert {mu.generate(seed).kind for seed in range(60)} == set(mu.KINDS)


@needs_gcc
def test_c(tmp_path):
    assert try_c(range(80), tmp_path, ("-O0", "full")) == []


def test_mu():
    assert try_mu(range(60), ("-O0", "full")) == []


@needs_gcc
@pytest.mark.shared
@pytest.mark.parametrize("level", LEVELS)
def test_more(tmp_path, level):
    seeds = range(80, 580 if level == "full" else 230)
    assert try_c(seeds, tmp_path, [level]) + try_mu(seeds[::2], [level]) == []


@needs_gcc
@pytest.mark.shared
def test_a_missing_check_is_noticed(tmp_path, monkeypatch):
    seeds = [seed for seed in range(80) if c.generate(seed).kind == "use-after-free"]
    assert try_c(seeds, tmp_path, ["full"]) == []
    monkeypatch.setattr("ferrule.runtime.build._compile", None)  # no damaged code in the cache
    monkeypatch.setattr("ferrule.pipeline.validate", lambda function: None)
    monkeypatch.setattr("ferrule.safety.elimination.may_free", lambda inst: False)
    monkeypatch.setattr("ferrule.safety.hoisting.may_free", lambda inst: False)
    assert try_c(seeds, tmp_path, ["full"]) != []
