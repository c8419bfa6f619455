"""fenv.h. Exceptions always stay masked: unmasked, one would be a signal and not a fault."""

from collections.abc import Callable
from typing import Any, Final

from ferrule.runtime.libc import settings
from ferrule.runtime.libc.wrappers import by_hand, checked, wrap
from ferrule.runtime.system import Pointer, UInt16, UInt32, local

wrap("""
int feclearexcept(int)
int feraiseexcept(int)
int fetestexcept(int)
int fegetexceptflag(out[fexcept_t], int)
int fesetexceptflag(in[fexcept_t], int)
int fegetround()
int fegetenv(out[fenv_t])
int feholdexcept(out[fenv_t])
int fegetexcept()
""")

_DEFAULT: Final = -1
_SIZE: Final = 32
_X87_MASKS: Final = 0x3F
_MXCSR, _MXCSR_BITS, _MXCSR_MASKS = 28, 0xFFFF, 0x1F80

_set_rounding = checked("int fesetround(int)")


@by_hand("int fesetround(int)")
def fesetround(mode: int) -> int:
    settings.before_change()
    return int(_set_rounding(mode))


def _define_setter(name: str) -> None:
    install: Callable[..., Any] = checked(f"int {name}(long)")

    @by_hand(f"int {name}(in[fenv_t])")
    def setter(environment: Pointer) -> int:
        settings.before_change()
        if environment.address == _DEFAULT:
            return int(install(_DEFAULT))
        copy = local(_SIZE)
        copy.copy_from(environment, _SIZE)
        copy.store(UInt16, copy.load(UInt16) | _X87_MASKS)
        copy.store(UInt32, copy.load(UInt32, _MXCSR) & _MXCSR_BITS | _MXCSR_MASKS, _MXCSR)
        return int(install(copy.address))


_define_setter("fesetenv")
_define_setter("feupdateenv")
