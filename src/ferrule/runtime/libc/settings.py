"""The rounding mode and the locale of a thread, which a library must not impose on its host.

Once C changes either, it and the host each have their own, and trade places at every crossing.
"""

from typing import Final

from ferrule.runtime.libc import host
from ferrule.runtime.libc.errors import FENV_WORDS, ThreadState, thread_state
from ferrule.runtime.system import Int32, cold, foreign, inline, scratch, unlikely
from ferrule.runtime.threads import LIBC_AREA

_FENV_SIZE: Final = 8 * FENV_WORDS

_get_environment = foreign("fegetenv", Int32, int)
_set_environment = foreign("fesetenv", Int32, int)
_use_locale = foreign("uselocale", int, int)


@inline
def before_change() -> None:
    state = thread_state()
    if not state.other_locale:
        _get_environment(state.other_environment)
        state.other_locale = _use_locale(0)


@inline
def trade(thread: int) -> None:
    """Call on each crossing between the host and C's `thread`, in either direction."""
    state = ThreadState(thread + LIBC_AREA)
    if unlikely(state.other_locale != 0):
        _trade(state)


@cold
def _trade(state: ThreadState) -> None:
    current = scratch(_FENV_SIZE)
    _get_environment(current)
    _set_environment(state.other_environment)
    host.memmove(state.other_environment, current, _FENV_SIZE)
    state.other_locale = _use_locale(state.other_locale)
