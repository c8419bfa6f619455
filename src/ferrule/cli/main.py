"""The `ferrule` command. Each subcommand imports only what it needs."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from typing import Final

from ferrule import __version__
from ferrule.cycles import collect_seldom_from_now_on
from ferrule.errors import CompileError, Fault, FerruleError
from ferrule.link.files import read_input, write_output
from ferrule.link.host import require_host
from ferrule.vm.compiling import SHARE_LEVELS, Inputs

_STAGES: Final = ("surface", "formal", "optimised", "prephi", "trees", "asm")
_EXAMPLES: Final = """\
examples:
  ferrule run prog.c -- one two        compile C with every access checked, and run it
  ferrule run fib.uir --entry @fib -- 30
  ferrule build prog.c -o prog         an executable that needs no Python
  ferrule build --library zlib/*.c -o zlib.ferrule
  ferrule show --stage asm prog.c
  ferrule explain prog.c -o prog.html
  CC=ferrule-cc ./configure && make check"""


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if words[:1] == ["cc"]:
        from ferrule.cli import cc

        return cc.main(words[1:])
    collect_seldom_from_now_on()
    split = words.index("--") if "--" in words else len(words)
    command = _parse(words[:split])
    command.arguments = words[split + 1 :]
    try:
        require_host()
        if command.arguments and command.action is not _run:
            raise FerruleError("only 'run' takes arguments after --")
        cores = len(os.sched_getaffinity(0))
        inputs = Inputs(command.files, command.flags, share=command.share, jobs=cores)
        status: int = command.action(command, inputs)
        sys.stdout.flush()
    except FerruleError as error:
        print(error if isinstance(error, CompileError) else f"ferrule: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except MemoryError:
        print("ferrule: there is not enough memory to compile this", file=sys.stderr)
        return 1
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
        if isinstance(error, BrokenPipeError):
            return 141
        print(f"ferrule: {error}", file=sys.stderr)
        return 1
    return status


def _parse(words: list[str]) -> argparse.Namespace:
    formatter = argparse.RawDescriptionHelpFormatter
    top = argparse.ArgumentParser(
        "ferrule",
        description="Compiles Mu IR and unmodified C to x86-64 with every access checked.",
        epilog=_EXAMPLES,
        formatter_class=formatter,
    )
    top.add_argument("--version", action="version", version=f"ferrule {__version__}")
    commands = top.add_subparsers(metavar="COMMAND", required=True)

    def add(action: Callable[[argparse.Namespace, Inputs], int]) -> argparse.ArgumentParser:
        name = action.__name__.lstrip("_")
        examples = [line for line in _EXAMPLES.splitlines() if f"ferrule {name} " in line]
        parser = commands.add_parser(
            name,
            help=action.__doc__,
            description=action.__doc__,
            epilog="\n".join(["examples:", *examples]) if examples else None,
            formatter_class=formatter,
            allow_abbrev=False,
        )
        parser.set_defaults(action=action, flags=[])
        parser.add_argument(
            "files", nargs="+", metavar="FILE", help="C, .uir, .hail, .o or .a files"
        )
        for flag, value, meaning in (
            ("-I", "FOLDER", "look for headers here"),
            ("-D", "NAME[=VALUE]", "define a macro"),
            ("-U", "NAME", "undefine a macro"),
            ("-O", "LEVEL", "0 compiles sooner; the default optimises"),
            ("-f", "OPTION", "a gcc option that starts with -f, such as -fno-builtin"),
            ("-std=", "STANDARD", "the version of C"),
        ):
            names = [flag.rstrip("=")]
            parser.add_argument(
                *names,
                dest="flags",
                action="append",
                type=flag.__add__,
                metavar=value,
                help=meaning,
            )
        parser.add_argument("--share", choices=SHARE_LEVELS, help="how much of a check is shared")
        return parser

    run, build, _, show, explain = map(add, (_run, _build, _check, _show, _explain))
    commands.add_parser("cc", help="Compile C, with gcc's command line.")
    for parser in run, build:
        parser.add_argument("--entry", default="@main", help="where to start (default: @main)")
        parser.add_argument("-g", dest="debug", action="store_true", help="add lines for gdb")
    run.add_argument("--interpret", action="store_true", help="use the reference interpreter")
    build.add_argument("--library", action="store_true", help="make a library for ferrule.load")
    show.add_argument("--stage", choices=_STAGES, default="optimised")
    for parser in build, explain:
        parser.add_argument("-o", dest="output", required=True, help="the file to write")

    command, rest = top.parse_known_args(words)
    if any(word.startswith("-") for word in rest):
        top.error(f"unrecognised arguments: {' '.join(rest)} (a program's own go after --)")
    command.files += rest
    return command


def _run(command: argparse.Namespace, inputs: Inputs) -> int:
    """Compile a program and run it."""
    import signal

    from ferrule.vm import programs

    if command.interpret:
        return _interpret(command, inputs)
    program = programs.executable(inputs, command.entry, command.debug)
    sys.stderr.flush()
    # The program replaces this process, so it behaves exactly as the one that `build` writes.
    for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored_by_python, signal.SIG_DFL)
    # Python adds LC_CTYPE to its own environment in the C locale.
    settings = (each.partition(b"=") for each in read_input("/proc/self/environ").split(b"\0"))
    environment = {name: value for name, _, value in settings if name}
    try:
        with open(os.memfd_create("ferrule"), "wb") as file:
            file.write(program)
            file.flush()
            name = os.path.splitext(inputs.paths[0])[0]
            os.execve(file.fileno(), [name, *command.arguments], environment)
    except OSError as error:
        raise FerruleError(f"cannot start the program: {error.strerror}") from None


def _interpret(command: argparse.Namespace, inputs: Inputs) -> int:
    from ferrule.formal.libc import Aborted
    from ferrule.vm import programs

    try:
        return programs.interpret(inputs, command.entry, command.arguments)
    except (Fault, Aborted, programs.UsageError) as error:
        sys.stdout.flush()
        print(f"ferrule: {error}", file=sys.stderr, flush=True)
        if isinstance(error, programs.UsageError):
            return 2
        os.abort()


def _build(command: argparse.Namespace, inputs: Inputs) -> int:
    """Write an executable, or a library for Python."""
    _check_output(command.output, inputs)
    if command.library:
        from ferrule.vm.library_compiler import compile_library

        write_output(command.output, compile_library(inputs).data)
    else:
        from ferrule.vm.programs import executable

        write_output(command.output, executable(inputs, command.entry, command.debug), True)
    return 0


def _check(command: argparse.Namespace, inputs: Inputs) -> int:
    """Verify files without running them."""
    inputs.module()
    inputs.built()
    return 0


def _show(command: argparse.Namespace, inputs: Inputs) -> int:
    """Print a program at one stage of compilation."""
    from ferrule.ir.printer import print_module

    module = inputs.module()
    if command.stage == "surface":
        text = print_module(module)
    elif command.stage == "formal":
        from ferrule.formal.desugar import desugar

        text = print_module(desugar(module))
    else:
        from ferrule.pipeline import listing

        inputs.declare(module)
        text = listing(module, command.stage, inputs.options())
    sys.stdout.buffer.write(os.fsencode(text.rstrip("\n") + "\n"))
    return 0


def _explain(command: argparse.Namespace, inputs: Inputs) -> int:
    """Write a page that shows every stage side by side."""
    from ferrule.cli.explain import page

    _check_output(command.output, inputs)
    write_output(command.output, page(inputs).encode(errors="replace"))
    return 0


def _check_output(output: str, inputs: Inputs) -> None:
    for path in inputs.paths:
        if os.path.exists(output) and os.path.samefile(path, output):
            raise FerruleError(f"{path} is an input, and would be overwritten by the output")
