"""A model of the commonest C library functions, so that the interpreter runs simple programs.

Each is written against the interpreter's memory, so a bad buffer faults as it does in the runtime.
"""

from __future__ import annotations

import re
import string
from collections.abc import Callable, Iterable, Iterator
from functools import cmp_to_key
from typing import TYPE_CHECKING, Any, BinaryIO, Final

from ferrule.errors import FerruleError, LinkError
from ferrule.formal import memory, numbers
from ferrule.formal.formatting import formatted, string_at
from ferrule.formal.state import NULL, Capability, Pointer, Stop
from ferrule.ir.module import Function
from ferrule.ir.types import I16, I32, I64, PTR, Signature, Type, is_pointer

if TYPE_CHECKING:
    from ferrule.formal.interpreter import Machine


class Exit(Exception):
    def __init__(self, status: int) -> None:
        super().__init__(status)
        self.status = status


class Aborted(FerruleError):
    """The program called abort, or an assertion failed."""


_JUMPED: Final = object()  # returned by a function that has moved the machine on itself
_MATHS: Final = re.compile(
    r"(sqrt|cbrt|a?(?:sin|cos|tan)h?|atan2|exp2?|log(?:2|10)?|pow|hypot|fmod|floor|ceil|round|trunc"
    r"|rint|fabs|fmin|fmax|copysign)[fl]?"
)
# Each function's model, and the letters of its parameters: `p` for a pointer, `n` for an integer.
_FUNCTIONS: Final[dict[str, tuple[str, Callable[..., Any]]]] = {}


def _model(params: str, *names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        _FUNCTIONS.update(dict.fromkeys(names or [function.__name__], (params, function)))
        return function

    return register


def _letter(type_: Type) -> str:
    return "p" if is_pointer(type_) else "n" if type_.kind == "int" else "?"


def _ordering(left: bytes, right: bytes) -> int:
    return (left > right) - (left < right)


class Library:
    def __init__(self, machine: Machine, stdout: BinaryIO, stderr: BinaryIO) -> None:
        self.machine = machine
        self.files = {"stdout": stdout, "stderr": stderr}
        self._streams: dict[Capability | None, BinaryIO] = {}
        self._statics: dict[str, Pointer] = {}
        self._at_exit: list[Function] = []

    def call(self, name: str, signature: Signature, arguments: list[Any]) -> list[Any] | None:
        """The results, or None if the function does not return here."""
        maths = _MATHS.fullmatch(name)
        if maths and len({*signature.members}) == 1 and _letter(signature.members[0]) == "?":
            return [numbers.libm(maths[1], signature.members[0])(*arguments)]
        if name not in _FUNCTIONS:
            raise LinkError(f"{self.machine.position()}: the interpreter has no model of {name}")
        params, function = _FUNCTIONS[name]
        mismatch = Stop("bad-call", f"{name} cannot be called as {signature}")
        if not "".join(map(_letter, signature.params)).startswith(params):
            raise mismatch
        result = function(self, *arguments[: len(params)])
        if result is _JUMPED:
            return None
        kind = "p" if isinstance(result, Pointer) else "n"
        if any(result is None or _letter(type_) != kind for type_ in signature.results):
            raise mismatch
        return [result if kind == "p" else numbers.wrapped(t, result) for t in signature.results]

    def variable(self, name: str) -> Pointer:
        if name not in self.files:
            raise LinkError(f"{self.machine.position()}: the interpreter has no model of {name}")
        handle = self._new(0, "global")
        self._streams[handle.capability] = self.files[name]
        return self._holding(handle)

    def new_strings(self, strings: Iterable[bytes]) -> Pointer:
        """An array of strings that ends in NULL, as `argv` is."""
        return self._holding(*(self._new_string(text, "global") for text in strings), NULL)

    def exit_functions(self) -> Iterator[Function]:
        while self._at_exit:
            yield self._at_exit.pop()
        by_priority = sorted(self.machine.module.destructors, key=lambda pair: pair[0])
        yield from (function for _, function in reversed(by_priority))

    def _new(self, size: int, origin: str) -> Pointer:
        return memory.start_of(self.machine.memory.new_native(size, origin))

    def _new_string(self, text: bytes, origin: str) -> Pointer:
        pointer = self._new(len(text) + 1, origin)
        memory.write_bytes(pointer, text)
        return pointer

    def _holding(self, *pointers: Pointer) -> Pointer:
        array = self._new(PTR.size * len(pointers), "global")
        for index, pointer in enumerate(pointers):
            memory.store(PTR, array.plus(PTR.size * index), pointer)
        return array

    def _callback(self, pointer: Pointer, params: str) -> Function:
        function = self.machine.callee_at(pointer).function
        assert function is not None
        if not function.blocks or "".join(map(_letter, function.signature.params)) != params:
            raise Stop("bad-call", f"{function} cannot be called back as {function.signature}")
        return function

    # The heap.

    @_model("n")
    def malloc(self, size: int) -> Pointer:
        return self._new(size, "heap") if size <= memory.LARGEST_OBJECT else NULL

    @_model("nn")
    def calloc(self, count: int, size: int) -> Any:
        return self.malloc(count * size)

    def _allocation(self, pointer: Pointer) -> Capability:
        address, capability = pointer
        if not capability or capability.origin != "heap" or capability.lower != address:
            raise Stop("invalid-free", "the pointer did not come from malloc")
        if capability.ended:
            raise Stop("invalid-free", "the object was freed already")
        return capability

    @_model("p")
    def free(self, pointer: Pointer) -> None:
        if pointer.address:
            capability = self._allocation(pointer)
            capability.ended = "use-after-free"
            capability.object.data.clear()
            capability.object.held.clear()

    @_model("pn")
    def realloc(self, pointer: Pointer, size: int) -> Any:
        old_size = len(self._allocation(pointer).object.data) if pointer.address else 0
        moved = self.malloc(size)
        if moved.address:
            memory.copy(moved, pointer, min(size, old_size))
            self.free(pointer)
        return moved

    # Bytes and strings.

    @_model("ppn", "memcpy", "memmove")
    def memmove(self, target: Pointer, source: Pointer, size: int) -> Pointer:
        memory.copy(target, source, size)
        return target

    @_model("pnn")
    def memset(self, target: Pointer, byte: int, size: int) -> Pointer:
        memory.fill(target, byte & 0xFF, size)
        return target

    @_model("ppn", "memcmp", "bcmp")
    def memcmp(self, left: Pointer, right: Pointer, size: int) -> int:
        return _ordering(memory.read_bytes(left, size), memory.read_bytes(right, size))

    @_model("pnn")
    def memchr(self, start: Pointer, byte: int, size: int) -> Pointer:
        length = len(string_at(start, size, byte & 0xFF))
        return start.plus(length) if length < size else NULL

    @_model("p")
    def strlen(self, text: Pointer) -> int:
        return len(string_at(text))

    @_model("pn")
    def strnlen(self, text: Pointer, limit: int) -> int:
        return len(string_at(text, limit))

    @_model("pp")
    def strcmp(self, left: Pointer, right: Pointer) -> int:
        return _ordering(string_at(left), string_at(right))

    @_model("ppn")
    def strncmp(self, left: Pointer, right: Pointer, limit: int) -> int:
        return _ordering(string_at(left, limit), string_at(right, limit))

    @_model("pp")
    def strcpy(self, target: Pointer, source: Pointer) -> Pointer:
        memory.write_bytes(target, string_at(source) + b"\0")
        return target

    @_model("ppn")
    def strncpy(self, target: Pointer, source: Pointer, size: int) -> Pointer:
        text = string_at(source, size)
        memory.fill(target, 0, size)
        memory.write_bytes(target, text)
        return target

    @_model("pp")
    def strcat(self, target: Pointer, source: Pointer) -> Any:
        return self.strncat(target, source, None)

    @_model("ppn")
    def strncat(self, target: Pointer, source: Pointer, limit: int | None) -> Pointer:
        memory.write_bytes(target.plus(self.strlen(target)), string_at(source, limit) + b"\0")
        return target

    @_model("p")
    def strdup(self, text: Pointer) -> Pointer:
        return self._new_string(string_at(text), "heap")

    @_model("pn")
    def strchr(self, text: Pointer, byte: int) -> Pointer:
        return _found(text, (string_at(text) + b"\0").find(byte & 0xFF))

    @_model("pn")
    def strrchr(self, text: Pointer, byte: int) -> Pointer:
        return _found(text, (string_at(text) + b"\0").rfind(byte & 0xFF))

    @_model("pp")
    def strstr(self, text: Pointer, part: Pointer) -> Pointer:
        return _found(text, string_at(text).find(string_at(part)))

    @_model("p", "atoi", "atol", "atoll")
    def atoi(self, text: Pointer) -> int:
        found = re.match(rb"\s*([+-]?\d{1,64})", string_at(text))
        return int(found[1]) if found else 0

    @_model("n")
    def abs(self, number: int) -> int:
        return abs(numbers.signed(I32, number))

    @_model("n", "labs", "llabs")
    def labs(self, number: int) -> int:
        return abs(numbers.signed(I64, number))

    @_model("n")
    def tolower(self, code: int) -> int:
        return bytes([code]).lower()[0] if code < 256 else code

    @_model("n")
    def toupper(self, code: int) -> int:
        return bytes([code]).upper()[0] if code < 256 else code

    @_model("", "__ctype_b_loc")
    def character_classes(self) -> Pointer:
        """glibc's table behind `isalpha` and the like, indexed from -128 to 255."""
        if "classes" not in self._statics:
            table = self._new(384 * I16.size, "global").plus(128 * I16.size)
            for code in range(128):
                mask = sum(1 << bit for bit, chars in enumerate(_CLASSES) if chr(code) in chars)
                memory.store(I16, table.plus(code * I16.size), mask)
            self._statics["classes"] = self._holding(table)
        return self._statics["classes"]

    @_model("", "__errno_location")
    def errno(self) -> Pointer:
        if "errno" not in self._statics:
            self._statics["errno"] = self._new(I32.size, "global")
        return self._statics["errno"]

    @_model("pnnp")
    def qsort(self, base: Pointer, count: int, size: int, compare: Pointer) -> None:
        function = self._callback(compare, "pp")

        def order(left: int, right: int) -> int:
            results = self.machine.run(function, [base.plus(left * size), base.plus(right * size)])
            return numbers.signed(I32, numbers.wrapped(I32, results[0]))

        if count * size:
            memory.reach(base, count * size, writes=True)
            spare = self._new(count * size, "heap")
            for place, index in enumerate(sorted(range(count), key=cmp_to_key(order))):
                memory.copy(spare.plus(place * size), base.plus(index * size), size)
            memory.copy(base, spare, count * size)

    # Output.

    def _stream(self, handle: Pointer) -> BinaryIO:
        if handle.capability not in self._streams:
            raise Stop("bad-argument" if handle.address else "null-pointer", "expected a stream")
        return self._streams[handle.capability]

    @_model("pp")
    def printf(self, template: Pointer, extra: Pointer) -> int:
        return self.files["stdout"].write(formatted(template, extra))

    @_model("ppp")
    def fprintf(self, stream: Pointer, template: Pointer, extra: Pointer) -> int:
        return self._stream(stream).write(formatted(template, extra))

    @_model("ppp")
    def sprintf(self, target: Pointer, template: Pointer, extra: Pointer) -> Any:
        return self.snprintf(target, 1 << 64, template, extra)

    @_model("pnpp")
    def snprintf(self, target: Pointer, size: int, template: Pointer, extra: Pointer) -> int:
        text = formatted(template, extra)
        memory.write_bytes(target, text[: size - 1] + b"\0" if size else b"")
        return len(text)

    @_model("p")
    def puts(self, text: Pointer) -> int:
        return self.files["stdout"].write(string_at(text) + b"\n")

    @_model("pp")
    def fputs(self, text: Pointer, stream: Pointer) -> int:
        return self._stream(stream).write(string_at(text))

    @_model("n")
    def putchar(self, byte: int) -> int:
        self.files["stdout"].write(bytes([byte & 0xFF]))
        return byte & 0xFF

    @_model("np", "fputc", "putc")
    def fputc(self, byte: int, stream: Pointer) -> int:
        self._stream(stream).write(bytes([byte & 0xFF]))
        return byte & 0xFF

    @_model("pnnp")
    def fwrite(self, data: Pointer, size: int, count: int, stream: Pointer) -> int:
        return count if self._stream(stream).write(memory.read_bytes(data, size * count)) else 0

    @_model("p")
    def fflush(self, stream: Pointer) -> int:
        for file in [self._stream(stream)] if stream.address else self.files.values():
            file.flush()
        return 0

    # Leaving.

    @_model("n")
    def exit(self, status: int) -> None:
        raise Exit(status)

    @_model("p")
    def atexit(self, function: Pointer) -> int:
        self._at_exit.append(self._callback(function, ""))
        return 0

    @_model("")
    def abort(self) -> None:
        raise Aborted(f"{self.machine.position()}: the program called abort")

    @_model("p", "__assert_fail")
    def fail_assertion(self, condition: Pointer) -> None:
        text = string_at(condition).decode(errors="replace")
        raise Aborted(f"{self.machine.position()}: assertion failed: {text}")

    @_model("pn", "longjmp", "_longjmp", "siglongjmp")
    def longjmp(self, buffer: Pointer, value: int) -> object:
        machine = self.machine
        memory.reach(buffer, 1, writes=False)
        if buffer.address not in machine.jumps:
            raise Stop("bad-argument", "the buffer was not filled by setjmp")
        frame, block, at, values = machine.jumps[buffer.address]
        if frame not in machine.thread.stack.frames:
            raise Stop("use-after-return", "the function that called setjmp has returned")
        while machine.frame is not frame:
            machine.pop_frame()
        frame.block, frame.at, frame.values = block, at, dict(values)
        machine.resume([value or 1])
        return _JUMPED


def _found(text: Pointer, index: int) -> Pointer:
    return text.plus(index) if index >= 0 else NULL


_ALPHANUMERIC = string.ascii_letters + string.digits
_GRAPHIC = _ALPHANUMERIC + string.punctuation
# The characters of each class, in the order of glibc's bits.
_CLASSES: Final = (
    *(" \t", "".join(map(chr, (*range(32), 127))), string.punctuation, _ALPHANUMERIC),
    *[""] * 4,
    *(string.ascii_uppercase, string.ascii_lowercase, string.ascii_letters, string.digits),
    *(string.hexdigits, string.whitespace, _GRAPHIC + " ", _GRAPHIC),
)
