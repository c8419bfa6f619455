"""The C programs in programs/programs.toml. Their sources are fetched on first use."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from bench.measure import HERE, Failed

WORKLOADS: Final = HERE / "programs"

_CACHE: Final = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "yardstick"
_UNPACK: Final = "tar -x --strip-components=1 -C out -f"
# Source packages are listed in a private folder, so the system's own lists stay as they are.
_APT: Final = (
    "apt-get -o Dir::Etc::sourceparts=$PWD/parts -o Dir::Etc::sourcelist=/dev/null"
    " -o Dir::State::lists=$PWD/lists"
)
_FETCH: Final = {
    "pypi": f"""
        {shlex.quote(sys.executable)} -m pip download --no-deps --no-binary ${{1%%=*}} $1
        {_UNPACK} *.tar.gz""",
    "npm": f"npm pack $1; {_UNPACK} *.tgz",
    "debian-source": f"""
        mkdir -p parts lists/partial
        sed 's/^Types: deb$/Types: deb-src/' /etc/apt/sources.list.d/debian.sources >parts/s.sources
        {_APT} update
        {_APT} source --download-only $1
        {_UNPACK} *.orig.tar.*z*([0-9])""",
}


@dataclass(frozen=True)
class Program:
    source: str
    files: Sequence[str]
    include: Sequence[str] = ()
    flags: Sequence[str] = ()
    driver: str | None = None
    args: Sequence[str] = ()
    group: str = "core"  # the targets are set on these; the others are "further" or "held out"

    def compiler_words(self) -> list[str]:
        """Its flags and files, as any compiler takes them."""
        root = unpacked(self.source)
        files = [file for pattern in self.files for file in sorted(root.glob(pattern))]
        files += [WORKLOADS / self.driver] if self.driver else []
        folders = [*(root / folder for folder in self.include), WORKLOADS]
        return ["-w", *self.flags, *(f"-I{folder}" for folder in folders), *map(str, files)]

    def arguments(self) -> list[str]:
        return [argument.format(workloads=WORKLOADS) for argument in self.args]


PROGRAMS: Final = {
    name: Program(**fields)
    for name, fields in tomllib.loads((WORKLOADS / "programs.toml").read_text()).items()
}


def unpacked(source: str) -> Path:
    """The folder that holds a source such as "debian-source:zlib"."""
    kind, name = source.split(":")
    folder = _CACHE / re.sub(r"\W+", "-", source)
    if not folder.exists():
        _CACHE.mkdir(parents=True, exist_ok=True)
        print(f"fetching {source}", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=_CACHE) as work:
            os.mkdir(f"{work}/out")
            command = ["bash", "-O", "extglob", "-euc", _FETCH[kind], "fetch", name]
            done = subprocess.run(command, cwd=work, capture_output=True, text=True)
            if done.returncode:
                raise Failed(f"cannot fetch {source}:\n{done.stderr}")
            shutil.move(f"{work}/out", folder)
    return folder
