"""math.h, for float."""

from ferrule.runtime.libc.groups.math import wrap_precision

wrap_precision("float", "f", 4)
