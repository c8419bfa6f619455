#include <stdarg.h>

union word { long number; const char *text; };
union real { double number; const char *text; };
struct tagged { union word as; int tag; };
struct mixed { double weight; union real as; };
struct nested { struct { union word inner; } outer; };
struct point { int x, y; };
struct odd { char bytes[3]; };
struct floats { float x, y, z; };
struct large { const char *name; long more[3]; };
struct __attribute__((packed)) skewed { char kind; const char *name; };
struct __attribute__((aligned(16))) spaced { const char *name; long number; };
struct __attribute__((aligned(16))) padded { const char *name; };

#define EACH_AGGREGATE(DO) \
    DO(union, word) DO(union, real) DO(struct, tagged) DO(struct, mixed) DO(struct, nested) \
    DO(struct, point) DO(struct, odd) DO(struct, floats) DO(struct, large) DO(struct, skewed) \
    DO(struct, spaced) DO(struct, padded)

/* Each gives back its last argument: directly, after the registers are full, and as a vararg. */
#define DECLARE(kind, name) \
    kind name same_##name(kind name); \
    kind name late_##name(long, long, long, long, long, long, kind name); \
    kind name extra_##name(int, ...);
EACH_AGGREGATE(DECLARE)

long scribble(struct large);
long double mixture(const char *kinds, ...);
