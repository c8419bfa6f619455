"""Makes a native function callable, as a builtin function that enters the gateway."""

from __future__ import annotations

import ctypes
import operator
import os
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Final, NamedTuple

from ferrule.errors import FerruleError
from ferrule.link.loader import view
from ferrule.runtime.host import protocol
from ferrule.runtime.host.protocol import Header, Value

if TYPE_CHECKING:
    from ferrule.vm.instance import Instance

Function = Callable[..., Any]

KEY: Final = struct.Struct("<4Q")  # a protocol.Key
_METH_FASTCALL: Final = 0x80
_METHOD_DEFINITION: Final = struct.Struct("<4Q")  # name, code, flags, documentation
_EVERY_REASON: Final = -1
_LARGEST: Final = 2**63 - 1

_address_of_bytes = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object)(
    ("PyBytes_AsString", ctypes.pythonapi)
)
_new_builtin = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_size_t, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


class Conversion(NamedTuple):
    """A `protocol.Value` with no homes yet, the objects it names, and how errors describe it."""

    value: Value
    expected: str
    named: tuple[object, ...] = ()
    in_float_register: bool = False
    # Given an object and the problem with it: another to pass instead, or NotImplemented.
    substitute: Callable[[Any, int], object] | None = None


def integer(bits: int, low: int, high: int, kind: int, name: str = "") -> Conversion:
    """Takes `low` to `high`, and gives what `kind` says."""
    flags = protocol.FULL_RANGE if high > _LARGEST else 0
    value = Value(kind, flags=flags, low=low, high=min(high, _LARGEST), spare_bits=64 - bits)
    expected = f"an integer from {low} to {high}" + (f" ({name})" if name else "")
    return Conversion(value, expected, substitute=_as_int)


def _as_int(given: Any, problem: int) -> object:
    return operator.index(given) if hasattr(given, "__index__") else NotImplemented


def floating(bits: int) -> Conversion:
    kind = protocol.FLOAT if bits == 32 else protocol.DOUBLE
    return Conversion(Value(kind), "a number", in_float_register=True)


def handle(
    kind: int,
    handle_class: type,
    identity: object,
    maker: Callable[[int, int], object],
    expected: str,
) -> Conversion:
    """A pointer or a reference. An `identity` of None takes any."""
    number = 0 if identity is None else id(identity)
    value = Value(kind, handle=id(handle_class), identity=number, maker=id(maker))
    return Conversion(value, expected, (handle_class, identity, maker))


WORD: Final = integer(64, -(2**63), 2**64 - 1, protocol.SIGNED)
BITS: Final = integer(64, 0, 2**64 - 1, protocol.UNSIGNED)


def _homed(conversions: Sequence[Conversion], integer_registers: int) -> Iterator[Value]:
    """Each with its words of the frame, as the calling convention assigns them."""
    registers = {
        False: iter(range(integer_registers)),
        True: iter(range(protocol.FIRST_FLOAT, protocol.FIRST_OVERFLOW)),
    }
    overflow = iter(range(protocol.FIRST_OVERFLOW, _LARGEST))

    def next_home(is_float: bool) -> int:
        home = next(registers[is_float], None)
        return next(overflow) if home is None else home

    for conversion in conversions:
        value = conversion.value._replace(home=next_home(conversion.in_float_register))
        yield value._replace(lower_home=next_home(False) if value.kind == protocol.POINTER else 0)


class Entry(bytes):
    """A signature as the gateway reads it. The methods are the gateway's slow paths."""

    instance: Instance
    name: str
    header: Header
    address: int
    conversions: list[Conversion]
    labels: Sequence[str]  # what errors call each parameter
    root: bytes | None  # the key that keeps its code, if that can be freed

    @staticmethod
    def make(
        instance: Instance,
        name: str,
        code: int,
        parameters: Sequence[Conversion],
        results: Sequence[Conversion],
        *,
        is_service: bool = False,
        shape: str = "",
        documentation: str = "",
    ) -> Entry:
        """A service is brief and runs none of the program, so it keeps the GIL and has no limit."""
        values = [
            *_homed(parameters, protocol.ARGUMENT_REGISTERS),
            *_homed(results, protocol.RESULT_REGISTERS),
        ]
        homes = (max(value.home, value.lower_home) + 1 for value in values)
        rows = struct.pack(f"<{len(values) * len(Value._fields)}q", *(n for v in values for n in v))
        texts = [os.fsencode(text) + b"\0" for text in (name, shape, documentation)]
        definition_at = 8 * len(Header._fields) + len(rows)
        name_at = definition_at + _METHOD_DEFINITION.size
        entry = Entry(bytes(name_at) + b"".join(texts))

        # The bytes hold their own addresses, so they are finished in place.
        entry.address = address = _address_of_bytes(entry)
        entry.header = Header(
            code=code,
            parameter_count=len(parameters),
            result_count=len(results),
            word_count=max([protocol.FIRST_OVERFLOW, *homes]),
            buffer_count=sum(bool(parameter.value.formats) for parameter in parameters),
            heeds=0xFF << 8 * protocol.TORN if is_service else _EVERY_REASON,
            keeps_gil=is_service,
            shape=address + name_at + len(texts[0]),
        )
        view(address, name_at)[:] = (
            struct.pack(f"<{len(Header._fields)}q", *entry.header)
            + rows
            + _METHOD_DEFINITION.pack(
                address + name_at,
                instance.symbols["ferrule:host_call"],
                _METH_FASTCALL,
                entry.header.shape + len(texts[1]),
            )
        )
        entry.instance, entry.name, entry.labels = instance, name, ()
        entry.conversions = [*parameters, *results]
        return entry

    def function(self) -> Function:
        at = 8 * (len(Header._fields) + len(Value._fields) * len(self.conversions))
        made: Function = _new_builtin(self.address + at, self, None)
        return made

    def __repr__(self) -> str:
        return f"<entry of {self.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A builtin function pickles as an attribute of its `self`: here, of its library."""
        if self.instance.recipe is None:
            raise TypeError(f"cannot pickle {self.name}, a function of a VM")
        return self.instance.recipe

    def miscount(self, given: int) -> None:
        raise miscounted(self.name, self.header.parameter_count, given)

    def refuse_greenlet(self) -> None:
        raise FerruleError(
            f"cannot call {self.name}() while another greenlet is in a callback of the same "
            "library or VM; guard the calls with a lock, or give each greenlet its own"
        )

    def convert(self, index: int, given: object, problem: int, is_last: int) -> object:
        conversion = self.conversions[index]
        if index >= self.header.parameter_count:
            label = "result"
        else:
            label = self.labels[index] if self.labels else f"argument {index + 1}"
        subject = f"{self.name}() {label}"
        if conversion.substitute and not is_last:
            try:
                substitute = conversion.substitute(given, problem)
            except (TypeError, OverflowError) as error:
                raise type(error)(f"{subject}: {error}") from None
            if substitute is not NotImplemented:
                return substitute
        if problem == protocol.OUT_OF_RANGE:
            raise OverflowError(f"{subject} must be {conversion.expected}")
        raise TypeError(f"{subject} must be {conversion.expected}, not {described(given)}")

    def before(self) -> Function | None:
        return self.instance.before(self)

    def after(self) -> None:
        for loan in list(self.instance.loans.values()):
            loan.copy_out()

    def resume(self) -> None:
        for loan in list(self.instance.loans.values()):
            loan.copy_in()

    def poll(self) -> None:
        """Running any Python lets it raise KeyboardInterrupt."""
        if self.instance.on_poll:
            self.instance.on_poll()
        self.instance.watch.check_time()

    def failure(self, outcome: int, status: int, report: bytes, raised: Any) -> BaseException:
        from ferrule.vm.failures import failure

        return failure(outcome, status, os.fsdecode(report), raised)


def miscounted(name: str, wanted: int, given: int, at_least: bool = False) -> TypeError:
    count = f"{'at least ' * at_least}{wanted} argument{'s' * (wanted != 1)}"
    return TypeError(f"{name}() takes {count} ({given} given)")


def described(given: object) -> str:
    """A handle with its type, and anything else by its class."""
    describe = getattr(type(given), "_describe", None)
    return str(describe(given)) if describe else type(given).__name__
