"""Building and running C as a user would."""

import shutil
import subprocess
from pathlib import Path

import pytest

from ferrule.cli import cc
from ferrule.frontends.c.driver import translate
from ferrule.ir.verifier import verify

needs_gcc = pytest.mark.skipif(not shutil.which("gcc"), reason="gcc is the oracle")


def build(*arguments):
    assert cc.main([str(argument) for argument in arguments]) == 0


def run(executable, *arguments):
    command = [Path(executable).absolute(), *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def output_of(executable):
    done = run(executable)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def gcc_output(executable, *arguments):
    subprocess.run(["gcc", "-w", *arguments, "-lm", "-latomic", "-o", executable], check=True)
    return output_of(executable)


def read(*sources, keep=None, flags=()):
    """The verified module of some C files, which are named a.c, b.c and so on."""
    named = {f"{letter}.c": source for letter, source in zip("abcdef", sources, strict=False)}
    module = translate([], ["-w", *flags], keep, named)
    verify(module)
    return module
