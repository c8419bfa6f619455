"""Turns a call that did not return into an exception whose traceback goes on through its frames."""

from __future__ import annotations

import re
import sys
from types import TracebackType
from typing import Final

from ferrule import abi
from ferrule.errors import Fault
from ferrule.runtime.host import protocol

_FRAME: Final = r"^    at (\S+) \((.+?):(\d+)(?::\d+)?\)$"
_CODE: Final = compile("frame()", "", "eval")
# Every instruction is on the first line and has no columns, so Python underlines nothing.
_CAPTURE: Final = _CODE.replace(co_linetable=b"\xe8\0" * (len(_CODE.co_code) // 2))


class Exit(Fault):
    """The code called `exit` with `status`. Only its call ends, not the process."""

    def __init__(self, status: int, report: str = "") -> None:
        super().__init__("exit", report)
        self.args = (status, report)
        self.status = status


def failure(outcome: int, status: int, report: str, raised: BaseException | None) -> BaseException:
    report = report.rstrip()
    if raised is not None:
        error = raised
    elif outcome == protocol.EXITED:
        error = Exit(status, report)
    else:
        error = Fault("abort" if outcome == protocol.ABORTED else abi.FAULT_KINDS[status], report)
    traceback = error.__traceback__
    # The object's history follows the frames, indented by two.
    for function, file, line in re.findall(_FRAME, re.split(r"\n  \w", report)[0], re.MULTILINE):
        code = _CAPTURE.replace(co_filename=file, co_name=function, co_firstlineno=int(line))
        frame = eval(code, {"frame": sys._getframe})
        traceback = TracebackType(traceback, frame, 0, int(line))
    return error.with_traceback(traceback)
