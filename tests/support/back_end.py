"""The back end's view of a function of Mu text."""

from support.stages import after

from ferrule.frontends.mu.parser import parse
from ferrule.pipeline import Options, listing
from ferrule.x64.select import select_instructions


def section(text, stage, name="f", **options):
    printed = listing(parse(text, "test.uir"), stage, Options(**{"polls": False, **options}))
    return next(
        part
        for part in printed.split("\n\n")
        if part.lstrip("@").startswith((f"{name}:", f"{name}("))
    )


def roots(text, **options):
    return [line.strip() for line in section(text, "trees", **options).splitlines()[1:]]


def assembly(text, **options):
    """The instructions up to the first return."""
    lines = [line[8:] for line in section(text, "asm", **options).splitlines()[1:]]
    lines = [line for line in lines if not line.startswith(";")]
    return lines[: lines.index("ret") + 1]


def selected(module, **options):
    return select_instructions(after("trees", module, **options))
