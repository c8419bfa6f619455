"""The back end's stages as text, for people to read."""

from __future__ import annotations

from iced_x86 import Decoder, Formatter, FormatterSyntax

from ferrule.ir import ops, raw
from ferrule.ir.module import Function
from ferrule.ir.values import Value, signed
from ferrule.x64.code import MachineCode


def print_trees(function: Function) -> str:
    """Each root on a line, with the values that moved into it in brackets."""
    numbers: dict[Value, int] = {}

    def name(value: Value) -> str:
        return f"%{numbers.setdefault(value, len(numbers))}"

    def operand(value: Value) -> str:
        if value.op is ops.CONST:
            return str(signed(value) if value.type.kind == "int" else value.aux)
        if value.op is ops.SYMBOL:
            return f"@{value.aux.name}"
        return f"({tree(value)})" if value.id < 0 or value.op is raw.THREAD else name(value)

    def tree(value: Value) -> str:
        detail = [f"#{value.aux}"] if value.op in (raw.PHI, raw.PREPHI) else []
        if value.op in (raw.CHECK, raw.CHECK_OFFSET):
            detail = [f"[{value.aux.start}:{value.aux.end}]"]
        exits = [f"block{edge.target.id}" for edge in value.exits]
        return " ".join([value.op.name, *detail, *map(operand, value.args), *exits])

    lines = [f"@{function.name}({' '.join(map(name, function.blocks[0].params))}):"]
    for block in function.blocks:
        lines.append(f"  block{block.id}:")
        for root in block.insts:
            values = [*map(name, root.results or ([root] if root.type.size else []))]
            lines.append("    " + " ".join([*values, *(["="] if values else []), tree(root)]))
    return "\n".join(lines) + "\n"


def disassemble(code: MachineCode) -> str:
    """Intel syntax, with source lines and the symbols that the linker will fill in."""
    formatter = Formatter(FormatterSyntax.INTEL)
    formatter.hex_prefix, formatter.hex_suffix = "0x", ""
    formatter.uppercase_hex = formatter.branch_leading_zeros = formatter.show_branch_size = False
    formatter.space_after_operand_separator = True
    symbols = {relocation.offset: relocation.target for relocation in code.relocations}
    places = dict(code.lines)
    lines = [f"{code.name}:"]
    for instruction in Decoder(64, code.text[: code.code_size]):
        if loc := places.get(instruction.ip):
            lines.append(f"        ; {loc.file}:{loc.line}")
        named = [symbols[at] for at in range(instruction.ip, instruction.next_ip) if at in symbols]
        lines.append(f"{instruction.ip:6x}  {'  ; '.join([formatter.format(instruction), *named])}")
    return "\n".join(lines) + "\n"
