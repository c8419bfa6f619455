/* Cases for test_programs.py, chosen by the first argument. */
#include <assert.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

static void *volatile sink;
static volatile size_t huge = SIZE_MAX;

static void make_garbage(long bytes) {
    for (; bytes > 0; bytes -= 48) memset(sink = malloc(48), 0xff, 48);
}

static unsigned next(unsigned long *seed) {
    return (*seed = *seed * 6364136223846793005u + 1) >> 33;
}

typedef struct Node {
    struct Node *next;
    size_t size;
    unsigned char bytes[];
} Node;

/* Lists whose nodes are made, resized, freed and dropped at random, and checked at each visit. */
static void *shuffle_lists(void *start) {
    Node *lists[16] = {0};
    unsigned long seed = (uintptr_t)start;
    for (int step = 0; step < 3000; step++) {
        Node **list = &lists[next(&seed) % 16], *node = *list;
        for (Node *at = node; at; at = at->next)
            assert(at->bytes[0] == (at->size & 255) && at->bytes[at->size - 1] == at->bytes[0]);
        size_t size = 1 + next(&seed) % (step % 50 ? 300 : 90000);
        int action = next(&seed) % 16;
        if (node && action < 3) {
            *list = node->next;
            free(node);
        } else if (action == 3) {
            *list = NULL;
        } else {
            int resizes = node && action < 8;
            Node *made = realloc(resizes ? node : NULL, sizeof(Node) + size);
            if (!resizes) {
                assert(!made->next && !made->bytes[size - 1]);
                made->next = node;
            }
            memset(made->bytes, made->size = size, size);
            *list = made;
        }
    }
    return NULL;
}

static void lists(void) { shuffle_lists((void *)1); }

static void threads(void) {
    pthread_t started[4];
    for (long i = 0; i < 4; i++) assert(!pthread_create(&started[i], 0, shuffle_lists, (void *)i));
    for (int i = 0; i < 4; i++) pthread_join(started[i], NULL);
}

static void exposed(void) {
    static int global = 7;
    static volatile uintptr_t hidden[100];
    for (int i = 0; i < 100; i++) {
        int *cell = i ? malloc(sizeof *cell) : &global;
        *cell = i + 7;
        hidden[i] = ~(uintptr_t)cell;
    }
    make_garbage(40 << 20);
    for (int i = 0; i < 100; i++) assert(*(int *)~hidden[i] == i + 7);
}

static void failures(void) {
    char *kept = strdup("kept");
    assert(!(sink = malloc(huge)) && errno == ENOMEM);
    assert(!(sink = malloc(huge >> 20)) && !(sink = calloc(huge / 2 + 2, 2)));
    assert(!(sink = realloc(kept, huge)) && !(sink = reallocarray(kept, huge / 4 + 2, 4)));
    assert(!strcmp(kept, "kept") && malloc_usable_size(kept) == 5);
    void *made;
    assert(posix_memalign(&made, 24, 8) == EINVAL && posix_memalign(&made, 64, huge) == ENOMEM);
    for (size_t align = 8; align <= 1 << 22; align *= 2) {
        assert(!posix_memalign(&made, align, 100) && (uintptr_t)made % align == 0);
        free(made);
        assert((uintptr_t)(made = aligned_alloc(align, align)) % align == 0);
        free(made);
    }
    assert((sink = malloc(0)) && !realloc(sink, 0));
}

static void grow_by_steps(void) {
    static int target = 5;
    int **array = NULL, moves = 0;
    for (size_t count = 1; count <= 500000; count++) {
        int **grown = realloc(array, count * sizeof *array);
        moves += count > 5000 && grown != array;
        assert(!grown[count - 1]);
        (array = grown)[count - 1] = &target;
    }
    for (size_t index = 0; index < 500000; index++) assert(*array[index] == 5);
    assert(moves < 100);
}

/* Run with a heap limit, or a capped address space. */
static void exhaust(void) {
    for (int round = 0; round < 3; round++) {
        static Node *list;
        long count = 0;
        for (Node *node; (node = malloc(1000)); list = node, count++) node->next = list;
        assert(errno == ENOMEM);
        for (Node *rest; list; list = rest) rest = list->next, free(list);
        printf("%ld\n", count / 1000);
    }
}

static void dropped_mappings(void) {
    for (int i = 0; i < 200; i++) {
        sink = mmap(NULL, 300000, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memset(sink = malloc(300000), 1, 300000);
    }
}

static long page_faults(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt;
}

static void mostly_untouched(void) {
    enum { COUNT = 1 << 27, APART = 9999991 };
    int **table = calloc(COUNT, sizeof *table);
    for (long at = COUNT - 1; at >= 0; at -= APART) *(table[at] = malloc(48)) = at;
    long faults = page_faults();
    make_garbage(60 << 20);
    assert(page_faults() - faults < COUNT / 512 / 4); /* of its shadow's pages */
    for (long at = COUNT - 1; at >= 0; at -= APART) assert(*table[at] == at);
}

static void stale_after_reuse(void) {
    char **holder = malloc(sizeof *holder);
    free(sink = *holder = malloc(48));
    make_garbage(100 << 20);
    putchar(**(char *volatile *)holder);
}

static void stale_after_large_realloc(void) {
    char *volatile old = malloc(100000);
    sink = realloc(old, 100001);
    putchar(*old);
}

static void stale_huge(void) {
    char *volatile old = malloc(50 << 20);
    free(old);
    make_garbage(40 << 20);
    old[40 << 20] = 1;
}

static void free_twice(void) { free(sink = malloc(0)), free(sink); }
static void free_inside(void) { free(sink = (char *)malloc(64) + 16); }
static void free_global(void) { free(sink = (void *)&huge); }
static void free_local(void) { free(sink = (char[8]){0}); }
static void realloc_freed(void) { free(sink = malloc(40000)), sink = realloc(sink, 8); }

#define CASE(name) if (!strcmp(args[count - 1], #name)) return name(), 0

int main(int count, char **args) {
    CASE(lists);
    CASE(threads);
    CASE(exposed);
    CASE(failures);
    CASE(grow_by_steps);
    CASE(exhaust);
    CASE(dropped_mappings);
    CASE(mostly_untouched);
    CASE(stale_after_reuse);
    CASE(stale_after_large_realloc);
    CASE(stale_huge);
    CASE(free_twice);
    CASE(free_inside);
    CASE(free_global);
    CASE(free_local);
    CASE(realloc_freed);
    return 2;
}
