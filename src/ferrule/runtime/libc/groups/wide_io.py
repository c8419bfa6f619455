"""wchar.h: wide streams and formats."""

from ferrule.runtime.libc.wrappers import wrap

wrap("""
int  fwide(FILE, int)
uint fgetwc|getwc|fgetwc_unlocked|getwc_unlocked(real_FILE)
uint getwchar(real_stdin) via=fgetwc
uint fputwc|putwc|fputwc_unlocked|putwc_unlocked(int, real_FILE)
uint putwchar(int, real_stdout) via=fputwc
uint ungetwc(uint, real_FILE)
within[line] fgetws(out[4*count] line, int count, real_FILE)
int  fputws(wstr, real_FILE)
int  wprintf(stdout, wprintf, ...) via=vfwprintf
int  fwprintf(FILE, wprintf, ...) via=vfwprintf
int  swprintf(out[4*count], size count, wprintf, ...) via=vswprintf
int  vwprintf(stdout, wprintf, va_list) via=vfwprintf
int  vfwprintf(FILE, wprintf, va_list)
int  vswprintf(out[4*count], size count, wprintf, va_list)
int  __isoc99_wscanf|wscanf(stdin, wscanf, ...) via=__isoc99_vfwscanf
int  __isoc99_fwscanf|fwscanf(FILE, wscanf, ...) via=__isoc99_vfwscanf
int  __isoc99_swscanf|swscanf(wstr, wscanf, ...) via=__isoc99_vswscanf
int  __isoc99_vwscanf|vwscanf(stdin, wscanf, va_list) via=__isoc99_vfwscanf
int  __isoc99_vfwscanf|vfwscanf(FILE, wscanf, va_list)
int  __isoc99_vswscanf|vswscanf(wstr, wscanf, va_list)
""")
