"""Z3 proves that each check's bytes pass exactly when the access is valid, for all 64-bit values.

The only assumptions are those of abi.py: a lower is 0 or an address with room for a header, and an
upper is an address too.
"""

import pytest
import z3
from support.symbolic import counterexample, is_valid, paths, register, stack_word, upper_of

from ferrule import abi
from ferrule.ir import entries
from ferrule.ir.checks import ALL, HIGH, LARGEST_EXTENT, LOW, NULL, Check, Part, Room
from ferrule.x64 import checks, machine, stubs
from ferrule.x64.emit import emit_function
from ferrule.x64.machine import Address, Instr, MachineBlock, MachineFunction, real
from ferrule.x64.registers import R8, R9, RAX, RCX, RDI, RDX, RSI, RSP, VIRTUAL

SPILLED = VIRTUAL  # the first spill slot
FRAME = 40  # that slot, one room, and padding
EXTENTS = [(0, 1), (0, 8), (0, 4096), (24, 28), (-1, 0), (-8, 8), (-LARGEST_EXTENT, LARGEST_EXTENT)]


def assemble(*instrs):
    function = MachineFunction("proof", None)
    function.spill_size, function.room_count = 8, 1
    block = MachineBlock(1.0, cold=False)
    block.instrs = [*instrs, Instr(machine.RETURN, [], [])]
    function.blocks = [block]
    return emit_function(function)


def value_in(location):
    return stack_word(-FRAME) if location == SPILLED else register(location)


def is_capability(lower):
    def is_address(word):
        return z3.And(z3.UGE(word, abi.HEADER_SIZE), z3.ULT(word, 1 << 47))

    parts = (lower, upper_of(lower, False), upper_of(lower, True))
    return z3.Or(lower == 0, z3.And(*map(is_address, parts)))


def flaw(code, lower, valid, known=()):
    """A state in which the code passes but should not, fails but should not, or reads no header."""
    assumed = [is_capability(lower), *known]
    found = paths(code)
    passes = z3.Or(*(path.taken for path in found if path.end == "ret"))
    headers = [lower + abi.READ_UPPER, lower + abi.WRITE_UPPER]
    reads_headers = [
        z3.Implies(path.taken, z3.And(lower != 0, z3.Or(*(load == at for at in headers))))
        for path in found
        for load in path.loads
    ]
    return counterexample(assumed, z3.And(passes == valid, *reads_headers))


def check(bounds, lower=RDX, address=RCX, scratch=RAX):
    return Instr(machine.CHECK, [scratch], [lower, address], None, bounds)


def check_flaw(bounds, location=RDX, known_tests=None):
    start, end, writes, tests = bounds[:4]
    lower, first = value_in(location), register(RCX) + start
    known_tests = ALL & ~tests if known_tests is None else known_tests
    # A test is left out only where an earlier check of the same root has passed it.
    earlier = z3.BitVec("earlier", 64)
    facts = {
        NULL: lower != 0,
        LOW: z3.And(lower <= first, first < 1 << 48),
        HIGH: z3.And(
            z3.ULT(earlier, 1 << 48), first + (end - start) + earlier == upper_of(lower, writes)
        ),
    }
    known = [fact for test, fact in facts.items() if known_tests & test]
    valid = is_valid(lower, first, end - start, writes)
    return flaw(assemble(check(bounds, location)), lower, valid, known)


@pytest.mark.parametrize("extent", EXTENTS)
@pytest.mark.parametrize("tests", [ALL, LOW | HIGH, HIGH, LOW])
def test_check(extent, tests):
    for location, writes, keeps in [(RDX, False, False), (SPILLED, True, False), (RDX, True, True)]:
        assert check_flaw(Check(*extent, writes, tests, keeps), location) is None


@pytest.mark.parametrize("dropped", [NULL, LOW, HIGH])
def test_the_proof_notices_a_missing_test(dropped):
    assert check_flaw(Check(0, 8, False, ALL & ~dropped), known_tests=0) is not None


def test_the_proof_notices_a_check_that_is_one_byte_short():
    lower = register(RDX)
    valid = is_valid(lower, register(RCX), 8, False)
    assert flaw(assemble(check(Check(0, 7, False))), lower, valid) is not None


def reusing(first, second, between=(), scratch=RAX):
    keeper = check(Check(*first, False, keeps_upper=True))
    user = Check(*second, False, LOW | HIGH, reuses_upper=True)
    return assemble(keeper, *between, check(user, address=R8, scratch=scratch))


def uppers_loaded(code):
    return max(len(path.loads) for path in paths(code))


@pytest.mark.parametrize("first", [(0, 1), (0, 16), (8, 12)])
@pytest.mark.parametrize("second", [(0, 1), (0, 16), (-4, 4)])
@pytest.mark.parametrize("scratch", [RAX, R9])
def test_an_upper_is_reused_by_adjusting_it(first, second, scratch):
    lower, code = register(RDX), reusing(first, second, scratch=scratch)
    valid = [
        is_valid(lower, register(address) + start, end - start, False)
        for address, (start, end) in ((RCX, first), (R8, second))
    ]
    assert uppers_loaded(code) == 1
    assert flaw(code, lower, z3.And(*valid)) is None


def test_an_upper_is_loaded_again_once_its_register_is_written():
    code = reusing((0, 8), (0, 4), [Instr(machine.COPY, [RAX], [R9], None, machine.INTEGER)])
    lower = register(RDX)
    valid = z3.And(
        is_valid(lower, register(RCX), 8, False), is_valid(lower, register(R8), 4, False)
    )
    assert uppers_loaded(code) == 2
    assert flaw(code, lower, valid) is None


@pytest.mark.parametrize(
    "form",
    [
        machine.CALL,
        machine.COLD_CALL,
        machine.POLL,
        machine.DIVIDE,
        real("MFENCE"),
        real("LOCK_XADD_RM64_R64", "mt"),
    ],
)
def test_what_calls_synchronises_or_is_not_audited_ends_the_reuse(form):
    assert not checks.keeps_upper(Instr(form, [], []), RAX)


@pytest.mark.parametrize("extent", EXTENTS)
def test_a_pointer_into_its_object_never_needs_the_second_look(extent):
    lower, address = register(RDX), register(RCX)
    valid = is_valid(lower, address + extent[0], extent[1] - extent[0], False)
    in_line = [path for path in paths(assemble(check(Check(*extent, False)))) if not path.stack]
    claim = z3.Or(*(path.taken for path in in_line))
    assert counterexample([is_capability(lower), valid, lower <= address], claim) is None


def test_a_merged_check_passes_when_all_its_parts_would():
    parts = (Part(8, 16, False, None), Part(-4, 0, False, None))
    lower = register(RDX)
    valid = z3.And(
        *(is_valid(lower, register(RCX) + p.start, p.end - p.start, False) for p in parts)
    )
    assert flaw(assemble(check(Check(-4, 16, False, parts=parts))), lower, valid) is None


@pytest.mark.parametrize("extent", [(0, 1), (0, 8), (4, 8), (-4, 0)])
@pytest.mark.parametrize("size", [8, 1000, 2**31 - 1])
def test_check_against_a_known_size(extent, size):
    start, end = extent
    place = Address(False, anchor=machine.LOCALS)
    code = assemble(Instr(machine.CHECK_OFFSET, [RAX], [RCX], place, (Check(*extent, True), size)))
    lower = register(RSP)
    known = [lower != 0, upper_of(lower, True) == lower + size]
    valid = is_valid(lower, lower + register(RCX) + start, end - start, True)
    assert flaw(code, lower, valid, known) is None


@pytest.mark.parametrize("writes", [False, True])
def test_check_of_a_size_known_at_run_time(writes):
    upper = abi.WRITE_UPPER if writes else abi.READ_UPPER
    code = assemble(Instr(machine.CHECK_RANGE, [RAX], [RDX, RCX, R8], None, upper))
    lower, size = register(RDX), register(R8)
    assert flaw(code, lower, z3.Or(size == 0, is_valid(lower, register(RCX), size, writes))) is None


def test_check_of_a_call():
    code = assemble(Instr(machine.CHECK_CALL, [R8], [RDX, RCX], None, "p:i"))
    lower = register(RDX)
    has_signature = upper_of(lower, True) == z3.BitVec("p:i", 64)
    direct = [path for path in paths(code) if path.end == "ret"]
    valid = z3.And(lower != 0, register(RCX) == lower, has_signature)
    assert counterexample([], z3.Or(*(path.taken for path in direct)) == valid) is None
    assert all(counterexample([p.taken], p.registers[R8] == lower) is None for p in direct)


@pytest.mark.parametrize("writes", [0, 1])
def test_the_second_look(writes):
    (code,) = (stub for stub in stubs.stubs() if stub.name == checks.RECHECK)
    packed, offset, address, lower = (stack_word(8 * n) for n in range(1, 5))
    size = z3.LShR(packed, 1)
    known = [packed & 1 == writes, z3.ULE(size, 2 * LARGEST_EXTENT)]
    assert flaw(code, lower, is_valid(lower, address + offset, size, writes), known) is None
    for path in paths(code):
        wanted = [register(number) for number in range(16)]
        if path.end != "ret":
            assert path.end == entries.FAULT_ACCESS.name
            wanted[RDI], wanted[RSI], wanted[RDX], wanted[RCX] = (
                lower,
                address + offset,
                size,
                writes,
            )
        same = (path.registers[number] == value for number, value in enumerate(wanted))
        assert counterexample(known, z3.And(*same)) is None


@pytest.mark.parametrize("extent", [(0, 1), (-4, 8)])
@pytest.mark.parametrize(
    "shift", [3, *(pytest.param(n, marks=pytest.mark.shared) for n in (None, 0))]
)
@pytest.mark.parametrize("forgotten", [False, pytest.param(True, marks=pytest.mark.shared)])
def test_check_measured_before_a_loop(extent, shift, forgotten):
    start, end = extent
    bias = 0 if shift is None else max(-(start >> shift), 0)
    room = Room(0, start, end, True, shift or 0, bias)
    fixed = [RSI] if shift is None else [RSI, RAX]
    aux = (room, Check(start, end, True), True)
    code = assemble(
        Instr(machine.MEASURE, [R8], list(fixed), None, room),
        *[Instr(machine.FORGET, [], [], None, (room,))] * forgotten,
        Instr(machine.CHECK_INDEX, [R8] if shift is None or bias else [], [RDI, *fixed], None, aux),
    )
    lower, index = register(RSI), register(RDI)
    address = index if shift is None else register(RAX) + (index << shift)
    valid = is_valid(lower, address + start, end - start, True)
    assert flaw(code, lower, valid) is None
    # An array's own elements, up to its last, never leave the straight path.
    in_line = [path.taken for path in paths(code) if -FRAME - 8 not in path.stack]
    usual = [is_capability(lower), register(RAX) == lower, z3.ULT(index, 1 << 47), valid]
    assert forgotten or counterexample(usual, z3.Or(*in_line)) is None
    for path in paths(code):
        if path.end == "ret":
            assert all(path.registers[number].eq(register(number)) for number in (RAX, RDI, RSI))
