#include "cases.h"

struct pair { int first, second; };
struct node { struct node *next; long value; };

CASE(heap_read_one_past) {
    char *p = calloc(5, 1);
    sink = p[4 + one]; // out-of-bounds
}
CASE(heap_write_one_past) {
    char *p = malloc(17);
    p[16 + one] = 1; // out-of-bounds
}
CASE(heap_write_one_before) {
    char *p = malloc(16);
    p[-one] = 1; // out-of-bounds
}
CASE(heap_read_its_header) {
    long *p = malloc(16);
    sink = p[-2]; // out-of-bounds
}
CASE(heap_constant_index_dead_store) {
    int *p = malloc(8);
    p[2] = 1; // out-of-bounds
}
CASE(heap_unused_load) {
    int *p = malloc(8);
    int unused = p[2]; // out-of-bounds
}
CASE(heap_short_straddles_the_end) {
    char *p = malloc(3);
    *(short *)(p + 2) = 1; // out-of-bounds
}
CASE(heap_long_straddles_the_end) {
    char *p = malloc(15);
    sink = *(long *)(p + 7 + one); // out-of-bounds
}
CASE(heap_long_straddles_the_start) {
    char *p = malloc(16);
    sink = *(long *)(p - one); // out-of-bounds
}
CASE(heap_double) {
    double *p = malloc(23);
    p[2] = 1.5; // out-of-bounds
}
CASE(heap_float) {
    float *p = malloc(8);
    sink = p[1 + one]; // out-of-bounds
}
CASE(heap_long_double) {
    long double *p = malloc(9);
    *p = one; // out-of-bounds
}
CASE(heap_int128) {
    __int128 *p = malloc(15);
    *p = one; // out-of-bounds
}
CASE(heap_vector) {
    typedef int four __attribute__((vector_size(16)));
    four *p = malloc(28);
    p[one] = (four){1, 2, 3, 4}; // out-of-bounds
}
CASE(heap_pointer_store) {
    void **p = malloc(12);
    p[one] = p; // out-of-bounds
}
CASE(heap_pointer_load) {
    void **p = malloc(12);
    kept = p[one]; // out-of-bounds
}
CASE(heap_bit_field) {
    struct bits { long pad; unsigned flag : 1; } *p = malloc(8);
    p->flag = 1; // out-of-bounds
}
CASE(heap_second_field_of_a_short_object) {
    struct pair *p = HIDE((struct pair *)malloc(4));
    p->first = 1;
    p->second = 2; // out-of-bounds
}
CASE(heap_struct_assignment) {
    struct node *p = malloc(15), whole = {0, one};
    *p = whole; // out-of-bounds
}
CASE(heap_empty_object) {
    char *p = malloc(zero);
    *p = 1; // out-of-bounds
}
CASE(heap_large_object) {
    char *p = malloc(3000001);
    p[3000000] = 1;
    p[3000000 + one] = 1; // out-of-bounds
}
CASE(heap_aligned_object) {
    char *p = aligned_alloc(4096, 4096);
    p[4095 + one] = 1; // out-of-bounds
}
CASE(heap_flexible_member) {
    struct text { int length; char bytes[]; } *p = malloc(sizeof *p + 3);
    p->bytes[2 + one] = 0; // out-of-bounds
}
CASE(heap_lands_in_a_neighbour) {
    char *a = malloc(32), *b = malloc(32);
    a[(intptr_t)b - (intptr_t)a + zero] = 1; // out-of-bounds
}
CASE(heap_index_of_the_largest_long) {
    char *p = malloc(8);
    sink = *(long *)(p + (LONG_MAX - zero)); // out-of-bounds
}
CASE(heap_access_wraps_past_zero) {
    char *p = malloc(8);
    sink = *(long *)(p - (uintptr_t)p - 4 * one); // out-of-bounds
}
CASE(heap_index_of_four_gigabytes) {
    char *p = malloc(8);
    p[one << 32] = 1; // out-of-bounds
}
CASE(heap_loop_runs_one_too_far) {
    int n = 99 + one, *p = malloc(n * sizeof *p);
    for (int i = 0; i <= n; i++)
        p[i] = i; // out-of-bounds
}
CASE(heap_loop_runs_down_too_far) {
    int *p = malloc(400);
    for (int i = 98 + one; i >= -1; i--)
        p[i] = i; // out-of-bounds
}
CASE(heap_scan_without_a_terminator) {
    char *p = memset(malloc(40), 'x', 40);
    while (*p) // out-of-bounds
        p++;
}
CASE(heap_pointer_chosen_at_run_time) {
    char *big = malloc(64), *small = malloc(8), *p = one ? small : big;
    big[20] = 1;
    p[20] = 1; // out-of-bounds
}
CASE(heap_pointer_changes_in_a_loop) {
    char *p = malloc(64), *small = malloc(8);
    for (int i = 0; i < 2 + one; i++, p = small)
        p[20] = 1; // out-of-bounds
}
CASE(heap_shrunk_by_realloc) {
    char *p = realloc(malloc(100), 99);
    p[98 + one] = 1; // out-of-bounds
}
CASE(heap_capability_survives_realloc) {
    char **table = malloc(8);
    table[0] = malloc(4);
    table = realloc(table, 100000);
    table[0][3] = 1;
    table[0][4] = 1; // out-of-bounds
}
CASE(heap_atomic_add) {
    int *p = malloc(4);
    __atomic_fetch_add(p + one, 1, __ATOMIC_SEQ_CST); // out-of-bounds
}
CASE(heap_atomic_pointer_exchange) {
    void **p = malloc(8);
    kept = __atomic_exchange_n(p + one, p, __ATOMIC_SEQ_CST); // out-of-bounds
}

CASE(freed_read) {
    int *p = calloc(1, 4);
    free(p);
    sink = *p; // use-after-free
}
CASE(freed_write_after_a_good_one) {
    int *p = malloc(4);
    *p = 1;
    free(p);
    *p = 2; // use-after-free
}
CASE(freed_through_an_alias) {
    int *p = calloc(2, 4), *alias = HIDE(p);
    sink = p[0];
    free(alias);
    sink = p[1]; // use-after-free
}
CASE(freed_on_one_branch) {
    int *p = HIDE((int *)calloc(2, 4));
    sink = p[0];
    if (one)
        free(p);
    sink = p[0]; // use-after-free
}
CASE(freed_in_an_earlier_iteration) {
    int *p = HIDE((int *)calloc(2, 4));
    for (int i = 0; i < 4 + one; i++) {
        p[1] = i; // use-after-free
        if (i == 2)
            free(p);
    }
}
CASE(freed_by_an_indirect_call) {
    int *p = calloc(2, 4);
    sink = p[0];
    HIDE(free)(p);
    sink = p[1]; // use-after-free
}
CASE(freed_while_walking_a_list) {
    struct node *head = calloc(1, sizeof *head);
    head->next = calloc(1, sizeof *head);
    for (struct node *n = HIDE(head); n; n = n->next) // use-after-free
        free(n);
}
CASE(freed_and_stored_in_the_heap) {
    struct node *a = malloc(sizeof *a);
    free(a->next = malloc(sizeof *a));
    churn();
    sink = a->next->value; // use-after-free
}
CASE(freed_large_object) {
    char *p = malloc(8 << 20);
    free(p);
    churn();
    p[4 << 20] = 1; // use-after-free
}
CASE(freed_by_realloc) {
    char *p = malloc(8);
    kept = realloc(p, 4096);
    *p = 1; // use-after-free
}
CASE(freed_source_of_memcpy) {
    char *p = malloc(32), copy[32];
    free(p);
    memcpy(copy, p, 32); // use-after-free
}
CASE(freed_string_given_to_libc) {
    char *p = strdup("text");
    free(p);
    sink = strlen(p); // use-after-free
}
CASE(closed_file) {
    FILE *file = tmpfile();
    fclose(file);
    fputc('x', file); // use-after-free
}

CASE(free_twice) {
    char *p = malloc(8);
    free(p);
    free(p); // invalid-free
}
CASE(free_twice_after_collections) {
    char *p = malloc(48);
    free(p);
    churn();
    free(p); // invalid-free
}
CASE(free_the_middle) {
    char *p = malloc(32);
    free(p + 16); // invalid-free
}
CASE(free_a_local) {
    char local[32];
    free(HIDE(local)); // invalid-free
}
CASE(free_a_global) {
    static char global[32];
    free(HIDE(global)); // invalid-free
}
CASE(free_a_literal) {
    free(HIDE("text")); // invalid-free
}
CASE(free_a_function) {
    free(HIDE(churn)); // invalid-free
}
CASE(free_a_number) {
    free((void *)(one << 40)); // invalid-free
}
CASE(realloc_what_is_freed) {
    char *p = malloc(8);
    free(p);
    kept = realloc(p, 16); // invalid-free
}

CASE(heap_every_byte_is_usable) {
    long sum = 0;
    for (int size = 0; size < 300; size++) {
        unsigned char *p = malloc(size);
        for (int i = 0; i < size; i++)
            p[i] = i;
        for (unsigned char *end = p + size; end != p;)
            sum += *--end;
        free(p);
    }
    free(NULL);
    printf("%ld\n", sum);
}
CASE(heap_pointer_leaves_and_returns) {
    int *p = calloc(4, sizeof *p), *far = HIDE(p - 1000000);
    far[1000003] = 7;
    printf("%d\n", p[3]);
}
CASE(heap_guarded_access_is_not_hoisted) {
    int *p = HIDE((int *)calloc(1, 4));
    long sum = 0;
    for (int i = 0; i < 9 + one; i++)
        if (i > 20 * one)
            sum += p[5];
    printf("%ld\n", sum);
}
CASE(heap_list_survives_collections) {
    struct node *head = NULL;
    for (int i = 0; i < 1000; i++) {
        struct node *n = malloc(sizeof *n);
        *n = (struct node){head, i};
        head = n;
    }
    churn();
    long sum = 0;
    for (; head; head = head->next)
        sum += head->value;
    printf("%ld\n", sum);
}
CASE(heap_impossible_sizes) {
    printf("%d %d\n", !HIDE((char *)malloc(-one)), !HIDE((char *)calloc(one << 40, one << 40)));
}
