"""sys/socket.h and arpa/inet.h."""

from collections.abc import Callable
from errno import ENOPROTOOPT
from typing import Any, Final

from ferrule.runtime.libc.errors import fail
from ferrule.runtime.libc.memory import new_object, private_vectors
from ferrule.runtime.libc.wrappers import by_hand, checked, wrap
from ferrule.runtime.system import (
    NULL,
    Int32,
    Pointer,
    UInt32,
    inline,
    keep,
    load,
    local,
    static_object,
)

wrap("""
fd     socket(int, int, int) network
int    socketpair(int, int, int, fd_pair) network
int    bind(fd, in[size], uint size) network
int    connect(fd, in[size], uint size) network
int    listen(fd, int) network
fd     accept(fd, into[size]?, length? size) network
fd     accept4(fd, into[size]?, length? size, int) network
int    shutdown(fd, int) network
int    getsockname(fd, into[size], length size)
int    getpeername(fd, into[size], length size)
long   send(fd, from[count], size count, int) network
long   sendto(fd, from[count], size count, int, in[size]?, uint size) network
long   recv(fd, into[count], size count, int) network
long   recvfrom(fd, into[count], size count, int, into[size]?, length? size) network
int    sockatmark(fd)
ushort htons|ntohs(ushort) pure
uint   htonl|ntohl(uint) pure
uint   inet_addr(str)
int    inet_aton(str, out[4]?)
text   inet_ntoa(uint)
uint   inet_network(str)
uint   if_nametoindex(str) network
within[name] if_indextoname(uint, out[16] name) network
""")

static_object(16, name="in6addr_any", read_only=True)
static_object(16, bytes(15) + b"\1", name="in6addr_loopback", read_only=True)

_AF_INET, _AF_INET6 = 2, 10
_SOL_SOCKET, _SOL_IP, _SOL_TCP, _SOL_UDP, _SOL_IPV6 = 1, 0, 6, 17, 41
# Options that are plain data. The kernel follows pointers in some of the others.
_PLAIN_OPTIONS: Final = {
    _SOL_SOCKET: (*range(1, 22), 25, 29, 30, 35, 36, 38, 39),
    _SOL_IP: (*range(1, 16), *range(19, 24), *range(32, 41)),
    _SOL_TCP: (*range(1, 14), 18, 23, 25, 30),
    _SOL_UDP: (1,),
    _SOL_IPV6: (*range(16, 22), 23, 24, 26, *range(49, 53), 66, 67),
}

# struct msghdr and struct cmsghdr.
_NAME, _NAME_SIZE, _VECTORS, _VECTOR_COUNT, _CONTROL, _CONTROL_SIZE, _FLAGS = range(0, 56, 8)
_MESSAGE_SIZE: Final = 56
_CONTROL_HEADER: Final = 16

_get_option = checked("int getsockopt(fd, int, int, into[size], length size)")
_set_option = checked("int setsockopt(fd, int, int, from[size], uint size) network")
_parse_address = checked("int inet_pton(int, str, out[size], size size)")
_show_address = checked("within[text] inet_ntop(int, long, out[size] text, uint size)")


@inline
def _is_plain(level: int, option: int) -> bool:
    for known, options in _PLAIN_OPTIONS.items():
        if level == known:
            return option in options
    return False


@by_hand("int getsockopt(fd, int, int, into[size], length size)")
def getsockopt(socket: int, level: int, option: int, value: Pointer, size: Pointer) -> int:
    value.check(load(UInt32, size.check(4, True)), True)
    if not _is_plain(level, option):
        return fail(ENOPROTOOPT)
    return int(_get_option(socket, level, option, value, size))


@by_hand("int setsockopt(fd, int, int, from[size], uint size) network")
def setsockopt(socket: int, level: int, option: int, value: Pointer, size: int) -> int:
    value.check(size)
    if not _is_plain(level, option):
        return fail(ENOPROTOOPT)
    return int(_set_option(socket, level, option, value, size))


@inline
def _address_size(family: int) -> int:
    return 16 if family == _AF_INET6 else 4 if family == _AF_INET else 0


@by_hand("int inet_pton(int, str, ptr)")
def inet_pton(family: int, text: Pointer, address: Pointer) -> int:
    return int(_parse_address(family, text, address, _address_size(family)))


@by_hand("within[text] inet_ntop(int, ptr, out[size] text, uint size)")
def inet_ntop(family: int, address: Pointer, text: Pointer, size: int) -> Pointer:
    copy = local(16)
    copy.copy_from(address, _address_size(family))
    shown: Pointer = _show_address(family, copy.address, text, size)
    return shown


def _define_transfer(name: str, writes: bool) -> None:
    transfer: Callable[..., Any] = checked(f"long {name}(fd, long, int) network")

    @by_hand(f"long {name}(fd, {'out' if writes else 'in'}[{_MESSAGE_SIZE}], int) network")
    def with_message(socket: int, message: Pointer, flags: int) -> int:
        message.check(_MESSAGE_SIZE, writes)
        copy = new_object(_MESSAGE_SIZE)
        copy.copy_from(message, _MESSAGE_SIZE)
        if copy.load(Pointer, _NAME):
            copy.load(Pointer, _NAME).check(copy.load(UInt32, _NAME_SIZE), writes)
        if copy.load(Pointer, _CONTROL):
            copy.load(Pointer, _CONTROL).check(copy.load(int, _CONTROL_SIZE), writes)
        vectors = private_vectors(
            copy.load(Pointer, _VECTORS), copy.load(int, _VECTOR_COUNT), writes
        )
        copy.store(Pointer, Pointer(vectors, vectors), _VECTORS)
        size: int = transfer(socket, copy.address, flags)
        if writes and size >= 0:
            for offset, kind in ((_NAME_SIZE, UInt32), (_CONTROL_SIZE, int), (_FLAGS, Int32)):
                message.store(kind, copy.load(kind, offset), offset)
        keep(copy)
        return size


_define_transfer("sendmsg", False)
_define_transfer("recvmsg", True)


@by_hand("within[header] __cmsg_nxthdr(in[48], ptr header) pure")
def next_control_message(message: Pointer, header: Pointer) -> Pointer:
    end = message.load(Pointer, _CONTROL).address + message.load(int, _CONTROL_SIZE)
    size = header.load(int)
    following = header + ((size + 7) & -8)
    fits = size >= _CONTROL_HEADER and following.address + _CONTROL_HEADER <= end
    return following if fits else NULL
