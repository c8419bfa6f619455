#include "sample.h"
#include <tommath.h>

#define OK(call) REQUIRE((call) == MP_OKAY)

int main(void) {
    static char digits[40000];
    mp_int base, modulus, power, factorial, root;
    OK(mp_init_multi(&base, &modulus, &power, &factorial, &root, NULL));
    OK(mp_from_ubin(&base, sample_text(250), 250));
    OK(mp_from_ubin(&modulus, sample_text(256), 256));
    if (mp_iseven(&modulus)) OK(mp_add_d(&modulus, 1, &modulus));
    for (int round = 0; round < 60; round++) {
        OK(mp_exptmod(&base, &base, &modulus, &power));
        OK(mp_gcd(&power, &modulus, &root));
        OK(mp_add(&power, &root, &base));
    }
    mp_set(&factorial, 1);
    for (int i = 2; i <= 6000; i++) OK(mp_mul_d(&factorial, i, &factorial));
    OK(mp_mul(&factorial, &base, &factorial));
    OK(mp_sqrt(&factorial, &root));
    OK(mp_to_radix(&root, digits, sizeof digits, NULL, 10));
    printf("%zu %x\n", strlen(digits), checksum(digits, strlen(digits)));
}
