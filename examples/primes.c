/* A correct program: the sieve of Eratosthenes. */
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    int limit = argc > 1 ? atoi(argv[1]) : 30;
    char *composite = calloc(limit + 1, 1);
    if (!composite) return 1;
    printf("primes up to %d:", limit);
    for (long n = 2; n <= limit; n++) {
        if (composite[n]) continue;
        printf(" %ld", n);
        for (long multiple = n * n; multiple <= limit; multiple += n) composite[multiple] = 1;
    }
    printf("\n");
    free(composite);
    return 0;
}
