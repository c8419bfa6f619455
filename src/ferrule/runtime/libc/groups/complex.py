"""complex.h.

A complex argument comes as its two parts, but a complex long double as a pointer to them. glibc
takes that as two long doubles, and a complex float as the bits of one double.
"""

from typing import Any, Final

from ferrule.runtime.libc.wrappers import by_hand, checked, wrap
from ferrule.runtime.system import Float32, LongDouble, inline, load, scratch, store

_UNARY: Final = """
cacos casin catan ccos csin ctan cacosh casinh catanh ccosh csinh ctanh cexp clog clog10 csqrt
conj cproj
"""
# Each name, whether its result is complex, and how many arguments it takes.
_FUNCTIONS: Final = (
    *((name, True, 1) for name in _UNARY.split()),
    *((name, False, 1) for name in ("cabs", "carg", "creal", "cimag")),
    ("cpow", True, 2),
)


def _listed(term: str, count: int) -> str:
    return ", ".join([term] * count)


@inline
def _packed(real: float, imaginary: float) -> float:
    bits = scratch(8)
    store(Float32, bits, real)
    store(Float32, bits + 4, imaginary)
    return load(float, bits)


@inline
def _unpacked(number: float) -> tuple[float, float]:
    bits = scratch(8)
    store(float, bits, number)
    return load(Float32, bits), load(Float32, bits + 4)


def _define(name: str, is_complex: bool, count: int) -> None:
    kind = "complex_" if is_complex else ""
    wrap(f"{kind}double {name}({_listed('double', 2 * count)})")

    short = checked(f"{'double' if is_complex else 'float'} {name}f({_listed('double', count)})")
    long = checked(f"{kind}ldouble {name}l({_listed('ldouble', 2 * count)})")

    @by_hand(f"{kind}float {name}f({_listed('float', 2 * count)})")
    def of_floats(*parts: Any) -> Any:
        result = short(*(_packed(*parts[2 * n : 2 * n + 2]) for n in tuple(range(count))))
        return _unpacked(result) if is_complex else result

    @by_hand(f"{kind}ldouble {name}l({_listed('in[32]', count)})")
    def of_long_doubles(*numbers: Any) -> Any:
        for number in numbers:
            number.check(32)
        return long(*(number.load(LongDouble, part) for number in numbers for part in (0, 16)))


for _row in _FUNCTIONS:
    _define(*_row)
