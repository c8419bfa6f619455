"""Every sample in the README and the manual runs, and every link leads somewhere."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from ferrule.frontends.mu.parser import parse

ROOT = Path(__file__).parent.parent
PAGES = {page.name: page for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}
# The files that the shell samples speak of.
PROJECT = {
    "parser.c": "int parse(void) { return 0; }",
    "main.c": "int parse(void); int main(void) { return parse(); }",
    "configure": '#!/bin/sh\nprintf "check:\\n\\t$CC parser.c main.c -o t && ./t\\n" > Makefile',
    "CMakeLists.txt": "cmake_minimum_required(VERSION 3.13)\nproject(p C)",
    "src/codec.c": "int twice(int n) { return 2 * n; }",
    "mypackage/__init__.py": "",
}


def samples(name, language):
    text = PAGES[name].read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def pages_with(language):
    return [name for name in PAGES if samples(name, language)]


def shell(script, folder):
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    return subprocess.run(
        ["sh", "-ec", script],
        cwd=folder,
        env={**os.environ, "PATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def test_no_kind_of_sample_is_overlooked():
    kinds = {kind for page in PAGES.values() for kind in re.findall(r"```(\w+)", page.read_text())}
    # tests/mu/test_reference.py runs the HAIL, which needs a bundle; the last two are not programs.
    assert kinds <= {"python", "sh", "console", "mu", "hail", "asm", "text"}


@pytest.mark.parametrize("name", pages_with("python"))
def test_python(name, tmp_path):
    script = tmp_path / "sample.py"
    script.write_text("".join(samples(name, "python")))
    assert len(runpy.run_path(str(script))) > len(runpy.run_path(os.devnull))


@pytest.mark.parametrize("name", pages_with("mu"))
def test_mu(name):
    assert all(parse(text, name).symbols for text in samples(name, "mu"))


@pytest.mark.parametrize("name", pages_with("console"))
def test_transcripts(name):
    for transcript in samples(name, "console"):
        command, _, expected = transcript.removeprefix("$ ").partition("\n")
        assert expected in shell(command, ROOT).stdout


# The README's are `make demo` and `make test`, which are what runs this.
@pytest.mark.shared
@pytest.mark.parametrize("name", [name for name in pages_with("sh") if name != "README.md"])
def test_shell(name, tmp_path):
    for file, text in {**PROJECT, "gcd.uir": samples("ir.md", "mu")[0]}.items():
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).write_text(text)
    (tmp_path / "configure").chmod(0o755)
    done = shell("".join(samples(name, "sh")), tmp_path)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("name", PAGES)
def test_links(name):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", PAGES[name].read_text(), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = PAGES[name].parent / file if file else PAGES[name]
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
        anchors = {
            re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
        }
        assert not anchor or anchor in anchors, f"{file}#{anchor}"
