#include "check.h"
#include <alloca.h>
#include <complex.h>
#include <setjmp.h>
#include <stdint.h>

static int interpret(const unsigned char *code) {
    static void *const labels[] = {&&halt, &&increment, &&twice};
    int value = 0;
    goto *labels[*code++];
increment: value++; goto *labels[*code++];
twice: value *= 2; goto *labels[*code++];
halt: return value;
}

static int by_difference(int which) {
    static const int distances[] = {&&first - &&first, &&second - &&first};
    goto *(&&first + distances[which]);
first: return 10;
second: return 20;
}

static int ranges(long x) {
    switch (x) {
    case -5: return 1;
    case 3 ... 900: return 2;
    case 1L << 40: return 3;
    default: return 4;
    }
}

static void duff(char *to, const char *from, int count) {
    int rounds = (count + 2) / 3;
    switch (count % 3) {
    case 0: do { *to++ = *from++;
    case 2: *to++ = *from++;
    case 1: *to++ = *from++; } while (--rounds);
    }
}

static void control(void) {
    char text[8] = "";
    CHECK(interpret((const unsigned char[]){1, 2, 1, 2, 0}) == 6);
    CHECK(by_difference(OPAQUE(0)) == 10 && by_difference(OPAQUE(1)) == 20);
    CHECK(ranges(OPAQUE(-5)) == 1 && ranges(OPAQUE(900)) == 2 && ranges(OPAQUE(901)) == 4);
    CHECK(ranges(OPAQUE(1L << 40)) == 3);
    duff(text, "abcdefg", OPAQUE(7));
    SAME_TEXT(text, "abcdefg");
}

static long sum_of_squares(int n) {
    long total = 0;
    for (int round = 1; round <= n; round++) {
        int grid[round][round + 1];
        for (int i = 0; i < round; i++) grid[i][round] = round;
        for (int i = 0; i < round; i++) total += grid[i][round];
        CHECK(sizeof grid == round * (round + 1) * sizeof(int));
    }
    return total;
}

static int cleaned;
static void clean(int *value) { cleaned += *value; }
static jmp_buf back;
static void leave(int how) { longjmp(back, how); }

static void locals(void) {
    struct link { struct link *next; int n; } *list = 0;
    for (int i = 0; i < OPAQUE(3); i++) {
        struct link *link = alloca(sizeof *link);
        *link = (struct link){list, i};
        list = link;
    }
    CHECK(list->n == 2 && list->next->next->n == 0);
    CHECK(sum_of_squares(OPAQUE(4)) == 30);
    { int scoped __attribute__((cleanup(clean))) = 7; }
    CHECK(cleaned == 7);
    volatile int visits = 0;
    if (setjmp(back) < 3) leave(++visits);
    CHECK(visits == 3);
}

static int numbers[5] = {1, 2, 3};
static struct table { char tag; const char *name; int *item; float f; long double wide; } table[] = {
    {'a', "q\"uote, \\ {[<(\n" + 1, &numbers[2], 0.1f, 0.1L},
    [2] = {.item = numbers + 5, .f = -0.0f},
};
static uintptr_t as_integer = (uintptr_t)&numbers[1] + 1;
static struct __attribute__((packed)) { char c; int *p; unsigned bits : 20; } packed = {1, numbers, 77777};
static union { char small; long large; } padded = {.small = -1};
static struct { int count; short items[]; } flexible = {2, {-3, 4}};
static _Alignas(256) char aligned;
static const int wide[] = L"é€";
int café = 3;

static void initialisers(void) {
    SAME_TEXT(table[0].name, "\"uote, \\ {[<(\n");
    CHECK(*table[0].item == 3 && table[2].item[-5] == 1 && !table[1].name);
    CHECK(table[0].f == OPAQUE(0.1f) && table[0].wide == OPAQUE(0.1L) && 1 / table[2].f < 0);
    CHECK(*(int *)(OPAQUE(as_integer) - 1) == 2);
    CHECK(packed.p[1] == 2 && packed.bits == 77777);
    CHECK(padded.small == -1 && flexible.items[0] == -3 && flexible.items[1] == 4);
    CHECK(OPAQUE((uintptr_t)&aligned) % 256 == 0);
    CHECK(wide[OPAQUE(1)] == 0x20AC && café == 3);
}

typedef int lanes __attribute__((vector_size(16)));

static void arithmetic(void) {
    unsigned __int128 product = (unsigned __int128)OPAQUE(~0UL) * OPAQUE(~0UL);
    CHECK(product >> 64 == ~1UL && product / OPAQUE(~0UL) == ~0UL);
    CHECK(OPAQUE(1.0L) + 0x1p-63L != 1 && (long)OPAQUE(-2.5L) == -2);
    double complex z = OPAQUE(1.0) + 2 * I;
    CHECK(z * z == -3 + 4 * I && z * z / z == z);
    struct { signed a : 3; unsigned b : 17; long c : 40; } bits = {-2, 70000, OPAQUE(-5)};
    bits.b++;
    CHECK(bits.a == -2 && bits.b == 70001 && bits.c == -5);
    lanes v = {1, OPAQUE(2), 3, 4}, w = v * v + 1;
    w[OPAQUE(0)] = 9;
    CHECK(w[0] == 9 && w[OPAQUE(1)] == 5 && (w > v + 7)[3] == -1 && (w > v + 7)[2] == 0);
    CHECK(&numbers[OPAQUE(4)] - numbers == 4);
}

static void punning(void) {
    static int first = 1, second = 2;
    static volatile union { int *pointer; uintptr_t bits; } word;
    word.pointer = &first;
    word.bits |= 1;
    CHECK(*(int *)(word.bits & ~1UL) == 1);
    word.bits = (uintptr_t)&second;
    CHECK(*word.pointer == 2);
}

#ifdef __clang__
static long count_down(const char *text, long n);
static long (*volatile next_step)(const char *, long) = count_down;
static long count_down(const char *text, long n) {
    if (!n) return text[1];
    __attribute__((musttail)) return next_step(text, n - 1);
}
#else
#define count_down(text, n) (text)[1]
#endif

static void long_bit_fields(void) {
    static struct __attribute__((packed)) {
        unsigned a : 29; signed b : 30; unsigned c : 31; long d : 45; signed e : 17; unsigned f : 9;
    } bits = {1, -2, 3, -4, 5, 6}, *volatile p = &bits;
    p->c = ~0u;
    p->d *= OPAQUE(1L << 40);
    p->e--;
    CHECK(p->a == 1 && p->b == -2 && p->c == 0x7FFFFFFF && p->d == -4L << 40 && p->e == 4 && p->f == 6);
    unsigned __int128 big = OPAQUE((unsigned __int128)3 << 125), out;
    CHECK(!__builtin_mul_overflow(big, OPAQUE((__int128)2), &out) && out == big << 1);
    CHECK(__builtin_mul_overflow(big, OPAQUE((__int128)3), &out) && out == big * 3);
    CHECK(__builtin_sub_overflow(OPAQUE((__int128)-1), big, &out) && out == ~big);
#ifdef __clang__
    _BitInt(200) x = OPAQUE(-5L), y = (x << 150) * x + 1;
    CHECK(y >> 150 == 25 && x < y && x <= x && !(x > y) && (unsigned _BitInt(200))x >= y && x >> 70 == -1);
#endif
}

int old_style();
static int started;
static _Thread_local int counter = 40;
__attribute__((constructor(200))) static void second(void) { started = started * 10 + 2; }
__attribute__((constructor(150))) static void first(void) { started = 1; }
static void listed(void) { counter++; }
__attribute__((used, section(".init_array"))) static void (*const run_listed)(void) = listed;
__attribute__((destructor)) static void last(void) { puts("done"); }
extern int absent(void) __attribute__((weak));
int original(void) { return 5; }
int renamed(void) __attribute__((alias("original")));
int labelled(void) __asm__("original");

static void symbols(void) {
    CHECK(started == 12 && ++counter == 42);
    CHECK(!absent && renamed() == 5 && labelled() == 5);
    int (*unprototyped)() = OPAQUE(&old_style);
    CHECK(old_style('a', 1.5, "xy") == 'a' + 1 + 'y' && unprototyped(1, 2.0, "ab") == 3 + 'b');
}

int old_style(c, f, s) char c; float f; char *s; { return c + (int)f + s[1]; }

int main(void) {
    control();
    locals();
    initialisers();
    arithmetic();
    symbols();
    punning();
    long_bit_fields();
    CHECK(count_down("ab", 3000000) == 'b');
}
