"""math.h, for long double."""

from ferrule.runtime.libc.groups.math import wrap_precision

wrap_precision("ldouble", "l", 16)
