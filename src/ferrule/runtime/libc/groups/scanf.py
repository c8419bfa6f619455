"""stdio.h: formatted input. Every name has C99's meaning, in which %a is a number."""

from ferrule.runtime.libc.wrappers import wrap

wrap("""
int __isoc99_scanf|scanf(stdin, scanf, ...) via=__isoc99_vfscanf
int __isoc99_fscanf|fscanf(FILE, scanf, ...) via=__isoc99_vfscanf
int __isoc99_sscanf|sscanf(str, scanf, ...) via=__isoc99_vsscanf
int __isoc99_vscanf|vscanf(stdin, scanf, va_list) via=__isoc99_vfscanf
int __isoc99_vfscanf|vfscanf(FILE, scanf, va_list)
int __isoc99_vsscanf|vsscanf(str, scanf, va_list)
""")
