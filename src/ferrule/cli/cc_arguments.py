"""gcc's command line, sorted into what clang sees, what the linker sees, and what is refused.

A flag that only tunes gcc's code is dropped. One that asks for something Ferrule cannot give is an
error, so that a configure script learns the truth. clang judges the rest.
"""

from __future__ import annotations

import os
import re
import shlex
from collections import deque
from collections.abc import Sequence
from typing import Final, NamedTuple

from ferrule.errors import FerruleError
from ferrule.link.files import read_input

_MOST_RESPONSE_FILES: Final = 2000
_MODES: Final = ("-E", "-fsyntax-only", "-S", "-c", "link")  # of two, the earlier wins
_LANGUAGES: Final = {
    **dict.fromkeys((".c", ".i"), "c"),
    ".h": "c-header",
    ".s": "assembler",
    **dict.fromkeys((".S", ".sx"), "assembler-with-cpp"),
    **dict.fromkeys((".cc", ".cp", ".cpp", ".cxx", ".c++", ".C", ".CPP", ".ii", ".hpp"), "c++"),
    **dict.fromkeys((".m", ".mm"), "objective-c"),
}
_CLANG_WITH_VALUE = re.compile(
    r"-(?:[IDUA]|M[FTQ]|include|imacros|isystem|iquote|idirafter|iprefix|iwithprefix(?:before)?"
    r"|Xpreprocessor)"
)
_CLANG = re.compile(
    r"-(?:[IDUAWf].+|M[MDGPFTQ]?.*|i(?:nclude|macros|system|quote|dirafter).+|-?std=.+|-?ansi|w|v"
    r"|-?pedantic(?:-errors)?|pthread|nostdinc|undef|trigraphs|[PCH]|CC|d[MDI]|-?traditional-cpp"
    r"|m(?:no-)?(?:sse[234]?|ssse3|sse4\.[12]|mmx|popcnt|crc32|cx16|ms-bitfields))"
)
_DROPPED = re.compile(
    r"-(?:g.*|pipe|p?ie|no-pie|s|rdynamic|export-dynamic|(?:static|shared)-libgcc|Wa,.*|B.+"
    r"|Qunused-arguments|-param=.*|m(?:64|arch=.*|tune=.*|cpu=.*|fpmath=sse|cmodel=.*|tls-.*"
    r"|no-.*|(?:omit-leaf-frame-pointer|stackrealign|red-zone|shstk)|preferred-stack-boundary=.*)"
    r"|f(?:no-)?(?:pic|PIC|pie|PIE|plt|lto.*|fat-lto-objects|use-ld=.*|use-linker-plugin"
    r"|exceptions|non-call-exceptions|stack-.*|cf-protection.*|inline(?:-.*)?|keep-.*|unroll-.*"
    r"|(?:tree|ipa|loop|graphite|sched|schedule|align|gcse|reorder|var-tracking|vect|split|dump"
    r"|opt-info|devirtualize|isolate|ira|cse|rerun|peel|prefetch|guess|expensive|caller|force"
    r"|strength|toplevel|aggressive|conserve|lifetime|rename|predictive|unswitch|tracer|web)"
    r"[-=\w]*|float-store|excess-precision=.*|rounding-math|signaling-nans|trapping-math"
    r"|fp-contract=.*|semantic-interposition|analyzer|hardened|zero-call-used-regs=.*"
    r"|trivial-auto-var-init=.*|permissive|debug-.*|record-gcc-switches))"
)
_REFUSED: Final = {
    r"-m(?:16|32|x32|long-double-.*|abi=.*|fpmath=.*)": "the only target is x86-64 System V",
    r"-m.*": "Ferrule does not compile that extension of the instruction set",
    r"-fsanitize=.*": "sanitizers are not available, and every access is checked already",
    r"-f(?:openmp|openacc)(?:=.*)?": "its library would be unchecked code",
    r"-(?:-coverage|p|pg|f(?:profile-.*|test-coverage|instrument-functions.*|coverage-mapping))": (
        "Ferrule does not instrument code for profiling"
    ),
    r"-static(?:-pie)?": "executables always load the system's glibc",
    r"-no(?:stdlib|startfiles|defaultlibs|libc)": "checked code cannot run without the runtime",
    r"-f(?:short-wchar|pcc-struct-return)": "it would change how glibc is called",
    r"-f(?:plugin.*|pass-plugin.*|blocks|modules)": "Ferrule does not extend clang",
}
_LINKER_WITH_VALUE: Final = (
    *("soname", "h", "version-script", "rpath", "R", "rpath-link", "z", "L", "l", "u", "m"),
    *("undefined", "dynamic-list", "exclude-libs", "retain-symbols-file"),
)
_LINKER_DROPPED = re.compile(
    r"O\d*|[sSxXE()]|m|z|rpath-link|dynamic-list|exclude-libs|retain-symbols-file"
    r"|(?:no-)?(?:as-needed|gc-sections|export-dynamic|fatal-warnings|relax|undefined-version|pie"
    r"|allow-shlib-undefined|copy-dt-needed-entries|keep-memory|eh-frame-hdr)|(?:start|end)-group"
    r"|(?:en|dis)able-new-dtags|Bsymbolic.*|build-id|hash-style|sort-common|sort-section|warn-.*"
    r"|strip-.*|discard-.*|default-symver|icf|compress-debug-sections|(?:push|pop)-state|v"
)


class Input(NamedTuple):
    """A file, or with language "library" the name after -l. Objects have no language."""

    path: str
    language: str = ""
    whole: bool = False  # every member of an archive is wanted
    static: bool = False  # -l may find only an archive


class Invocation:
    def __init__(self) -> None:
        self.mode = "link"
        self.product = "executable"  # of a link; or "shared", or "relocatable"
        self.output: str | None = None
        self.inputs: list[Input] = []
        self.clang: list[str] = []
        self.queries: list[str] = []  # such as --version
        self.optimise = True
        self.across_objects = False  # -flto
        self.debug = False
        self.share: str | None = None
        self.folders: list[str] = []  # from -L
        self.run_path: list[str] = []
        self.soname: str | None = None
        self.version_script: str | None = None
        self.no_undefined = False


def parse(arguments: Sequence[str]) -> Invocation:
    return _Parser(arguments).parse()


def _with_response_files(arguments: Sequence[str]) -> deque[str]:
    expanded: deque[str] = deque()
    pending = list(reversed(arguments))
    files = 0
    while pending:
        argument = pending.pop()
        if not (argument.startswith("@") and os.path.isfile(argument[1:])):
            expanded.append(argument)
            continue
        files += 1
        if files > _MOST_RESPONSE_FILES:
            raise FerruleError(f"{argument[1:]}: response files include each other without end")
        try:
            text = read_input(argument[1:]).decode("utf-8-sig", "surrogateescape")
            pending += reversed(shlex.split(text))
        except ValueError as error:
            raise FerruleError(f"{argument[1:]}: {str(error).lower()}") from None
    return expanded


class _Parser:
    def __init__(self, arguments: Sequence[str]) -> None:
        self.pending = _with_response_files(arguments)
        self.result = Invocation()
        self.language = "none"
        self.whole = self.static = False
        self.awaited: str | None = None  # a linker option whose value is the next linker word

    def parse(self) -> Invocation:
        while self.pending:
            argument = self.pending.popleft()
            if argument.startswith("-") and argument != "-":
                self._option(argument)
            else:
                self._file(argument)
        if self.awaited:
            raise FerruleError(f"the linker option '-{self.awaited}' needs a value")
        return self.result

    def _file(self, path: str) -> None:
        by_name = "c" if path == "-" else _LANGUAGES.get(os.path.splitext(path)[1], "")
        language = by_name if self.language == "none" else self.language
        self.result.inputs.append(Input(path, language, self.whole))

    def _value(self, option: str, attached: str = "") -> str:
        if not attached and not self.pending:
            raise FerruleError(f"'{option}' needs a value")
        return attached or self.pending.popleft()

    def _option(self, option: str) -> None:
        result = self.result
        letter, attached = option[1], option[2:]
        if option in _MODES or option in ("-M", "-MM"):
            result.mode = min(result.mode, option if option in _MODES else "-E", key=_MODES.index)
            result.clang += [option] if option not in _MODES else []
        elif option in ("-shared", "--shared", "-r"):
            result.product = "relocatable" if option == "-r" else "shared"
        elif re.fullmatch(
            r"--(?:version|help)|-dump(?:machine|(?:full)?version)|--?print-.*", option
        ):
            result.queries.append(option)
        elif option.startswith("--share="):
            result.share = option.partition("=")[2]
        elif re.fullmatch(r"-O(?:\d*|[sgz]|fast)", option):
            result.optimise = option != "-O0"
        elif letter == "o":
            result.output = self._value(option, attached)
        elif letter == "x":
            self.language = self._value(option, attached)
        elif letter in "lLzu" and option != "-undef":
            self._linker_option(letter, self._value(option, attached))
        elif option.startswith("-Wl,"):
            for word in option.split(",")[1:]:
                self._linker_word(word)
        elif option == "-Xlinker":
            self._linker_word(self._value(option))
        elif option in ("--param", "-Xassembler"):
            self._value(option)
        elif _CLANG_WITH_VALUE.fullmatch(option):
            result.clang += [option, self._value(option)]
        elif option.partition("=")[0] in ("-flto", "-fno-lto"):
            result.across_objects = option != "-fno-lto"
        elif option == "-ffast-math":
            result.clang.append("-fno-math-errno")
        elif _DROPPED.fullmatch(option):
            result.debug = option != "-g0" if letter == "g" else result.debug
        else:
            self._for_clang(option)

    def _for_clang(self, option: str) -> None:
        is_known = _CLANG.fullmatch(option)
        for pattern, reason in _REFUSED.items():
            if re.fullmatch(pattern, option) and not (is_known and option[1] == "m"):
                raise FerruleError(f"'{option}' cannot be honoured: {reason}")
        if not is_known:
            raise FerruleError(f"unrecognized command-line option '{option}'")
        self.result.clang.append(option)

    def _linker_word(self, word: str) -> None:
        if self.awaited:
            name, self.awaited = self.awaited, None
            self._linker_option(name, word)
        elif not word.startswith("-"):
            self.result.inputs += [Input(word, "", self.whole)] if word else []
        elif word[1:2] in ("l", "L", "z") and word[2:]:
            self._linker_option(word[1], word[2:])
        else:
            name, has_value, value = word.lstrip("-").partition("=")
            if name in _LINKER_WITH_VALUE and not has_value:
                self.awaited = name
            else:
                self._linker_option(name, value)

    def _linker_option(self, name: str, value: str) -> None:
        result = self.result
        if name == "l":
            result.inputs.append(Input(value, "library", self.whole, self.static))
        elif name == "L":
            result.folders.append(value)
        elif name in ("soname", "h"):
            result.soname = value
        elif name == "version-script":
            result.version_script = value
        elif name in ("rpath", "R"):
            result.run_path.append(value)
        elif name == "no-undefined" or (name, value) == ("z", "defs"):
            result.no_undefined = True
        elif name in ("whole-archive", "no-whole-archive"):
            self.whole = name == "whole-archive"
        elif name in ("Bstatic", "Bdynamic"):
            self.static = name == "Bstatic"
        elif name == "version":
            result.queries.append("--version")
        elif not _LINKER_DROPPED.fullmatch(name):
            dashes = "-" if len(name) == 1 else "--"
            raise FerruleError(f"the linker option '{dashes}{name}' cannot be honoured")
