"""The products and quotients of complex numbers that clang leaves to a library.

They follow Annex G of the C standard: where the plain formula gives two NaNs, an infinite operand
still gives an infinite or zero result. Each is worked in long double, whose range is such that the
formula cannot overflow for floats and doubles.
"""

import math
from typing import Any, Final

from ferrule.runtime.libc.wrappers import by_hand
from ferrule.runtime.system import Int32, LongDouble, foreign, inline, native

Pair = tuple[LongDouble, LongDouble]

_PRECISIONS: Final = {"s": ("float", float), "d": ("double", float), "x": ("ldouble", LongDouble)}

_copy_sign = foreign("copysignl", LongDouble, LongDouble, LongDouble)
_exponent = foreign("ilogbl", Int32, LongDouble)
_scale = foreign("scalbnl", LongDouble, LongDouble, Int32)


@inline
def _is_nan(number: LongDouble) -> bool:
    return number != number


@inline
def _is_finite(number: LongDouble) -> bool:
    return not _is_nan(number - number)


@inline
def _is_infinite(number: LongDouble) -> bool:
    return not _is_finite(number) and not _is_nan(number)


@native
def _direction(part: LongDouble) -> LongDouble:
    """Of an infinite number: 1 for an infinite part, and else 0, with the part's sign."""
    return _copy_sign(LongDouble(1.0 if _is_infinite(part) else 0.0), part)


@native
def _without_nan(part: LongDouble) -> LongDouble:
    return _copy_sign(LongDouble(0.0), part) if _is_nan(part) else part


@native
def _multiply(a: LongDouble, b: LongDouble, c: LongDouble, d: LongDouble) -> Pair:
    real, imaginary = a * c - b * d, a * d + b * c
    if not (_is_nan(real) and _is_nan(imaginary)):
        return real, imaginary
    is_left_infinite = _is_infinite(a) or _is_infinite(b)
    is_right_infinite = _is_infinite(c) or _is_infinite(d)
    if not (is_left_infinite or is_right_infinite):
        return real, imaginary
    a, b = (_direction(part) if is_left_infinite else _without_nan(part) for part in (a, b))
    c, d = (_direction(part) if is_right_infinite else _without_nan(part) for part in (c, d))
    return (a * c - b * d) * math.inf, (a * d + b * c) * math.inf


@native
def _divide(a: LongDouble, b: LongDouble, c: LongDouble, d: LongDouble) -> Pair:
    is_zero = c == 0.0 and d == 0.0
    if is_zero and not (_is_nan(a) and _is_nan(b)):
        infinity = _copy_sign(LongDouble(math.inf), c)
        return infinity * a, infinity * b
    if (_is_infinite(c) or _is_infinite(d)) and _is_finite(a) and _is_finite(b):
        c, d = _direction(c), _direction(d)
        return (a * c + b * d) * 0.0, (b * c - a * d) * 0.0
    shift = 0
    if _is_finite(c) and _is_finite(d) and not is_zero:
        shift = -_exponent(c if c * c > d * d or d == 0.0 else d)
        c, d = _scale(c, shift), _scale(d, shift)
    size = c * c + d * d
    real, imaginary = (a * c + b * d) / size, (b * c - a * d) / size
    is_lost = _is_nan(real) and _is_nan(imaginary)
    if is_lost and (_is_infinite(a) or _is_infinite(b)) and _is_finite(size):
        a, b = _direction(a), _direction(b)
        return (a * c + b * d) * math.inf, (b * c - a * d) * math.inf
    return _scale(real, shift), _scale(imaginary, shift)


def _define(name: str, operate: Any, real: str, kind: Any) -> None:
    @by_hand(f"complex_{real} {name}({real}, {real}, {real}, {real}) pure")
    def operation(*parts: Any) -> Any:
        return tuple(kind(part) for part in operate(*(LongDouble(part) for part in parts)))


for _letter, _precision in _PRECISIONS.items():
    _define(f"__mul{_letter}c3", _multiply, *_precision)
    _define(f"__div{_letter}c3", _divide, *_precision)
