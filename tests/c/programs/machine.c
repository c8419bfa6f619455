/* Prints a digest of each intrinsic and piece of assembly, to compare with the processor's own. */
#include <immintrin.h>
#include <stdint.h>
#include <stdio.h>

typedef union { __m128i i; __m128 f; __m128d d; uint64_t q[2]; uint32_t l[4]; } Value;
static uint64_t state;

static uint64_t next(void) {
    static const uint64_t edges[] = {0, 1, 15, 16, 31, 64, -1, 1UL << 63, 0x8000800080008000, 0x7FFF7FFF7FFFFFFF};
    state = state * 6364136223846793005 + 1442695040888963407;
    return state >> 62 ? state ^ state >> 29 : edges[(state >> 32) % 10];
}

static void report(const char *name, void compute(Value *, Value, Value), int reals) {
    uint64_t digest = state = 0;
    for (int round = 0; round < 300; round++) {
        Value in[2], out = {0};
        for (int i = 0; i < 4; i++) in[i / 2].q[i % 2] = next();
        for (int i = 0; i < 8 && reals == 'f'; i++) in[i / 4].f[i % 4] = (int)in[i / 4].l[i % 4] % 9 / 2.0f * (round % 7 ? 1 : 1e9f);
        for (int i = 0; i < 4 && reals == 'd'; i++) in[i / 2].d[i % 2] = (long)in[i / 2].q[i % 2] % 9 / 2.0 * (round % 7 ? 1 : 1e9);
        compute(&out, in[0], in[1]);
        digest = ((digest ^ out.q[0]) * 0x100000001B3 + (digest >> 40) ^ out.q[1]) * 0x100000001B3;
    }
    printf("%s %lx\n", name, digest);
}

#define CASES \
    INTS(add_epi16) INTS(adds_epi8) INTS(subs_epu16) INTS(madd_epi16) INTS(sad_epu8) INTS(mul_epu32) \
    INTS(mulhi_epi16) INTS(mulhi_epu16) INTS(avg_epu8) INTS(max_epu8) INTS(cmpgt_epi8) \
    INTS(packs_epi16) INTS(packus_epi16) INTS(packs_epi32) INTS(unpackhi_epi8) INTS(shuffle_epi8) \
    INTS(sll_epi16) INTS(srl_epi64) INTS(sra_epi32) \
    CASE(slli, 0, r->i = _mm_slli_epi32(a.i, b.l[0] % 40)) \
    CASE(srli_si128, 0, r->i = _mm_srli_si128(a.i, 3)) \
    CASE(movemask, 0, r->l[0] = _mm_movemask_epi8(a.i); r->l[1] = _mm_movemask_ps(b.f)) \
    CASE(crc32, 0, r->q[0] = _mm_crc32_u64(a.q[0], b.q[0]); r->l[2] = _mm_crc32_u8(a.l[0], b.l[0])) \
    CASE(addcarry, 0, r->q[1] = _addcarry_u32(a.l[2] & 1, a.l[0], b.l[0], r->l)) \
    CASE(min_ps, 'f', r->f = _mm_min_ps(a.f, b.f)) \
    CASE(max_sd, 'd', r->d = _mm_max_sd(a.d, b.d)) \
    CASE(cmple_ss, 'f', r->f = _mm_cmple_ss(a.f, b.f)) \
    CASE(comilt, 'd', r->l[0] = _mm_comilt_sd(a.d, b.d)) \
    CASE(cvtps, 'f', r->i = _mm_cvtps_epi32(a.f)) \
    CASE(cvttpd, 'd', r->i = _mm_cvttpd_epi32(a.d)) \
    CASE(cvtpd_ps, 'd', r->f = _mm_cvtpd_ps(a.d)) \
    CASE(barrier, 0, __asm__ volatile("" : "+r"(a.q[0]), "+m"(b) : : "memory"); r->q[0] = a.q[0]) \
    CASE(bswap, 0, __asm__("bswap %0" : "=r"(r->l[0]) : "0"(a.l[0]))) \
    CASE(rotate, 0, __asm__("rorl %%cl, %0; rolw $8, %w0" : "=r"(r->l[0]) : "0"(a.l[0]), "c"(b.l[0]))) \
    CASE(shift, 0, __asm__("sarb %b2, %b0" : "=q"(r->q[0]) : "0"(a.q[0]), "c"(b.l[0]))) \
    CASE(scan, 0, __asm__("bsrq %1, %0" : "=r"(r->q[0]) : "rm"(a.q[0] | 1))) \
    CASE(multiply, 0, __asm__("mulq %3" : "=a"(r->q[0]), "=d"(r->q[1]) : "%0"(a.q[0]), "rm"(b.q[0]))) \
    CASE(divide, 0, __asm__("divq %4" : "=a"(r->q[0]), "=d"(r->q[1]) : "0"(a.q[0]), "1"(7UL), "r"(b.q[0] | 8))) \
    CASE(carry, 0, *r = a; __asm__("addq %2, %0\n\tadcq %3, %1" : "+&r"(r->q[0]), "+r"(r->q[1]) : "r"(b.q[0]), "r"(b.q[1]))) \
    CASE(borrow, 0, __asm__("subq %3, %0; sbbq %4, %1; setl %b2" : "+&r"(a.q[0]), "+&r"(a.q[1]), "+q"(r->l[0]) : "r"(b.q[0]), "r"(b.q[1])); r->q[1] = a.q[1]) \
    CASE(flags, 0, __asm__("cmpl %3, %2" : "=@ccg"(r->l[0]), "=@ccbe"(r->l[1]) : "r"(a.l[0]), "r"(b.l[0]))) \
    CASE(choose, 0, Value *p = &a; __asm__("cmp %1, %2\n cmova %3, %0" : "+r"(p) : "r"(a.l[0]), "r"(b.l[0]), "r"(&b)); *r = *p) \
    CASE(memory, 0, __asm__("movzwl 2(%1,%2,4), %k0; notq %0; incq %0" : "=&r"(r->q[0]) : "r"(&a), "r"(b.q[0] % 4), "m"(a))) \
    CASE(xadd, 0, *r = a; __asm__("lock; xaddl %0, %1" : "+r"(b.l[0]), "+m"(r->l[0])); r->l[1] = b.l[0]) \
    CASE(cmpxchg, 0, *r = a; __asm__("lock cmpxchgq %2, %1" : "=a"(r->q[1]), "+m"(r->q[0]) : "r"(b.q[1]), "0"(b.q[0] & 1 ? a.q[0] : 5)))
#define INTS(name) CASE(name, 0, r->i = _mm_##name(a.i, b.i))

#define CASE(name, reals, ...) \
    __attribute__((target("sse4.2"))) static void test_##name(Value *r, Value a, Value b) { __VA_ARGS__; }
CASES
#undef CASE

int main(void) {
#define CASE(name, reals, ...) report(#name, test_##name, reals);
    CASES
}
