"""Where C's locals live.

One that cannot escape is part of the frame. Any other is on the heap, on the thread's list of
locals; returning ends those that the function added, so a pointer that outlives them faults.
"""

from __future__ import annotations

from typing import Final

from ferrule import abi
from ferrule.ir import entries, ops, raw
from ferrule.ir.builder import Builder
from ferrule.ir.types import CAP, I64
from ferrule.ir.values import Local, Value, const

LARGEST_ON_STACK: Final = 1 << 20


class Locals:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.uses_heap = False
        self._token: Value | None = None

    def make(self, local: Local, size: Value | None = None) -> Value:
        """The lower of a new local."""
        b = self.builder
        fits = local.size <= LARGEST_ON_STACK and local.align <= abi.HEADER_SIZE
        if size is None and fits and not local.escapes:
            frame = b.emit(raw.FRAME, CAP, [], local)
            b.apply(raw.OPEN, frame)
            return frame
        self.uses_heap = True
        size = size or const(I64, local.size)
        return b.enter(entries.NEW_LOCAL, size, const(I64, local.align))[0]

    def mark(self) -> Value:
        return self.builder.read(I64, self.builder.apply(raw.THREAD), abi.THREAD_LOCALS)

    def frame_token(self) -> Value:
        """A local that tells longjmp whether this frame is still there. `finish` makes it."""
        self.uses_heap = True
        self._token = self._token or Value(ops.RESULT, CAP, [])
        return self._token

    def finish(self) -> None:
        if not self.uses_heap:
            return
        b = self.builder
        b.loc = b.function.loc
        body = b.restart(b.function.blocks[0])
        mark = self.mark()
        if self._token is not None:
            self.make(Local(1, 1))
            b.block.insts[-1].results = [self._token]
        b.block.insts += body
        for block in b.function.blocks:
            if block.insts[-1].op in (ops.RET, raw.TAIL_ENTER):
                leave = block.insts.pop()
                b.block, b.loc = block, leave.loc
                b.enter(entries.END_LOCALS, mark)
                b.block.insts.append(leave)
