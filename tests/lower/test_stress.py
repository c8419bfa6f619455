"""Threads and stacks in bulk, as executables."""

import os
import subprocess
from pathlib import Path

import pytest
from support.lower import function

from ferrule.cli.main import main

CHAIN = function(
    "link",
    "stackref %back, stackref %earlier",
    "",
    """%to = SWAPSTACK %back RET_WITH <stackref> PASS_VALUES <> ()
    SWAPSTACK %to KILL_OLD PASS_VALUES <stackref> (%earlier)""",
) + function(
    "main",
    "i64 %count",
    "i64",
    """%me = COMMINST @uvm.current_stack
    BRANCH %make(%count NULL)
  %make(<i64> %left <stackref> %latest):
    %s = COMMINST @uvm.new_stack <[(stackref stackref) -> ()]> (@link)
    SWAPSTACK %s RET_WITH <> PASS_VALUES <stackref stackref> (%me %latest)
    %less = SUB <i64> %left 1
    %more = NE <i64> %less 0
    BRANCH2 %more %make(%less %s) %walk(0 %s)
  %walk(<i64> %seen <stackref> %at):
    %next = SWAPSTACK %at RET_WITH <stackref> PASS_VALUES <stackref> (%me)
    %total = ADD <i64> %seen 1
    %end = EQ <stackref> %next NULL
    BRANCH2 %end %done() %walk(%total %next)
  %done(): RET %total""",
)


def run(source, folder, *args, **environment):
    assert not main(["build", str(source), "-o", str(folder / "program")])
    return subprocess.check_output([folder / "program", *args], env=os.environ | environment)


@pytest.mark.parametrize("rounds", [60, pytest.param(3000, marks=pytest.mark.shared)])
def test_eight_threads_survive_forced_collections(tmp_path, rounds):
    source = Path(__file__).with_name("busy_threads.uir")
    forced = {"FERRULE_GC_STRESS": "50", "FERRULE_GC_VERIFY": "1"}
    assert run(source, tmp_path, "8", str(rounds), **forced) == b"0\n"


@pytest.mark.parametrize("count", [5000, pytest.param(100_000, marks=pytest.mark.shared)])
def test_stacks_that_only_other_stacks_refer_to_stay_alive(tmp_path, count):
    (tmp_path / "chain.uir").write_text(CHAIN)
    assert int(run(tmp_path / "chain.uir", tmp_path, str(count))) == count
