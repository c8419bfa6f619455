#include "cases.h"

static int table[10];
char initialised[5] = "four";
static const int constants[3] = {1, 2, 3};
static struct entry { const char *name; int *cell; } entries[] = {{"one", table + 9}, {"two"}};
extern char defined_elsewhere[100]; /* it has 4 bytes */
extern int missing __attribute__((weak));
static _Thread_local int per_thread[3] = {1, 2, 3};

CASE(global_write_one_past) {
    table[9 + one] = 1; // out-of-bounds
}
CASE(global_read_one_before) {
    sink = initialised[-one]; // out-of-bounds
}
CASE(global_constant_index) {
    initialised[5] = 1; // out-of-bounds
}
CASE(global_declared_larger_than_it_is) {
    defined_elsewhere[50] = 1; // out-of-bounds
}
CASE(global_through_an_initialised_pointer) {
    *entries[zero].cell = 1;
    entries[zero].cell[1] = 1; // out-of-bounds
}
CASE(global_with_a_masked_index) {
    table[(one * 12) & 15] = 1; // out-of-bounds
}
CASE(global_with_a_byte_index) {
    static char counts[255];
    counts[(unsigned char)-one]++; // out-of-bounds
}
CASE(constant_read_one_past) {
    sink = constants[3]; // out-of-bounds
}
CASE(literal_read_one_past) {
    sink = "abc"[3 + one]; // out-of-bounds
}
CASE(thread_local_one_past) {
    per_thread[2 + one] = 1; // out-of-bounds
}
CASE(environment_one_past) {
    char *value = getenv("PATH");
    sink = value[strlen(value) + 1]; // out-of-bounds
}
CASE(code_read_as_data) {
    sink = *(char *)HIDE(churn); // out-of-bounds
}
CASE(inside_a_file) {
    sink = *(int *)stdout; // out-of-bounds
}

CASE(literal_written) {
    HIDE("text")[0] = 'n'; // read-only
}
CASE(constant_written) {
    ((int *)constants)[1] = 5; // read-only
}
CASE(constant_written_after_a_read) {
    int *p = (int *)HIDE(constants);
    sink = p[1];
    p[1] = 5; // read-only
}
CASE(constant_pointer_written) {
    static char *const names[] = {"a"};
    *(char **)HIDE(names) = "b"; // read-only
}
CASE(constant_filled) {
    memset((void *)HIDE(constants), 0, 4); // read-only
}
CASE(literal_given_to_strcpy) {
    strcpy(HIDE("long enough"), "short"); // read-only
}
CASE(constant_swapped_atomically) {
    __sync_bool_compare_and_swap((int *)HIDE(constants), 7, 8); // read-only
}

CASE(null_read) {
    sink = *(int *)HIDE((int *)0); // null-pointer
}
CASE(null_constant_written) {
    *(int *)0 = 1; // null-pointer
}
CASE(null_with_a_large_offset) {
    HIDE((char *)0)[1 << 30] = 1; // null-pointer
}
CASE(null_in_a_global) {
    *entries[one].cell = 1; // null-pointer
}
CASE(null_tested_on_the_other_branch) {
    int *p = HIDE((int *)0);
    if (zero)
        *p = 1;
    *p = 2; // null-pointer
}
CASE(null_from_memset) {
    struct entry *e = HIDE(entries);
    memset(e, 0, sizeof *e);
    sink = *HIDE(e)->name; // null-pointer
}
CASE(null_from_fresh_memory) {
    sink = **(char **)HIDE((char **)malloc(8)); // null-pointer
}
CASE(null_given_to_libc) {
    sink = strlen(HIDE((char *)0)); // null-pointer
}
CASE(weak_symbol_that_is_missing) {
    sink = missing; // null-pointer
}

CASE(divide_by_zero) {
    sink = 7 / (int)zero; // division-by-zero
}
CASE(unused_remainder_by_zero) {
    unsigned long unused = 7ul % zero; // division-by-zero
}
CASE(divide_int128_by_zero) {
    sink = ((__int128)one << 100) / zero; // division-by-zero
}
CASE(unreachable_is_reached) {
    if (one)
        __builtin_unreachable(); // unreachable
}

CASE(globals_keep_the_heap_alive) {
    entries[1].name = strdup("on the heap");
    churn();
    printf("%s %s %d\n", entries[0].name, entries[1].name, &missing == NULL);
}
static int order[3], constructed;
__attribute__((constructor(200))) static void second(void) { order[constructed++] = 2; }
__attribute__((constructor(101))) static void first(void) { order[constructed++] = 1; }
__attribute__((destructor)) static void last(void) {
    if (order[2])
        puts("destructor");
}
static void at_exit(void) { puts("atexit"); }
CASE(constructors_and_destructors) {
    printf("%d %d\n", order[0], order[1]);
    order[2] = 1;
    atexit(at_exit);
}
