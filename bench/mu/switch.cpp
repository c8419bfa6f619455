// Sums what a coroutine yields. Each number takes two switches.
#include <cstdio>
#include <cstdlib>
#include <ucontext.h>

static ucontext_t consumer, producer;
static char stack[1 << 16];
static long yielded;

static void numbers() {
    for (yielded = 0;; yielded++) swapcontext(&producer, &consumer);
}

int main(int, char **argv) {
    getcontext(&producer);
    producer.uc_stack = {stack, 0, sizeof stack};
    makecontext(&producer, numbers, 0);
    long sum = 0;
    for (long n = 0, count = atol(argv[1]); n < count; n++) {
        swapcontext(&consumer, &producer);
        sum += yielded;
    }
    printf("%ld\n", sum);
}
