"""`ferrule explain`: one self-contained page that shows what each stage made of a program.

The page is a fixed template and one piece of JSON. Its script sets only text, never markup.
"""

from __future__ import annotations

import json
import os
from collections import defaultdict
from importlib.resources import files
from typing import Any, Final

from ferrule import pipeline
from ferrule.cli.explain.checks import Ledger
from ferrule.formal.desugar import desugar
from ferrule.ir import ops
from ferrule.ir.module import Function, Module
from ferrule.ir.printer import print_function
from ferrule.ir.values import Location
from ferrule.link.files import read_input
from ferrule.vm.compiling import Inputs
from ferrule.x64.code import MachineCode
from ferrule.x64.listing import disassemble, print_trees

# A line of a listing: its text, its place in the source as "file number:line", and its block.
Row = tuple[str, str, int]

_OBSERVED: Final = ("capabilities", "checks", "prephi", "trees")


def page(inputs: Inputs) -> str:
    data = json.dumps(_Explanation(inputs).data(), separators=(",", ":"))
    template = files(__name__).joinpath("page.html").read_text(encoding="utf-8")
    return template.replace("__DATA__", data.replace("<", "\\u003c"))


class _Explanation:
    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self.files: dict[str, int] = {}
        self.stages: defaultdict[str, dict[str, list[Row]]] = defaultdict(dict)
        self.graphs: dict[str, list[dict[str, Any]]] = {}
        self.ledgers: defaultdict[str, Ledger] = defaultdict(Ledger)

    def data(self) -> dict[str, Any]:
        inputs, options = self.inputs, self.inputs.options()
        module = inputs.module()
        homes = {function.name: self.place(function.loc) for function in module.functions}
        self.record_all("surface", module)
        self.record_all("formal", desugar(module))
        inputs.declare(module)
        pipeline.optimise(module, options)
        self.record_all("optimised", module)

        # The pipeline optimises for itself, so it starts from the source again.
        module = Inputs(inputs.paths, [*inputs.flags, "-w"]).module()
        inputs.declare(module)
        for code in pipeline.compile_functions(module, options._replace(observe=self.observe)):
            self.stages[code.name]["asm"] = self.assembly(code)
        functions = [
            {
                "name": name,
                "place": place,
                "stages": self.stages[name],
                "graph": self.graphs.get(name, []),
                "checks": [
                    {"place": self.place(loc), "access": access, "fate": fate, "why": why}
                    for loc, access, fate, why in self.ledgers[name].verdicts()
                ],
            }
            for name, place in homes.items()
        ]
        sources = [{"path": path, "lines": _lines(path)} for path in self.files]
        return {"title": " ".join(inputs.paths), "sources": sources, "functions": functions}

    def place(self, loc: Location | None) -> str:
        return f"{self.files.setdefault(loc.file, len(self.files))}:{loc.line}" if loc else ""

    def record_all(self, stage: str, module: Module) -> None:
        for function in module.functions:
            self.record(stage, function)

    def observe(self, name: str, function: Function) -> None:
        self.ledgers[function.name].after(name, function)
        if name in _OBSERVED:
            self.record(name, function)
        if name == "checks":
            self.graphs[function.name] = [
                {
                    "to": sorted({edge.target.id for inst in block.insts for edge in inst.exits}),
                    "size": len(block.insts),
                    "cold": block.cold,
                    "places": list(dict.fromkeys(self.place(i.loc) for i in block.insts if i.loc)),
                }
                for block in function.blocks
            ]

    def record(self, stage: str, function: Function) -> None:
        """Both printers give a heading, then a line for each block and each instruction."""
        text = print_trees(function) if stage == "trees" else print_function(function)
        lines = iter(text.splitlines())
        rows: list[Row] = [(next(lines), self.place(function.loc), -1)]
        for index, block in enumerate(function.blocks):
            rows.append((next(lines), "", index))
            is_in_heading = block.insts[0].op is ops.EXCEPTION and stage != "trees"
            rows += [(next(lines), self.place(i.loc), index) for i in block.insts[is_in_heading:]]
        self.stages[function.name][stage] = rows + [(line, "", -1) for line in lines]

    def assembly(self, code: MachineCode) -> list[Row]:
        places = {offset: self.place(loc) for offset, loc in code.lines}
        heading, *lines = disassemble(code).splitlines()
        rows, place = [(heading, "", -1)], ""
        for line in lines:
            if not line.lstrip().startswith(";"):
                place = places.get(int(line.split()[0], 16), place)
                rows.append((line, place, -1))
        return rows


def _lines(path: str) -> list[str]:
    """A `#line` directive may name a file that does not exist."""
    data = read_input(path) if os.path.isfile(path) else b""
    return [line.decode("utf-8-sig", "replace") for line in data.splitlines()]
