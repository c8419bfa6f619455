"""stdlib.h and inttypes.h: numbers from text, and integer arithmetic."""

from ferrule.runtime.libc.text import NARROW
from ferrule.runtime.libc.wrappers import by_hand, checked, wrap
from ferrule.runtime.system import Pointer, inline, literal, local, unsigned_divide

wrap("""
long    strtol|strtoll|strtoq|strtoimax(numeral[base] text, end[text]?, int base)
size    strtoul|strtoull|strtouq|strtoumax(numeral[base] text, end[text]?, int base)
float   strtof(numeral text, end[text]?)
double  strtod(numeral text, end[text]?)
ldouble strtold(numeral text, end[text]?)
int     atoi(numeral[10])
long    atol|atoll(numeral[10])
double  atof(numeral)
long    a64l(str[6])
text    l64a(long) locked
int     rpmatch(str) locked
text    ecvt(double, int, out[int], out[int]) locked
text    fcvt(double, int, out[int], out[int]) locked
""")


_show_double = checked("int snprintf_one(out[size], size size, printf, ...) via=vsnprintf")


@by_hand("within[text] gcvt(double, int, into text)")
def gcvt(number: float, digits: int, text: Pointer) -> Pointer:
    extra, shown = local(16), local(32)
    extra.store(int, min(digits, 17))
    extra.store(float, number, 8)
    NARROW.place(text, shown.address, _show_double(shown, 32, literal("%.*g"), extra))
    return text


@by_hand("int abs(int) pure")
def abs_of_int(number: int) -> int:
    return abs(number)


@by_hand("long labs|llabs|imaxabs(long) pure")
def abs_of_long(number: int) -> int:
    return abs(number)


@inline
def _divide(dividend: int, divisor: int) -> tuple[int, int]:
    """Towards zero, as C does."""
    quotient = unsigned_divide(abs(dividend), abs(divisor))
    if (dividend < 0) != (divisor < 0):
        quotient = -quotient
    return quotient, dividend - quotient * divisor


@by_hand("long div(int, int) pure")
def div(dividend: int, divisor: int) -> int:
    quotient, remainder = _divide(dividend, divisor)
    return remainder << 32 | quotient & 0xFFFF_FFFF


@by_hand("pair ldiv|lldiv|imaxdiv(long, long) pure")
def ldiv(dividend: int, divisor: int) -> tuple[Pointer, Pointer]:
    quotient, remainder = _divide(dividend, divisor)
    return Pointer(0, quotient), Pointer(0, remainder)
