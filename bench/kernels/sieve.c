#include <stdio.h>
#include <stdlib.h>

static long primes_below(char *composite, long limit) {
    long count = 0;
    for (long i = 0; i < limit; i++) composite[i] = 0;
    for (long i = 2; i < limit; i++) {
        if (composite[i]) continue;
        count++;
        for (long multiple = i * i; multiple < limit; multiple += i) composite[multiple] = 1;
    }
    return count;
}

int main(int argc, char **argv) {
    long rounds = atol(argv[1]), total = 0;
    char *composite = malloc(200000);
    for (long round = 0; round < rounds; round++) total += primes_below(composite, 200000 - round);
    printf("%ld\n", total);
}
