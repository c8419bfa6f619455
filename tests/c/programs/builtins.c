#include "check.h"
#include <errno.h>
#include <fenv.h>
#include <float.h>
#include <limits.h>
#include <math.h>

#define CLASSIFY(type, smallest) do { \
    type zero = OPAQUE((type)0), tiny = OPAQUE(smallest), infinite = 1 / zero, nan = zero / zero; \
    CHECK(fpclassify(-zero) == FP_ZERO && fpclassify(tiny / 2) == FP_SUBNORMAL); \
    CHECK(isnormal(tiny) && isnormal(-tiny) && !isnormal(tiny / 2) && !isnormal(infinite)); \
    CHECK(isnan(nan) && isnan(-nan) && !isnan(infinite) && !isnan(zero)); \
    CHECK(isinf(-infinite) && !isinf(nan) && isfinite(-tiny) && !isfinite(infinite) && !isfinite(nan)); \
    CHECK(signbit(-zero) && !signbit(zero) && isunordered(nan, zero)); \
} while (0)

static void floats(void) {
    CLASSIFY(float, FLT_MIN);
    CLASSIFY(double, DBL_MIN);
    CLASSIFY(long double, LDBL_MIN);
    double x = OPAQUE(-2.5), whole;
    int exponent;
    CHECK(fabs(x) == 2.5 && floor(x) == -3 && ceil(x) == -2 && trunc(x) == -2);
    CHECK(round(x) == -3 && rint(x) == -2 && fmin(x, NAN) == x && fmax(x, 1) == 1);
    CHECK(copysign(3, x) == -3 && copysignl(x, OPAQUE(0.0L)) == 2.5 && copysignf(1, -0.0f * -x) == -1);
    CHECK(modf(x, &whole) == -0.5 && whole == -2 && frexp(x, &exponent) == -0.625 && exponent == 2);
    errno = 0;
    CHECK(sqrt(x * x) == 2.5 && sqrtf(-0.0f * x) == 0 && !errno && isnan(sqrt(x)) && errno == EDOM);
    CHECK(__builtin_powi(x, OPAQUE(2)) == 6.25 && FLT_ROUNDS == 1);
}

static void environment(void) {
#pragma STDC FENV_ACCESS ON
    fesetround(FE_UPWARD);
    volatile double above = OPAQUE(1) / OPAQUE(3.0);
    fesetround(FE_TONEAREST);
    CHECK(above > OPAQUE(1.0) / 3 && (int)floor(above * 4) == 1 && (float)above != above);
}

static void integers(void) {
    unsigned bits = OPAQUE(0x00F00100u);
    CHECK(__builtin_clz(bits) == 8 && __builtin_ctz(bits) == 8 && __builtin_popcount(bits) == 5);
    CHECK(__builtin_ffs(bits) == 9 && __builtin_parity(bits) == 1 && __builtin_clrsb(bits) == 7);
    CHECK(__builtin_bswap32(bits) == 0x0001F000 && __builtin_bswap16(bits) == 1);
    CHECK(__builtin_abs(OPAQUE(-4)) == 4);
    int narrow;
    unsigned long wide;
    CHECK(__builtin_add_overflow(OPAQUE(INT_MAX), 1, &narrow) && narrow == INT_MIN);
    CHECK(__builtin_mul_overflow(OPAQUE(-1L), OPAQUE(1UL), &wide) && wide == ULONG_MAX);
    CHECK(!__builtin_sub_overflow(OPAQUE(5UL), OPAQUE(7L), &narrow) && narrow == -2);
#ifdef __clang__
    CHECK(__builtin_bitreverse32(bits) == 0x00800F00 && __builtin_bitreverse8(OPAQUE(3)) == 0xC0);
    CHECK(__builtin_rotateright32(bits, 12) == 0x10000F00 && __builtin_rotateleft8(OPAQUE(0x81), 9) == 3);
    CHECK(__builtin_elementwise_fshl(bits, OPAQUE(~0u), OPAQUE(4u)) == 0x0F00100F);
    CHECK(__builtin_elementwise_fshr(bits, OPAQUE(7u), OPAQUE(32u)) == 7);
    CHECK(__builtin_elementwise_add_sat(OPAQUE(INT_MIN), -1) == INT_MIN);
#endif
}

static void hints(void) {
    char buffer[8], *aligned = __builtin_assume_aligned(buffer, 1);
    __builtin_prefetch(buffer + 4096);
    CHECK(__builtin_expect(OPAQUE(3), 0) == 3 && !__builtin_constant_p(OPAQUE(3)));
    CHECK(__builtin_object_size(OPAQUE(aligned), 0) == -1UL && __builtin_frame_address(0));
}

#ifdef __FERRULE__
#include <cpuid.h>
#ifdef __SSE2__
#error "libraries must choose their portable code"
#endif

static void features(void) {
    unsigned a, b = 1, c, d;
    __builtin_cpu_init();
    CHECK(!__builtin_cpu_supports("avx2") && !__get_cpuid(1, &a, &b, &c, &d));
    __asm__(".ifnc %%ebx, %1; ud2; .endif; cpuid" : "=a"(a), "=b"(b) : "a"(7) : "ecx", "edx");
    CHECK(b == 0);
}
#else
#define features()
#endif

int main(void) {
    features();
    floats();
    environment();
    integers();
    hints();
    puts("done");
}
