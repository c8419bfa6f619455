"""The table against glibc's headers, as gcc reads them."""

import re
import subprocess

import pytest
from support.c import build, needs_gcc
from support.libc import PRELUDE, passed, rows

from ferrule.runtime.libc import results, rules
from ferrule.runtime.libc.handles import HANDLES
from ferrule.runtime.libc.layouts import LAYOUTS
from ferrule.runtime.libc.table import parse_row
from ferrule.runtime.system import Float32, Int32, LongDouble, Pointer, UInt16, UInt32

# gcc's classes of type, and sizes.
INTEGER, POINTER, REAL = 1, 5, 8
CLASSES = {
    UInt16: (INTEGER, 2),
    Int32: (INTEGER, 4),
    UInt32: (INTEGER, 4),
    int: (INTEGER, 8),
    Float32: (REAL, 4),
    float: (REAL, 8),
    LongDouble: (REAL, 16),
    Pointer: (POINTER, 8),
}
# These take or give a structure by value, which a row spells as its parts.
BY_VALUE = {"div", "ldiv", "inet_ntoa", "hsearch", "hsearch_r", "sigqueue", "pthread_sigqueue"}


def split_outside_brackets(text):
    parts, depth = [""], 0
    for character in text:
        depth += (character == "(") - (character == ")")
        if character == "," and not depth:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts]


@pytest.fixture(scope="module")
def declared(tmp_path_factory):
    """Each row that the headers declare, with the C types of its result and parameters."""
    listing = tmp_path_factory.mktemp("headers") / "prototypes"
    command = ["gcc", "-fsyntax-only", "-aux-info", listing, "-xc", "-"]
    subprocess.run(command, input=PRELUDE, text=True, check=True)
    prototypes = {}
    for result, name, params in re.findall(r"extern ([^(]*?)(\w+) \((.*)\);", listing.read_text()):
        params = params.replace("__va_list_tag *", "__builtin_va_list")
        params = re.sub(
            r"\b__(status|errnum|format|fname|lineno|line|file|function|assertion)\b", "", params
        )  # of definitions
        prototypes[name] = result, [] if params == "void" else split_outside_brackets(params)
    return [
        (name, row, *prototypes[name])
        for row in rows()
        for name in row.names
        if name in prototypes
        and row.names[0] not in BY_VALUE
        and "complex" not in str(prototypes[name])
    ]


def failed(claims):
    """The labels of the C conditions that do not hold."""
    source = PRELUDE + "".join(f'_Static_assert({claim}, "{label}");\n' for label, claim in claims)
    command = ["gcc", "-w", "-fsyntax-only", "-xc", "-"]
    done = subprocess.run(command, input=source, text=True, capture_output=True)
    return re.findall(r"error: (.*)", done.stderr)


def is_of_class(c_type, kind):
    category, size = CLASSES[kind]
    value = f"(0, *(__typeof__({c_type}) *)0)"
    is_union = f"__builtin_classify_type({value}) == 13"  # a socket's address
    return (
        f"(__builtin_classify_type({value}) == {category} || {is_union}) && sizeof{value} == {size}"
    )


@needs_gcc
def test_signatures_match_the_headers(declared):
    claims = []
    for name, row, result, params in declared:
        assert len(params) == len(passed(row)), name
        assert (params[-1:] == ["..."]) == row.is_variadic, name
        assert (result.strip() == "void") == (row.result.c_type is None), name
        if row.result.c_type is not None:
            claims.append((f"{name}: result", is_of_class(result, row.result.c_type)))
        for c_type, rule in zip(params, passed(row), strict=True):
            if c_type != "...":
                claims.append((f"{name}: {c_type}", is_of_class(c_type, rule.c_type)))
    assert len(declared) > 900
    assert failed(claims) == []


@needs_gcc
def test_generated_wrappers_check_all_that_the_headers_point_to(declared):
    claims = []
    for name, row, _, params in declared:
        for c_type, rule in zip(params, passed(row), strict=True):
            if not row.is_generated or not isinstance(
                rule, rules.Copied | rules.Bytes | rules.String
            ):
                continue
            if "sockaddr" in c_type.lower() or "cpu_set_t" in c_type:  # their sizes are arguments
                continue
            # What the header lets glibc write to must be checked for writing.
            writes = getattr(rule, "writes", False)
            claims.append((f"{name}: {c_type} const", int(writes != c_type.startswith("const"))))
            if not isinstance(rule, rules.String):
                element = f"sizeof *({c_type})0"
                claims.append((f"{name}: {c_type} size", f"{rule.size.constant} % {element} == 0"))
    assert len(claims) > 400
    assert failed(claims) == []


@needs_gcc
def test_layouts_match_the_headers():
    sizes = {layout.c_name: layout.size for layout in LAYOUTS.values()}
    sizes |= {kind.name: kind.size for kind in HANDLES.values() if kind.size}
    sizes["*(locale_t)0"] = sizes.pop("locale_t")
    assert failed((name, f"sizeof({name}) == {size}") for name, size in sizes.items()) == []


def test_every_function_links(tmp_path):
    names = [name for row in rows() for name in row.names]
    declarations = "".join(f'void f{n}() __asm__("{name}");\n' for n, name in enumerate(names))
    table = ", ".join(f"f{n}" for n in range(len(names)))
    source = tmp_path / "all.c"
    source.write_text(
        f"{declarations}void *all[] = {{{table}}};\nint main(int n) {{ return !all[n]; }}"
    )
    build("-w", source, "-o", tmp_path / "all")
    assert subprocess.run([tmp_path / "all"]).returncode == 0


@pytest.mark.parametrize(
    ("line", "captured", "returned", "frees", "writes"),
    [
        ("size strlen(str) pure", 0, 0, False, False),
        ("within[to] strcpy(into to, str)", 0, 1, False, True),
        ("long strtol(numeral[base] text, end[text]?, int base)", 1, 1, False, True),
        ("void swab(from[n], into[n], long n) pure", 0, 0, False, True),
        ("long read(fd, into[count], size count)", 0, 0, True, True),
        ("within[line] gets(stdin, into[8] line)", 0, 1, True, True),
        ("void sort(int, kept ptr, callback)", 2, 2, True, True),
    ],
)
def test_a_summary_follows_from_its_row(line, captured, returned, frees, writes):
    assert parse_row(line).summary == (captured, returned, frees, writes, True)


def test_a_function_that_never_returns_says_so():
    row = parse_row("never exit(int)")
    assert isinstance(row.result, results.Never)
    assert not row.summary.returns


@pytest.mark.parametrize("line", ["int f(bytes)", "int f(out[n])", "int f(int) fast", "f(int)"])
def test_a_bad_row_is_named(line):
    with pytest.raises(ValueError, match=re.escape(line)):
        parse_row(line)
