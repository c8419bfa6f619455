"""Where C's locals live.

One that cannot escape is part of the frame. Any other is on the heap, on the thread's list of
locals; returning ends those that the function added, so a pointer that outlives them faults.
"""

from __future__ import annotations

from contextlib import nullcontext

from ferrule import abi
from ferrule.ir import entries, ops, raw
from ferrule.ir.builder import Builder
from ferrule.ir.types import CAP, I64
from ferrule.ir.values import Block, Local, Value, const


class Locals:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self._allocating: set[Block] = set()  # blocks that put a local on the heap
        self._token: Value | None = None

    def make(self, local: Local, size: Value | None = None) -> Value:
        """The lower of a new local."""
        b = self.builder
        if size is None and local.fits_frame and not local.escapes:
            frame = b.emit(raw.FRAME, CAP, [], local)
            b.apply(raw.OPEN, frame)
            return frame
        self._allocating.add(b.block)
        size = size or const(I64, local.size)
        return b.enter(entries.NEW_LOCAL, size, const(I64, local.align))[0]

    def mark(self) -> Value:
        return self.builder.read(I64, self.builder.apply(raw.THREAD), abi.THREAD_LOCALS)

    def frame_token(self) -> Value:
        """A local that tells longjmp whether this frame is still there. `finish` makes it."""
        self._token = self._token or Value(ops.RESULT, CAP, [])
        return self._token

    def finish(self) -> None:
        if not self._allocating and self._token is None:
            return
        b, entry = self.builder, self.builder.function.blocks[0]
        b.loc = b.function.loc
        body = b.restart(entry)
        mark = self.mark()
        if self._token is not None:
            self.make(Local(1, 1))
            entry.insts[-1].results = [self._token]
        entry.insts += body
        for block in self._leaving_with_locals():
            leave = block.insts.pop()
            b.block, b.loc = block, leave.loc
            is_certain = entry in self._allocating or block in self._allocating
            with nullcontext() if is_certain else b.when(b.apply(ops.NE, self.mark(), mark)):
                b.enter(entries.END_LOCALS, mark)
            b.block.insts.append(leave)

    def _leaving_with_locals(self) -> list[Block]:
        reached, pending = set(self._allocating), list(self._allocating)
        while pending:
            for edge in pending.pop().insts[-1].exits:
                if edge.target not in reached:
                    reached.add(edge.target)
                    pending.append(edge.target)
        leaving = (block for block in self.builder.function.blocks if block in reached)
        return [block for block in leaving if block.insts[-1].op in (ops.RET, raw.TAIL_ENTER)]
