#include "aggregates.h"

#define DEFINE(kind, name) \
    kind name same_##name(kind name x) { return x; } \
    kind name late_##name(long a, long b, long c, long d, long e, long f, kind name x) { return x; } \
    kind name extra_##name(int skipped, ...) { \
        va_list list; \
        va_start(list, skipped); \
        while (skipped--) va_arg(list, int); \
        return va_arg(list, kind name); \
    }
EACH_AGGREGATE(DEFINE)

long scribble(struct large copy) { return copy.more[0] = 99; }

static long double total(const char *kinds, va_list list) {
    long double sum = 0;
    for (; *kinds; kinds++) switch (*kinds) {
        case 'i': sum += va_arg(list, int); break;
        case 'd': sum += va_arg(list, double); break;
        case 'L': sum += va_arg(list, long double); break;
        case 'w': sum += (long)(va_arg(list, __int128) >> 64); break;
        case 'p': sum += *va_arg(list, int *); break;
    }
    return sum;
}

long double mixture(const char *kinds, ...) {
    va_list list, copy;
    va_start(list, kinds);
    va_copy(copy, list);
    return total(kinds, list) + total(kinds, copy);
}
