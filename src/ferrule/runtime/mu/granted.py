"""Calls a native function that the client has granted. Nothing that it does is checked."""

from __future__ import annotations

from typing import Any, Final

from ferrule import abi
from ferrule.runtime.system import export, indirect
from ferrule.runtime.threads import begin_blocking, end_blocking

# With this many, Ferrule's convention is System V's.
_ARGUMENTS: Final = (int,) * 6 + (float,) * 8
_RESULTS: Final = (int, float)


@export(abi.RUNTIME_PREFIX + "call_granted", signature=((int, *_ARGUMENTS), _RESULTS))
def call_granted(code: int, *arguments: Any) -> Any:
    begin_blocking()
    results = indirect(_RESULTS, *_ARGUMENTS)(code, *arguments)
    end_blocking()
    return results
