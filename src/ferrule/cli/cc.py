"""`ferrule cc`: a C compiler with gcc's command line, whose output is always checked."""

from __future__ import annotations

import os
import re
import subprocess
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Final

from ferrule import __version__
from ferrule.cli.cc_arguments import Input, Invocation, parse
from ferrule.cycles import collect_seldom_from_now_on
from ferrule.errors import CompileError, Diagnostic, FerruleError
from ferrule.frontends.c import clang
from ferrule.link.files import read_input, write_output
from ferrule.vm.compiling import share_level
from ferrule.vm.recipes import Recipe, recompile
from ferrule.workers import importing

_HELP: Final = """\
usage: ferrule cc [OPTION...] FILE...

Compiles C to checked x86-64. The options are gcc's:

  -c  -S  -E  -o FILE           stop after compiling, listing or preprocessing; name the output
  -I  -D  -U  -std=  -W  -M     as the preprocessor and the language take them
  -L  -l  -shared  -Wl,OPTION   link, among objects and libraries that Ferrule built
  -O0                           compile sooner; every other level optimises, as does none
  -flto                         when linking, optimise across objects and archives
  -g                            add line tables for a debugger; fault reports always have them
  --share=LEVEL                 how much of a check is shared: none, block, null, upper or full"""
_VERSION: Final = f"ferrule-cc {__version__} (clang version {clang.VERSION})"
_C: Final = ("c", "cpp-output")
_ASSEMBLY: Final = ("assembler", "assembler-with-cpp")
# What remains of an assembly file once its conditions have left no code in it.
_NO_INSTRUCTION = re.compile(
    r"\s*(?:#.*|\.(?:text|data|file|ident|previous|end|(?:p2|b)?align|(?:push|pop)?section)\b.*)?"
)


def main(argv: Sequence[str] | None = None) -> int:
    collect_seldom_from_now_on()
    try:
        return _run(parse(sys.argv[1:] if argv is None else argv))
    except FerruleError as error:
        _report(error)
    except KeyboardInterrupt:
        return 130
    return 1


def _report(error: FerruleError) -> None:
    print(
        error if isinstance(error, CompileError) else f"ferrule-cc: error: {error}", file=sys.stderr
    )


def _run(invocation: Invocation) -> int:
    if invocation.queries:
        print(*map(_answer, invocation.queries), sep="\n")
        return 0
    if "-v" in invocation.clang:
        print(f"{_VERSION}\nTarget: {clang.TARGET}\nThread model: posix", file=sys.stderr)
        if not invocation.inputs:
            return 0
    if not invocation.inputs:
        raise FerruleError("no input files")
    if invocation.mode == "-E":  # it takes a file of any name
        invocation.inputs = [
            given._replace(language=given.language or "c") for given in invocation.inputs
        ]
    sources = [given for given in invocation.inputs if given.language not in ("", "library")]
    _check(invocation, sources)
    if invocation.mode == "link":
        _link(invocation, sources)
        return 0
    if invocation.mode in ("-E", "-fsyntax-only"):
        files = [word for path, language, *_ in sources for word in ("-x", language, path)]
        output = ["-o", invocation.output] if invocation.output and invocation.mode == "-E" else []
        command = [*clang.command(invocation.clang), invocation.mode, *files, *output]
        return int(subprocess.run(command).returncode != 0)
    if len(sources) < 2:
        return max((_compile_file(invocation, source) for source in sources), default=0)
    from concurrent.futures import ProcessPoolExecutor

    with ProcessPoolExecutor(min(len(sources), len(os.sched_getaffinity(0)))) as pool:
        return max(pool.map(_compile_file, [invocation] * len(sources), sources))


def _answer(query: str) -> str:
    from ferrule.cli.cc_linking import LIBRARY_FOLDERS

    question, _, name = query.lstrip("-").partition("=")
    answers = {
        "help": _HELP,
        "version": f"{_VERSION}\nTarget: {clang.TARGET}",
        "dumpmachine": clang.TARGET,
        "dumpversion": clang.VERSION,
        "dumpfullversion": clang.VERSION,
        "print-prog-name": name,
        "print-file-name": os.path.join(clang.home(), "lib", name) if name == "include" else name,
        "print-multiarch": clang.TARGET,
        "print-multi-directory": ".",
        "print-multi-os-directory": "../lib",
        "print-multi-lib": ".;",
        "print-sysroot": "",
        "print-search-dirs": f"programs: =\nlibraries: ={':'.join(LIBRARY_FOLDERS)}",
    }
    if question not in answers:
        raise FerruleError(f"unrecognized command-line option '{query}'")
    return answers[question]


def _check(invocation: Invocation, sources: list[Input]) -> None:
    output = invocation.output
    if output and invocation.mode != "link" and len(sources) > 1:
        raise FerruleError(f"cannot use -o with {invocation.mode} and several files")
    for path, language, *_ in invocation.inputs:
        if language == "library" or path == "-":
            continue
        if not os.path.exists(path):
            raise FerruleError(f"{path}: No such file or directory")
        if output and os.path.isfile(output) and os.path.samefile(path, output):
            raise FerruleError(f"{path} is an input, and would be overwritten by the output")
    only_read = ("c-header",) if invocation.mode in ("-E", "-fsyntax-only") else ()
    for path, language, *_ in sources:
        if language not in (*_C, *_ASSEMBLY, *only_read):
            raise FerruleError(f"{path}: Ferrule compiles C, and this is {language}")


def _stem(source: Input) -> str:
    return os.path.splitext(os.path.basename(source.path))[0]


def _flags(invocation: Invocation, target: str) -> list[str]:
    """clang's flags. It cannot name a file of dependencies itself, since it never sees `target`."""
    flags = list(invocation.clang)
    if "-MD" in flags or "-MMD" in flags:
        if not any(flag.startswith("-MF") for flag in flags):
            flags += ["-MF", os.path.splitext(target)[0] + ".d"]
        if not any(flag.startswith(("-MT", "-MQ")) for flag in flags):
            flags += ["-MQ", target]
    return flags


def _check_assembly(source: Input, flags: list[str]) -> None:
    if source.language == "assembler" and source.path != "-":
        text = read_input(source.path).decode(errors="replace")
    else:
        text = clang.preprocess(source.path, [*flags, "-x", "assembler-with-cpp"])
    text = re.sub(
        r"/\*.*?\*/", lambda comment: "\n" * comment[0].count("\n"), text, flags=re.DOTALL
    )
    file, number = source.path, 0
    for line in text.split("\n"):
        number += 1
        if marker := re.match(r'# (\d+) "(.*)"', line):
            file, number = marker[2], int(marker[1]) - 1
        elif not _NO_INSTRUCTION.fullmatch(line):
            message = "assembly cannot be checked; configure the package to use its C version"
            raise CompileError(Diagnostic(file, number, 1, message, line))


def _recipe(invocation: Invocation, sources: list[Input], target: str) -> Recipe:
    from ferrule.frontends.c import driver

    share = share_level(invocation.share)
    flags = _flags(invocation, target)
    for source in sources:
        if source.language in _ASSEMBLY:
            _check_assembly(source, flags)
    paths = [source.path for source in sources if source.language in _C]
    kept = [flag for flag in flags if flag.startswith(("-fno-builtin", "-ffreestanding"))]
    with importing("ferrule.pipeline") if paths else nullcontext():
        files = driver.parse(paths, [*flags, "-x", "c"])
    return Recipe(files, kept, invocation.optimise, share)


def _compile_file(invocation: Invocation, source: Input) -> int:
    from ferrule.link.relocatable import wrap

    target = invocation.output or _stem(source) + (".s" if invocation.mode == "-S" else ".o")
    try:
        recipe = _recipe(invocation, [source], target)
        if invocation.mode == "-S":
            from ferrule.pipeline import listing

            module, options = recipe.prepare()
            data = os.fsencode(listing(module, "asm", options) + "\n")
        else:
            data = wrap([recipe.compile()])
        if target == "-":
            sys.stdout.buffer.write(data)
        else:
            write_output(target, data)
    except FerruleError as error:
        _report(error)
        return 1
    return 0


def _link(invocation: Invocation, sources: list[Input]) -> None:
    from ferrule.cli import cc_linking
    from ferrule.link.executable import link_executable
    from ferrule.link.relocatable import wrap
    from ferrule.runtime.build import find

    target = invocation.output or "a.out"
    inputs = cc_linking.gather(invocation)
    recipe = _recipe(invocation, sources, target)
    is_program = invocation.product == "executable" and not inputs.libraries
    if sources:
        inputs.objects.insert(0, recipe.compile(whole=is_program and not inputs))
    if is_program and invocation.across_objects and len(inputs.objects) + len(inputs.members) > 1:
        objects = cc_linking.combine(inputs)
        if all(owner.source for owner in objects) and any("main" in o.exports for o in objects):
            files = [file for owner in objects for file in Recipe.of(owner).files]
            inputs = cc_linking.LinkInputs(recipe._replace(files=files).compile(whole=True))
    if invocation.product == "relocatable":
        data = wrap(cc_linking.combine(inputs))
    elif invocation.product == "shared":
        data = cc_linking.shared_library(invocation, inputs, find)
    else:
        data = link_executable(
            inputs.objects,
            find,
            inputs.members,
            invocation.debug,
            libraries=list(inputs.libraries.values()),
            run_path=":".join(invocation.run_path),
            recompile=recompile,
        )
    write_output(target, data, executable=invocation.product != "relocatable")
