"""docs/ir.md stays true."""

import re
from pathlib import Path

from ferrule.formal.interpreter import Machine
from ferrule.frontends.mu.hail import parse_hail
from ferrule.frontends.mu.parser import parse
from ferrule.ir import common, ops
from ferrule.ir.opcode import TABLE

REFERENCE = (Path(__file__).parents[2] / "docs" / "ir.md").read_text(encoding="utf-8")


def sample(language):
    return re.search(f"```{language}\n(.*?)```", REFERENCE, re.DOTALL)[1]


def test_the_reference_names_every_instruction():
    rows = {op for op in TABLE.values() if not op.privileged and op.form != "value"}
    names = {op.name for op in rows - {ops.LEAVESTACK} if not op.name.startswith(common.PREFIX)}
    assert names <= set(re.findall(r"`(\w+)`", REFERENCE))


def test_its_samples_run():
    assert Machine(parse(sample("mu"))).call("gcd", 84, 36) == [12]
    module = parse("""
        .typedef @Node = struct<ref<@Node>>  .typedef @Text = hybrid<i32 i8>
        .global @head <ref<@Node>>  .global @cursor <iref<i8>>
        .funcdef @f <() -> (i8)> { %b(): %at = LOAD <iref<i8>> @cursor %c = LOAD <i8> %at RET %c }
    """)
    parse_hail(sample("hail"), "sample.hail", module)
    assert Machine(module).call("f") == [108]
