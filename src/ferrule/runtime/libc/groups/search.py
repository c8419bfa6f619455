"""search.h: queues, hash tables and trees. They hold C's pointers, so glibc's would not do."""

from errno import EINVAL, ESRCH
from typing import Final

from ferrule.runtime.libc.errors import set_errno
from ferrule.runtime.libc.memory import new_object, product
from ferrule.runtime.libc.text import NARROW, UNLIMITED, string_length
from ferrule.runtime.libc.wrappers import by_hand
from ferrule.runtime.system import (
    NULL,
    Int32,
    Pointer,
    UInt8,
    indirect,
    inline,
    local,
    native,
    shift_right,
    static_object,
    unsigned_remainder,
    wrap,
)

_GOLDEN: Final = 0x1E37_79B9_7F4A_7C15

_NEXT, _PREVIOUS = 0, 8


@by_hand("void insque(kept out[16], kept ptr)")
def insque(element: Pointer, previous: Pointer) -> None:
    following = previous.load(Pointer, _NEXT) if previous else NULL
    element.store(Pointer, following, _NEXT)
    element.store(Pointer, previous, _PREVIOUS)
    if previous:
        previous.store(Pointer, element, _NEXT)
    if following:
        following.store(Pointer, element, _PREVIOUS)


@by_hand("void remque(in[16])")
def remque(element: Pointer) -> None:
    following, previous = element.load(Pointer, _NEXT), element.load(Pointer, _PREVIOUS)
    if following:
        following.store(Pointer, previous, _PREVIOUS)
    if previous:
        previous.store(Pointer, following, _NEXT)


# A table points to its buckets. Each is a chain of C's ENTRY, a key and a datum, plus a link.
_DATUM, _LINK, _ENTRY_SIZE = 8, 16, 24
_only_table = static_object(8)


@by_hand("int hcreate_r(size, out[8])")
def hcreate_r(size: int, table: Pointer) -> int:
    if table.load(Pointer):
        return 0
    table.store(Pointer, new_object(product(size | 1, 8)))
    return 1


@by_hand("int hcreate(size)")
def hcreate(size: int) -> int:
    return hcreate_r(size, _only_table)


@by_hand("void hdestroy_r(out[8])")
def hdestroy_r(table: Pointer) -> None:
    table.store(Pointer, NULL)


@by_hand("void hdestroy()")
def hdestroy() -> None:
    hdestroy_r(_only_table)


@native
def _look_up(key: Pointer, datum: Pointer, enters: bool, table: Pointer) -> Pointer:
    buckets, code = table.load(Pointer), 0
    if not buckets.room():
        set_errno(EINVAL)
        return NULL
    for index in range(string_length(key)):
        code = wrap((code + key.load(UInt8, index)) * _GOLDEN)
    link = buckets + 8 * unsigned_remainder(shift_right(code, 24), buckets.room() // 8)
    while entry := link.load(Pointer):
        if not NARROW.compare(entry.load(Pointer), key, UNLIMITED, NARROW.order):
            return entry
        link = entry + _LINK
    if not enters:
        set_errno(ESRCH)
        return NULL
    entry = new_object(_ENTRY_SIZE)
    entry.store(Pointer, key)
    entry.store(Pointer, datum, _DATUM)
    link.store(Pointer, entry)
    return entry


@by_hand("ptr hsearch(kept ptr, kept ptr, int)")
def hsearch(key: Pointer, datum: Pointer, action: int) -> Pointer:
    return _look_up(key, datum, action != 0, _only_table)


@by_hand("int hsearch_r(kept ptr, kept ptr, int, out[8], in[8])")
def hsearch_r(key: Pointer, datum: Pointer, action: int, result: Pointer, table: Pointer) -> int:
    entry = _look_up(key, datum, action != 0, table)
    result.store(Pointer, entry)
    return int(bool(entry))


# A node of an AVL tree starts with its key, as C expects.
_LEFT, _RIGHT, _HEIGHT, _NODE_SIZE = 8, 16, 24, 32
_TALLEST: Final = 64
_PREORDER, _POSTORDER, _ENDORDER, _LEAF = range(4)

_compare = indirect(Int32, Pointer, Pointer)
_visit = indirect(None, Pointer, Int32, Int32)
_discard = indirect(None, Pointer)


@inline
def _height(node: Pointer) -> int:
    return node.load(int, _HEIGHT) if node else 0


@native
def _measure(node: Pointer) -> int:
    """Set its height, and give how much taller its right side is than its left."""
    left, right = _height(node.load(Pointer, _LEFT)), _height(node.load(Pointer, _RIGHT))
    node.store(int, 1 + max(left, right), _HEIGHT)
    return right - left


@native
def _lift(link: Pointer, side: int) -> None:
    """Rotate, so that the child on that side takes its parent's place."""
    node, other = link.load(Pointer), _LEFT + _RIGHT - side
    child = node.load(Pointer, side)
    node.store(Pointer, child.load(Pointer, other), side)
    child.store(Pointer, node, other)
    _measure(node)
    _measure(child)
    link.store(Pointer, child)


@native
def _rebalance(path: Pointer, depth: int) -> None:
    """`path` holds the links that lead down from the root."""
    for level in range(depth - 1, -1, -1):
        link = path.load(Pointer, 8 * level)
        lean = _measure(link.load(Pointer))
        if abs(lean) > 1:
            side = _RIGHT if lean > 0 else _LEFT
            below = link.load(Pointer) + side
            if _measure(below.load(Pointer)) * lean < 0:
                _lift(below, _LEFT + _RIGHT - side)
            _lift(link, side)


@native
def _descend(key: Pointer, link: Pointer, compare: Pointer, path: Pointer) -> tuple[Pointer, int]:
    """The link to where `key` is or belongs, and how many went into `path` before it."""
    depth = 0
    while node := link.load(Pointer):
        order = _compare(compare, key, node.load(Pointer))
        if not order:
            break
        path.store(Pointer, link, 8 * depth)
        link, depth = node + (_LEFT if order < 0 else _RIGHT), depth + 1
    return link, depth


@by_hand("ptr tfind(kept ptr, in[8]?, callback)")
def tfind(key: Pointer, root: Pointer, compare: Pointer) -> Pointer:
    return _descend(key, root, compare, local(8 * _TALLEST))[0].load(Pointer) if root else NULL


@by_hand("ptr tsearch(kept ptr, out[8]?, callback)")
def tsearch(key: Pointer, root: Pointer, compare: Pointer) -> Pointer:
    if not root:
        return NULL
    path = local(8 * _TALLEST)
    link, depth = _descend(key, root, compare, path)
    node = link.load(Pointer)
    if not node:
        node = new_object(_NODE_SIZE)
        node.store(Pointer, key)
        _measure(node)
        link.store(Pointer, node)
        _rebalance(path, depth)
    return node


@by_hand("within[root] tdelete(kept ptr, in[8]? root, callback)")
def tdelete(key: Pointer, root: Pointer, compare: Pointer) -> Pointer:
    if not root:
        return NULL
    path = local(8 * _TALLEST)
    link, depth = _descend(key, root, compare, path)
    node = found = link.load(Pointer)
    if not node:
        return NULL
    parent = path.load(Pointer, 8 * depth - 8).load(Pointer) if depth else root
    if node.load(Pointer, _LEFT):
        # The next smaller key moves here, and its own node goes.
        side = _LEFT
        while node.load(Pointer, side):
            path.store(Pointer, link, 8 * depth)
            link, depth, side = node + side, depth + 1, _RIGHT
            node = link.load(Pointer)
        found.store(Pointer, node.load(Pointer))
    link.store(Pointer, node.load(Pointer, _LEFT) or node.load(Pointer, _RIGHT))
    _rebalance(path, depth)
    return parent


@native
def _walk(node: Pointer, action: Pointer, depth: int, destroys: bool) -> None:
    """C could make a cycle of the nodes, so the depth is limited to what a real tree can have."""
    if not node or depth > _TALLEST:
        return
    left, right = node.load(Pointer, _LEFT), node.load(Pointer, _RIGHT)
    is_shown = not destroys and bool(left or right)
    for child, moment in ((left, _PREORDER), (right, _POSTORDER)):
        if is_shown:
            _visit(action, node, moment, depth)
        _walk(child, action, depth + 1, destroys)
    if destroys:
        _discard(action, node.load(Pointer))
    else:
        _visit(action, node, _ENDORDER if is_shown else _LEAF, depth)


@by_hand("void twalk(kept ptr, callback)")
def twalk(root: Pointer, action: Pointer) -> None:
    _walk(root, action, 0, False)


@by_hand("void tdestroy(kept ptr, callback)")
def tdestroy(root: Pointer, discard: Pointer) -> None:
    _walk(root, discard, 0, True)
