/* Allocates the given number of bytes in objects of many sizes, writes to every page of each, and
   keeps the latest thousand. It frees the others, or with "leak" just forgets them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { KEPT = 1000 };

int main(int count, char **args) {
    static char *kept[KEPT];
    int leaks = strcmp(args[1], "leak") == 0;
    unsigned long seed = 1, sum = 0;
    for (long left = atol(args[count - 1]), i = 0; left > 0; i++) {
        seed = seed * 6364136223846793005u + 1442695040888963407u;
        long most = i % 100000 == 0 ? 4 << 20 : i % 1000 == 0 ? 200000 : i % 20 == 0 ? 8000 : 400;
        long size = 1 + (seed >> 33) % most;
        char **slot = &kept[i % KEPT];
        if (*slot) sum += **slot;
        if (!leaks) free(*slot);
        if (!(*slot = malloc(size))) return 1;
        for (long at = 0; at < size; at += 4096) (*slot)[at] = i & 127;
        left -= size;
    }
    printf("%lu\n", sum);
}
