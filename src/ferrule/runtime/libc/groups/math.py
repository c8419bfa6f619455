"""math.h, for double."""

from typing import Any

from ferrule.runtime.libc.wrappers import by_hand, checked, wrap
from ferrule.runtime.system import static_object

_UNARY = """
acos asin atan cos sin tan acosh asinh atanh cosh sinh tanh exp exp2 exp10 expm1 log log10 log1p
log2 logb cbrt sqrt erf erfc tgamma j0 j1 y0 y1 significand nextup nextdown
"""
_EXACT = "ceil floor trunc round roundeven rint nearbyint fabs"
_BINARY = "atan2 pow hypot fmod remainder drem fdim nextafter scalb"

_OTHERS = """
{real} copysign{suffix}({real}, {real}) pure
{real} fmax{suffix}({real}, {real}) pure
{real} fmin{suffix}({real}, {real}) pure
{real} fma{suffix}({real}, {real}, {real})
{real} frexp{suffix}({real}, out[int])
{real} ldexp{suffix}({real}, int)
{real} scalbn{suffix}({real}, int)
{real} scalbln{suffix}({real}, long)
{real} modf{suffix}({real}, out[{size}])
{real} remquo{suffix}({real}, {real}, out[int])
{real} nexttoward{suffix}({real}, ldouble)
{real} nan{suffix}(str)
{real} jn{suffix}(int, {real})
{real} yn{suffix}(int, {real})
{real} lgamma{suffix}_r({real}, out[int])
void   sincos{suffix}({real}, out[{size}], out[{size}])
int    ilogb{suffix}({real})
long   lrint{suffix}|llrint{suffix}({real})
long   lround{suffix}|llround{suffix}({real})
int    __fpclassify{suffix}({real}) pure
int    __signbit{suffix}({real}) pure
int    __isnan{suffix}|isnan{suffix}({real}) pure
int    __isinf{suffix}|isinf{suffix}({real}) pure
int    __finite{suffix}|finite{suffix}({real}) pure
int    __issignaling{suffix}({real}) pure
"""

signgam = static_object(4, name="signgam")


def wrap_precision(real: str, suffix: str, size: int) -> None:
    wrap("\n".join(f"{real} {name}{suffix}({real})" for name in _UNARY.split()))
    wrap("\n".join(f"{real} {name}{suffix}({real}) pure" for name in _EXACT.split()))
    wrap("\n".join(f"{real} {name}{suffix}({real}, {real})" for name in _BINARY.split()))
    wrap(_OTHERS.format(real=real, suffix=suffix, size=size))

    with_sign = checked(f"{real} lgamma{suffix}_r({real}, out[int])")

    @by_hand(f"{real} lgamma{suffix}|gamma{suffix}({real})")
    def lgamma(number: Any) -> Any:
        return with_sign(number, signgam)


wrap_precision("double", "", 8)
