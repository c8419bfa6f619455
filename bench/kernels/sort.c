#include <stdio.h>
#include <stdlib.h>

static void sort(long *a, long low, long high) {
    while (low < high) {
        long pivot = a[(low + high) >> 1], i = low, j = high;
        while (i <= j) {
            while (a[i] < pivot) i++;
            while (a[j] > pivot) j--;
            if (i > j) break;
            long moved = a[i];
            a[i++] = a[j];
            a[j--] = moved;
        }
        sort(a, low, j);
        low = i;
    }
}

int main(int argc, char **argv) {
    long n = atol(argv[1]), *a = malloc(n * sizeof *a);
    unsigned long state = 1;
    for (long i = 0; i < n; i++) {
        state = state * 6364136223846793005 + 1442695040888963407;
        a[i] = state >> 33;
    }
    sort(a, 0, n - 1);
    printf("%ld\n", a[n >> 1]);
}
