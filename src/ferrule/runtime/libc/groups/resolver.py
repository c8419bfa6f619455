"""netdb.h."""

from typing import Final

from ferrule.runtime.libc.errors import thread_state
from ferrule.runtime.libc.layouts import Layout
from ferrule.runtime.libc.memory import copy_of, new_object, whole
from ferrule.runtime.libc.text import copy_of_text
from ferrule.runtime.libc.wrappers import by_hand, checked, shared_state, wrap
from ferrule.runtime.system import (
    NULL,
    Array,
    Int32,
    Pointer,
    UInt32,
    foreign,
    load,
    load_word,
    local,
    native,
)

wrap("""
int  getnameinfo(in[size], uint size, out[host]?, uint host, out[port]?, uint port, int) network
text gai_strerror(int)
text hstrerror(int)
copy[servent]  getservbyname(str, str?) network locked
copy[servent]  getservbyport(int, str?) network locked
copy[servent]  getservent() network locked
void           setservent(int) network locked
void           endservent() network locked
copy[protoent] getprotoent() network locked
void           setprotoent(int) network locked
void           endprotoent() network locked
copy[protoent] getprotobyname(str) network locked
copy[protoent] getprotobynumber(int) network locked
""")

# struct addrinfo.
_INFO_SIZE, _HINTS_SIZE = 48, 16
_ADDRESS_SIZE, _ADDRESS, _CANONICAL_NAME, _NEXT = 16, 24, 32, 40

_HOSTENT: Final = Layout("struct hostent", 32, texts=(0,), lists=(8,))
_HOST_ADDRESS_SIZE, _HOST_ADDRESSES = 20, 24

_resolve = checked("int getaddrinfo(str?, str?, in[48]?, out[8]) network")
_by_name = checked("long gethostbyname(str) network")
_by_address = checked("long gethostbyaddr(in[size], uint size, int) network")
_free_list = foreign("freeaddrinfo", None, int)
_host_error = foreign("__h_errno_location", int)


@by_hand("int getaddrinfo(str?, str?, in[16]?, out[8]) network")
def getaddrinfo(node: Pointer, service: Pointer, hints: Pointer, result: Pointer) -> int:
    result.check(8, True)
    own_hints, found = local(_INFO_SIZE), local(8)
    if hints:
        own_hints.copy_from(hints, _HINTS_SIZE)
    error: int = _resolve(node, service, own_hints if hints else NULL, found)
    if error:
        return error
    first = link = new_object(8)
    info = found.load(int)
    while info:
        copy = copy_of(info, _INFO_SIZE)
        address = copy_of(load_word(info + _ADDRESS), load(UInt32, info + _ADDRESS_SIZE))
        copy.store(Pointer, address, _ADDRESS)
        copy.store(Pointer, copy_of_text(load_word(info + _CANONICAL_NAME)), _CANONICAL_NAME)
        link.store(Pointer, copy)
        link, info = copy + _NEXT, load_word(info + _NEXT)
    _free_list(found.load(int))
    result.store(Pointer, first.load(Pointer))
    return 0


@by_hand("void freeaddrinfo(ptr)")
def freeaddrinfo(info: Pointer) -> None:
    """The collector takes the list once nothing points to it."""


@by_hand("ptr __h_errno_location() pure")
def resolver_error() -> Pointer:
    state = thread_state()
    if not state.resolver_error_cell:
        state.resolver_error_cell = new_object(4).lower
    return whole(state.resolver_error_cell)


@native
def _finish_lookup(entry: int) -> Pointer:
    """Copy glibc's entry, and only then let another thread replace it."""
    copy = NULL
    if entry:
        copy = _HOSTENT.copy_out(entry)
        addresses, count = Array[int](load_word(entry + _HOST_ADDRESSES)), 0
        while addresses[count]:
            count += 1
        copies = new_object(8 * (count + 1))
        for index in range(count):
            address = copy_of(addresses[index], load(Int32, entry + _HOST_ADDRESS_SIZE))
            copies.store(Pointer, address, 8 * index)
        copy.store(Pointer, copies, _HOST_ADDRESSES)
    resolver_error().store(Int32, load(Int32, _host_error()))
    shared_state.release()
    return copy


@by_hand("ptr gethostbyname(str) network locked")
def gethostbyname(name: Pointer) -> Pointer:
    shared_state.acquire()
    return _finish_lookup(_by_name(name))


@by_hand("ptr gethostbyaddr(in[size], uint size, int) network locked")
def gethostbyaddr(address: Pointer, size: int, family: int) -> Pointer:
    shared_state.acquire()
    return _finish_lookup(_by_address(address, size, family))
