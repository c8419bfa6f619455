// Throws a number, and catches it one frame up.
#include <cstdio>
#include <cstdlib>

__attribute__((noipa)) static void fail(long n) { throw n; }

int main(int, char **argv) {
    long sum = 0;
    for (long n = 0, count = atol(argv[1]); n < count; n++) {
        try {
            fail(n);
        } catch (long thrown) {
            sum += thrown;
        }
    }
    printf("%ld\n", sum);
}
