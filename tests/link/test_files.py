"""Objects, archives and executables on disk, as binutils, gdb and the kernel see them."""

import re
import shutil
import subprocess

import pytest
from elftools.dwarf.callframe import FDE
from elftools.elf.elffile import ELFFile
from support.link import Unit, code, runtime_of

from ferrule.errors import FerruleError, LinkError
from ferrule.link import executable, relocatable
from ferrule.link.files import write_output
from ferrule.link.objects import FORMAT, Object


def tool(name, *args, **options):
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed")
    done = subprocess.run([name, *args], capture_output=True, text=True, timeout=60, **options)
    return done.stdout + done.stderr


def library():
    unit = Unit().calling("f", "elsewhere").returning("soft", 1, linkage="weak")
    unit.returning("own", 1, linkage="private")
    return unit.variable("v", b"1").variable("k", b"1", read_only=True).object()


def test_nm_reads_an_objects_symbols(tmp_path):
    (tmp_path / "a.o").write_bytes(relocatable.wrap([library()]))
    listed = {
        line.split()[-1]: line.split()[-2] for line in tool("nm", tmp_path / "a.o").splitlines()
    }
    assert listed.items() >= set(
        zip(["f", "soft", "own", "v", "k", "elsewhere"], "TWtDRU", strict=True)
    )


def test_nm_reads_a_shared_librarys_exports(tmp_path):
    (tmp_path / "a.so").write_bytes(relocatable.wrap([library()], exported={"f", "v", "own"}))
    assert re.findall(r" (\w \w+)\n", tool("nm", "-D", tmp_path / "a.so")) == ["T f", "D v"]


def test_another_linker_refuses_it(tmp_path):
    (tmp_path / "a.o").write_bytes(relocatable.wrap([Unit().returning("main", 0).object()]))
    assert "must_be_linked_by_ferrule_cc" in tool("gcc", "a.o", cwd=tmp_path)
    assert not (tmp_path / "a.out").exists()


@pytest.mark.parametrize("flags", ["rcs", "rcsT"])
def test_archives_made_by_ar(tmp_path, flags):
    names = ["a.o", "a name longer than sixteen bytes é.o"]
    for name in names:
        (tmp_path / name).write_bytes(relocatable.wrap([library()]))
    tool("strip", "-g", names[0], cwd=tmp_path)
    tool("ar", flags, "lib.a", *names, cwd=tmp_path)
    path = tmp_path / "lib.a"
    members = relocatable.archive_members(path.read_bytes(), str(path))
    assert [member.name for member in members] == [f"{path}({name})" for name in names]
    assert all(member.to_bytes() == library().to_bytes() for member in members)


def test_foreign_old_and_damaged_objects_are_refused_by_name(tmp_path):
    tool("gcc", "-c", "-xc", "-", "-o", tmp_path / "gcc.o", input="int f;")
    with pytest.raises(LinkError, match=r"gcc\.o: not built by Ferrule"):
        relocatable.unwrap((tmp_path / "gcc.o").read_bytes(), "gcc.o")
    with pytest.raises(LinkError, match=r"old\.o: built by an incompatible version"):
        Object(FORMAT._replace(version=FORMAT.version ^ 1).pack([]), "old.o")
    whole = relocatable.wrap([library()])
    for size in range(0, len(whole), 7):
        with pytest.raises(LinkError, match=r"cut\.o"):
            relocatable.unwrap(whole[:size], "cut.o")
    stored = library().to_bytes()
    for at in range(0, len(stored), 5):
        with pytest.raises(LinkError, match=r"bad\.o"):
            Object(stored[:at] + bytes([stored[at] ^ 4]) + stored[at + 1 :], "bad.o")


def test_a_failed_write_says_why_and_leaves_nothing(tmp_path):
    with pytest.raises(FerruleError, match=r"cannot write .*No such file"):
        write_output(tmp_path / "missing" / "out", b"")
    with pytest.raises(FerruleError, match="No space left"):
        write_output("/dev/full", b"1")
    assert not list(tmp_path.iterdir())


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    """`main` calls `greet`, which prints through a stored pointer, and then exits with 3."""
    start = Unit("start")
    start.codes.append(code("_start", "e8", ("call", "main"), "bf03000000 ff15", ("got", "exit")))
    start.codes.append(code("spare", "ff25", ("got", "realpath"), "ff25", ("got", "exp")))
    unit = Unit("hello.c").variable("text", b"say hello", 10, read_only=True)
    unit.variable("pointer", to=[(0, "text", 4)]).variable("zeros", size=1 << 24, align=1 << 16)
    for name in ("greet", "main"):
        unit.declare(name)
    greet = (
        "53 4883ec10 488b3d",
        ("address", "pointer"),
        "ff15",
        ("got", "puts"),
        "4883c410 5b c3",
    )
    depths = [(1, 8), (5, 24), (22, 8), (23, 0)]
    lines = [(0, unit.at(2)), (5, unit.at(3)), (18, unit.at(400))]
    unit.codes.append(code("greet", *greet, saved=("rbx",), depths=depths, lines=lines))
    main = (
        "55 e8",
        ("call", "greet"),
        "488d05",
        ("address", "zeros"),
        "488d05",
        ("address", "spare"),
    )
    depths, lines = [(1, 8), (21, 0)], [(0, unit.at(9))]
    unit.codes.append(code("main", *main, "5d c3", saved=("rbp",), depths=depths, lines=lines))
    start.declare("main")
    path = tmp_path_factory.mktemp("elf") / "hello"
    linked = executable.link_executable([unit.object()], runtime_of(start.object()), debug=True)
    write_output(path, linked, executable=True)
    return path


def test_it_runs_before_and_after_strip(program, tmp_path):
    assert tool("strip", program, "-o", tmp_path / "stripped") == ""
    for path in (program, tmp_path / "stripped"):
        done = subprocess.run([path], capture_output=True, timeout=60)
        assert (done.stdout, done.returncode) == (b"hello\n", 3)
    assert program.stat().st_size < 1 << 17


def test_it_is_hardened_and_well_formed(program):
    shown = tool("readelf", "--wide", "--all", "--debug-dump", "--enable-checks", program)
    assert not re.search("(?i)warning|error", shown), shown
    assert re.search(r"GNU_STACK.* RW ", shown)
    assert all(word in shown for word in ("GNU_RELRO", "BIND_NOW", "NOW PIE"))
    assert "RWE" not in shown


def test_imports_have_the_versions_that_gcc_chooses(program, tmp_path):
    source = "char realpath(), exp(); int main() { return realpath() + exp(); }"
    tool("gcc", "-fno-builtin", "-xc", "-", "-lm", "-o", tmp_path / "peer", input=source)
    ours, peers = (
        set(re.findall(r"(?:realpath|exp)@\S+", tool("nm", "-D", path)))
        for path in (program, tmp_path / "peer")
    )
    assert len(ours) == 2 and ours == peers


def test_frames_are_described(program):
    with program.open("rb") as file:
        elf = ELFFile(file)
        start = elf.get_section_by_name(".symtab").get_symbol_by_name("greet")[0]["st_value"]
        entries = elf.get_dwarf_info().EH_CFI_entries()
        (fde,) = [e for e in entries if isinstance(e, FDE) and e["initial_location"] == start]
    rows = [(row["pc"] - start, row["cfa"].offset, 3 in row) for row in fde.get_decoded().table]
    assert rows == [(0, 8, False), (1, 16, True), (5, 32, True), (22, 16, True), (23, 8, False)]


def test_gdb_walks_the_stack_with_lines(program):
    commands = ["-ex", "set breakpoint pending on", "-ex", "break puts", "-ex", "run", "-ex", "bt"]
    shown = tool("gdb", "-nx", "-batch", *commands, program)
    assert re.search(r"#1 .* in greet \(\) at hello\.c:3\n#2 .* in main \(\) at hello\.c:9", shown)
