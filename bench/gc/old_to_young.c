/* old_to_young.uir, in C. */
#include "boehm.h"

typedef struct Cell {
    long value;
    struct Cell *rest;
} Cell;

static Cell *cons(long value, Cell *rest) {
    Cell *cell = GC_NEW(Cell);
    cell->value = value;
    cell->rest = rest;
    return cell;
}

static long sum(Cell *cell) {
    long sum = 0;
    for (; cell; cell = cell->rest) sum += cell->value;
    return sum;
}

static long step(Cell **table, long step, long index) {
    Cell *last = cons(step, NULL);
    long total = sum(cons(1, cons(2, cons(3, last))));
    if ((step & 7) == 0) table[index] = cons(index, last);
    else table[index]->rest = last;
    return total;
}

static long run(long steps) {
    enum { ENTRIES = 1 << 18 };
    Cell **table = GC_MALLOC(ENTRIES * sizeof(Cell *));
    for (long i = 0; i < ENTRIES; i++) table[i] = cons(i, NULL);
    long total = 0;
    for (unsigned long seed = 1; steps > 0; steps--) {
        seed = seed * 6364136223846793005u + 1442695040888963407u;
        total += step(table, steps, seed >> 46);
    }
    for (long i = 0; i < ENTRIES; i++) total += sum(table[i]);
    return total;
}
