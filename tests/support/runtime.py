"""Builds C with Ferrule and with gcc, and runs it."""

import resource
import subprocess

from ferrule.cli import cc


def ferrule_cc(output, *arguments):
    assert cc.main(["-w", *map(str, arguments), "-o", str(output)]) == 0
    return output


def gcc(output, *arguments):
    subprocess.run(["gcc", "-w", *arguments, "-pthread", "-o", output], check=True)
    return output


def run(program, *arguments, **options):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    return subprocess.run(
        [program, *arguments], capture_output=True, text=True, timeout=60, **options
    )
