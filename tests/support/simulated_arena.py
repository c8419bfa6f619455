"""A machine for the collector to run on under CPython, which raises on any stray access."""

import mmap
from bisect import bisect_right, insort
from collections import Counter

from ferrule import abi
from ferrule.frontends.system.dialect.marks import static_at
from ferrule.frontends.system.dialect.simulation import load_bits, store_bits
from ferrule.ir.module import Module
from ferrule.lower import descriptors, layout
from ferrule.runtime import system, threads
from ferrule.runtime.gc import arena, heap, pages, space
from ferrule.runtime.gc.pages import PAGE

STACK_WORDS = 8


class StrayAccess(AssertionError):
    pass


class Aborted(AssertionError):
    pass


class Machine:
    """Mapped memory, as much of glibc as the collector calls, and one thread with a tiny stack.

    A page is resident once it has been written. Memory of the arena may be touched only while it
    is lent, so the use of a reclaimed segment is a stray access too.
    """

    def __init__(self, environment=None, address_space=1 << 40):
        self.environment = environment or {}
        self.address_space = address_space
        self.ranges = []
        self.pages = {}
        self.blocks = {}  # from malloc
        self.malloc_fails = False
        self.printed = []
        self.calls = Counter()
        self._next_foreign = 0x5555_0000_0000
        self._descriptors = {}
        self._lent = set()  # grains seen to be lent since a descriptor's kind last changed
        system.simulate(self)
        self.thread = self.foreign_memory(abi.THREAD_SIZE)
        self.started = heap.start()
        if self.started:
            self.stack = heap.allocate_stack(PAGE + abi.THREAD_SIZE)
            self.thread = record = threads.Thread(self.stack + 8 * STACK_WORDS)
            record.context[threads.CONTEXT_RSP] = self.stack
            record.stack_top = record
            threads.process.threads = record

    # Memory.

    def is_mapped(self, start, end):
        index = bisect_right(self.ranges, (start, 1 << 64)) - 1
        while 0 <= index < len(self.ranges) and self.ranges[index][0] <= start:
            start = max(start, self.ranges[index][1])
            index += 1
        return start >= end

    def _check(self, address):
        grain = address >> space.GRAIN_SHIFT
        if space.LOWEST <= address < space.HIGHEST:
            if grain not in self._lent:
                if self.load(arena.descriptor_at(address), 1) < arena.TAIL:
                    raise StrayAccess(f"{address:#x} is in a hole")
                self._lent.add(grain)
        elif address // PAGE not in self.pages and not self.is_mapped(address, address + 1):
            raise StrayAccess(f"{address:#x} is not mapped")

    def _pieces(self, address, size):
        assert size >= 0
        while size:
            self._check(address)
            page, offset = divmod(address, PAGE)
            length = min(size, PAGE - offset)
            yield page, offset, length
            address, size = address + length, size - length

    def read(self, address, size):
        if static_at(address):
            return bytes(load_bits(address + index, 1) for index in range(size))
        return b"".join(
            self.pages[page][offset : offset + length] if page in self.pages else bytes(length)
            for page, offset, length in self._pieces(address, size)
        )

    def write(self, address, data):
        if static_at(address):
            for index, byte in enumerate(data):
                store_bits(address + index, 1, byte)
            return
        if address < space.HIGHEST >> space.DESCRIPTOR_SHIFT:
            self._lent.clear()
        done = 0
        for page, offset, length in self._pieces(address, len(data)):
            if page not in self.pages:
                self.pages[page] = bytearray(PAGE)
            self.pages[page][offset : offset + length] = data[done : done + length]
            done += length

    def load(self, address, size):
        offset = address % PAGE
        if offset + size > PAGE:
            return int.from_bytes(self.read(address, size), "little")
        self._check(address)
        page = self.pages.get(address // PAGE)
        return int.from_bytes(page[offset : offset + size], "little") if page else 0

    def store(self, address, size, bits):
        self.write(address, bits.to_bytes(size, "little"))

    def resident(self, start=space.LOWEST, end=space.HIGHEST):
        """Bytes of written pages that overlap a range."""
        return PAGE * sum(start // PAGE <= page < -(-end // PAGE) for page in self.pages)

    def resident_shadow(self, start=space.LOWEST, end=space.HIGHEST):
        return self.resident(start + abi.SHADOW_OFFSET, end + abi.SHADOW_OFFSET)

    def foreign_memory(self, size, data=b""):
        """Memory outside the arena that ends at an unmapped page."""
        length = pages.round_up(size, PAGE)
        start = self._next_foreign
        self._next_foreign += length + PAGE
        insort(self.ranges, (start, start + length))
        address = start + length - pages.round_up(size, 16)
        self.write(address, data)
        return address

    def string(self, address):
        text = b""
        while byte := load_bits(address + len(text), 1):
            text += bytes([byte])
        return text.decode()

    # What a linked program would hold.

    def descriptor(self, type_):
        """The address of the descriptor that the compiler makes for a type."""
        if type_ not in self._descriptors:
            table = descriptors.descriptor(Module(), type_)
            address = self._descriptors[type_] = self.foreign_memory(table.size, table.data)
            for offset, target, addend in table.pointers:
                if target is table:
                    self.store(address + offset, 8, address + addend)
        return self._descriptors[type_]

    def cell(self, type_):
        """A registered global cell."""
        header = self.descriptor(type_).to_bytes(8, "little")
        cell = self.foreign_memory(8 + descriptors.payload_size(type_), header) - layout.HEADER
        heap.add_root(cell)
        return cell

    # glibc.

    def call(self, name, *args):
        if name == "thread":
            return self.thread
        self.calls[name] += 1
        return getattr(self, "_" + name.removeprefix(abi.RUNTIME_PREFIX))(*args)

    def _mmap(self, start, size, protection, flags, file, offset):
        assert start % PAGE == size % PAGE == 0 and flags & mmap.MAP_ANONYMOUS
        if flags & pages.REPLACE:
            assert self.is_mapped(start, start + size)
            self._drop(start, size)
            return start
        overlaps = any(low < start + size and start < high for low, high in self.ranges)
        if overlaps or size + sum(high - low for low, high in self.ranges) > self.address_space:
            return -1
        insort(self.ranges, (start, start + size))
        return start

    def _drop(self, start, size):
        for page in [page for page in self.pages if start <= page * PAGE < start + size]:
            del self.pages[page]

    def _munmap(self, start, size):
        assert start % PAGE == 0 and self.is_mapped(start, start + size)
        self._drop(start, size)
        parts = [
            part
            for low, high in self.ranges
            for part in ((low, min(high, start)), (max(low, start + size), high))
        ]
        self.ranges = [(low, high) for low, high in parts if low < high]
        return 0

    def _madvise(self, start, size, advice):
        assert start % PAGE == size % PAGE == 0 and self.is_mapped(start, start + size)
        if advice == pages.DISCARD:
            self._drop(start, size)
        return 0

    def _mincore(self, start, size, vector):
        if not self.is_mapped(start, start + size):
            return -1
        self.write(vector, bytes(start // PAGE + n in self.pages for n in range(size // PAGE)))
        return 0

    def _memset(self, address, byte, size):
        self.write(address, bytes([byte]) * size)

    def _memmove(self, destination, source, size):
        self.write(destination, self.read(source, size))

    def _memcmp(self, left, right, size):
        return self.read(left, size) != self.read(right, size)

    def _realloc(self, block, size):
        if self.malloc_fails:
            return 0
        made = self.foreign_memory(size, self.read(block, self.blocks[block]) if block else b"")
        self.blocks[made] = size
        self._free(block)
        return made

    def _free(self, block):
        if block:
            self._munmap(block & -PAGE, pages.round_up(self.blocks.pop(block), PAGE))

    def _secure_getenv(self, name):
        value = self.environment.get(self.string(name))
        return 0 if value is None else self.foreign_memory(len(value) + 1, value.encode())

    def _strtol(self, digits, end, base):
        text = self.string(digits)
        length = len(text) - len(text.lstrip("-0123456789"))
        system.store_word(end, digits + length)
        return int(text[:length] or 0)

    def _open(self, path, flags):
        return -1

    def _clock_gettime(self, clock, time):
        return 0

    def _dprintf(self, file, template, *args):
        fields = self.string(template).split("%")[1:]
        values = [self.string(a) if f[0] == "s" else a for f, a in zip(fields, args, strict=True)]
        self.printed.append(self.string(template) % tuple(values))

    def _abort(self):
        raise Aborted(self.printed[-1])

    def _save_context(self, context):
        return 0
