#include "cases.h"

volatile long zero, one = 1, sink;
void *volatile kept;
char defined_elsewhere[4];

int takes_two(int a, int b) { return a + b; }

void churn(void) {
    for (int i = 0; i < 100000; i++) {
        char *volatile p = malloc(i % 50 ? 16 + i % 48 : 8000);
        memset(p, '#', 16);
        free(p);
    }
}
