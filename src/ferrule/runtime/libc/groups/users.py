"""Users, groups, and what the system says of itself."""

from collections.abc import Callable
from typing import Any

from ferrule.runtime.libc.layouts import LAYOUTS
from ferrule.runtime.libc.memory import new_object, write_bytes
from ferrule.runtime.libc.wrappers import by_hand, checked, wrap
from ferrule.runtime.system import NULL, Pointer, keep, load_word, scratch

wrap("""
uint  getuid() pure
uint  geteuid() pure
uint  getgid() pure
uint  getegid() pure
int   getgroups(int count, into[4*count]?)
int   setuid(uint) processes
int   seteuid(uint) processes
int   setgid(uint) processes
int   setegid(uint) processes
int   setreuid(uint, uint) processes
int   setregid(uint, uint) processes
int   setresuid(uint, uint, uint) processes
int   setresgid(uint, uint, uint) processes
int   getresuid(out[int], out[int], out[int])
int   getresgid(out[int], out[int], out[int])
int   getgrouplist(str, uint, out[4*count]?, length count) files
int   setgroups(size count, from[4*count]) processes
int   initgroups(str, uint) processes
text  getlogin() files locked
int   getlogin_r(out[size], size size) files
copy[passwd] getpwnam(str) files locked
copy[passwd] getpwuid(uint) files locked
copy[passwd] getpwent() files locked
void  setpwent() files locked
void  endpwent() files locked
copy[group] getgrnam(str) files locked
copy[group] getgrgid(uint) files locked
copy[group] getgrent() files locked
void  setgrent() files locked
void  endgrent() files locked
int   uname(out[utsname])
int   gethostname(out[size], size size)
int   getdomainname(out[size], size size)
size  getauxval(size)
long  sysconf|__sysconf(int)
size  confstr(int, out[size]?, size size)
int   getpagesize|__getpagesize() pure
int   getdtablesize()
int   get_nprocs()
int   get_nprocs_conf()
long  get_phys_pages()
int   sysinfo(out[sysinfo])
int   getloadavg(out[double*count], int count)
text  gnu_get_libc_version() pure
""")


def _define_lookup(name: str, key: str, kind: str) -> None:
    """The entry's strings are objects of their own, and the caller's buffer goes unused."""
    layout = LAYOUTS[kind]
    look_up: Callable[..., Any] = checked(f"int {name}({key}, long, long, size, long) files")

    @by_hand(f"int {name}({key}, kept out[{kind}], into[size], size size, out[8]) files")
    def lookup(wanted: Any, entry: Pointer, buffer: Pointer, size: int, result: Pointer) -> int:
        entry.check(layout.size, True)
        buffer.check(size, True)
        own_entry, own_buffer, found = scratch(layout.size), new_object(size), scratch(8)
        error: int = look_up(wanted, own_entry, own_buffer.address, size, found)
        is_found = not error and load_word(found) != 0
        if is_found:
            write_bytes(entry, own_entry, layout.size)
            layout.copy_fields_out(entry, own_entry)
        keep(own_buffer)
        result.store(Pointer, entry if is_found else NULL)
        return error


_define_lookup("getpwnam_r", "str", "passwd")
_define_lookup("getpwuid_r", "uint", "passwd")
_define_lookup("getgrnam_r", "str", "group")
_define_lookup("getgrgid_r", "uint", "group")
