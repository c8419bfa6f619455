"""stdlib.h and search.h: sorting and searching arrays.

glibc's would move pointers without their capabilities, and cannot call C.
"""

from typing import Final

from ferrule.runtime.libc.memory import new_object, product
from ferrule.runtime.libc.wrappers import by_hand
from ferrule.runtime.system import NULL, Int32, Pointer, indirect, inline, native, shift_right

# Elements of these sizes are moved without a call.
_COMMON_SIZES: Final = (4, 8, 16)

_compare = indirect(Int32, Pointer, Pointer)
_compare_with = indirect(Int32, Pointer, Pointer, Pointer)

# The comparison, whether it takes a third argument, and that argument.
Order = tuple[Pointer, bool, Pointer]


@inline
def _merge(
    start: Pointer, middle: Pointer, end: Pointer, size: int, spare: Pointer, order: Order
) -> None:
    compare, has_context, context = order
    left, right, merged = start.address, middle.address, 0
    while left < middle.address and right < end.address:
        first, second = start.at(left), start.at(right)
        if has_context:
            difference = _compare_with(compare, first, second, context)
        else:
            difference = _compare(compare, first, second)
        # A branch here would be mispredicted half the time.
        step = size if difference > 0 else 0
        (spare + merged).copy_from(start.at(right if difference > 0 else left), size)
        left, right, merged = left + size - step, right + step, merged + size
    (start + merged).copy_from(start.at(left), middle.address - left)
    start.copy_from(spare, merged)


@native
def _sort(
    start: Pointer,
    count: int,
    size: int,
    spare: Pointer,
    compare: Pointer,
    has_context: bool,
    context: Pointer,
) -> None:
    """A stable merge sort, as glibc's is, so equal elements end in the same order."""
    half = count >> 1
    middle, end = start + half * size, start + count * size
    if half > 1:
        _sort(start, half, size, spare, compare, has_context, context)
    if count - half > 1:
        _sort(middle, count - half, size, spare, compare, has_context, context)
    order = (compare, has_context, context)
    for common in _COMMON_SIZES:
        if size == common:
            _merge(start, middle, end, common, spare, order)
            return
    _merge(start, middle, end, size, spare, order)


@inline
def sort(array: Pointer, count: int, size: int, order: Order) -> None:
    total = product(count, size)
    array.check(total)
    if total and count > 1:
        array.check(total, True)
        _sort(array, count, size, new_object(total), *order)


@by_hand("void qsort(kept into[count*size], size count, size size, callback)")
def qsort(array: Pointer, count: int, size: int, compare: Pointer) -> None:
    sort(array, count, size, (compare, False, NULL))


@by_hand("void qsort_r(kept into[count*size], size count, size size, callback, kept ptr)")
def qsort_r(array: Pointer, count: int, size: int, compare: Pointer, context: Pointer) -> None:
    sort(array, count, size, (compare, True, context))


@by_hand("within[array] bsearch(kept ptr, kept ptr array, size, size, callback)")
def bsearch(key: Pointer, array: Pointer, count: int, size: int, compare: Pointer) -> Pointer:
    low, high = 0, count
    while low < high:
        middle = shift_right(low + high, 1)
        difference = _compare(compare, key, array + middle * size)
        if difference == 0:
            return array + middle * size
        if difference < 0:
            high = middle
        else:
            low = middle + 1
    return NULL


@by_hand("within[array] lfind(kept ptr, kept ptr array, in[8], size, callback)")
def lfind(key: Pointer, array: Pointer, count: Pointer, size: int, compare: Pointer) -> Pointer:
    for index in range(count.load(int)):
        if _compare(compare, key, array + index * size) == 0:
            return array + index * size
    return NULL


@by_hand("within[array] lsearch(kept ptr, kept ptr array, out[8], size, callback)")
def lsearch(key: Pointer, array: Pointer, count: Pointer, size: int, compare: Pointer) -> Pointer:
    found = lfind(key, array, count, size, compare)
    if not found:
        found = array + count.load(int) * size
        found.copy_from(key, size)
        count.store(int, count.load(int) + 1)
    return found
