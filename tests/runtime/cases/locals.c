#include "cases.h"

struct big { long words[8]; char *name; };

CASE(local_write_one_past) {
    char bytes[13];
    bytes[12 + one] = 1; // out-of-bounds
}
CASE(local_read_one_before) {
    int numbers[4] = {0};
    sink = numbers[-one]; // out-of-bounds
}
CASE(local_constant_index) {
    int numbers[4];
    numbers[4] = 1; // out-of-bounds
}
CASE(local_scalar_as_an_array) {
    int number = 1;
    sink = (&number)[one]; // out-of-bounds
}
CASE(local_read_as_a_wider_type) {
    int number = 1;
    sink = *(long *)&number; // out-of-bounds
}
CASE(local_last_row_of_a_matrix) {
    int matrix[3][3];
    matrix[2][2 + one] = 1; // out-of-bounds
}
static NOINLINE void fill(char *bytes, long count) {
    for (long i = 0; i < count; i++)
        bytes[i] = 'x'; // out-of-bounds
}
CASE(local_overrun_by_a_callee) {
    char bytes[24];
    fill(bytes, 200 * one);
}
CASE(local_that_escapes) {
    char bytes[24];
    HIDE(bytes)[24] = 1; // out-of-bounds
}
CASE(local_of_a_megabyte) {
    char bytes[1 << 20];
    bytes[one << 20] = 1; // out-of-bounds
}
CASE(local_aligned_to_a_page) {
    _Alignas(4096) char bytes[8];
    bytes[((uintptr_t)bytes & 4095) ? 0 : 7 + one] = 1; // out-of-bounds
}
CASE(compound_literal) {
    int *p = (int[]){1, 2, 3};
    sink = p[2 + one]; // out-of-bounds
}
CASE(variable_length_array) {
    int n = 4 + one, numbers[n];
    numbers[n] = 1; // out-of-bounds
}
CASE(alloca_one_past) {
    char *p = alloca(6 + one);
    p[7] = 1; // out-of-bounds
}
static NOINLINE long past_a_parameter(struct big copy) {
    return copy.words[8 + one]; // out-of-bounds
}
CASE(struct_parameter) { sink = past_a_parameter((struct big){0}); }

static NOINLINE int *address_of_a_local(void) {
    int local = 1, *p = &local;
    return p;
}
CASE(returned_local) {
    sink = *address_of_a_local(); // use-after-return
}
static inline __attribute__((always_inline)) void keep_a_local(void) {
    int local[2] = {1, 2};
    kept = local;
}
CASE(local_of_an_inlined_function) {
    keep_a_local();
    ((int *)kept)[1] = 3; // use-after-return
}
static NOINLINE void give_a_local(char **out) {
    char local[8];
    *out = local;
}
CASE(local_given_through_a_parameter) {
    char *p;
    give_a_local(&p);
    churn();
    *p = 1; // use-after-return
}
static NOINLINE char *from_alloca(void) { return alloca(8 * one); }
CASE(returned_alloca) {
    *from_alloca() = 1; // use-after-return
}
CASE(variable_length_array_after_its_scope) {
    char *p;
    {
        char bytes[8 * one];
        p = bytes;
    }
    *p = 1; // use-after-return
}
static NOINLINE long *address_of_a_parameter(struct big copy) { return HIDE(copy.words); }
CASE(returned_parameter) {
    sink = *address_of_a_parameter((struct big){0}); // use-after-return
}
static NOINLINE struct big local_in_a_struct(void) {
    char local[4];
    return (struct big){.name = local};
}
CASE(local_returned_within_a_struct) {
    *local_in_a_struct().name = 1; // use-after-return
}

static NOINLINE long deeper(long n) { return n < 0 ? 0 : deeper(n + 1) ^ deeper(n + 2); } // stack-overflow
CASE(endless_recursion) { sink = deeper(zero); }
static NOINLINE long wider(long n) { volatile char b[60000]; b[n % 9] = 1; return wider(n + 1) + b[one]; } // stack-overflow
CASE(endless_recursion_with_large_frames) { sink = wider(zero); }
CASE(variable_length_array_of_negative_size) {
    char bytes[-one]; // stack-overflow
    kept = bytes;
}
CASE(alloca_of_a_terabyte) {
    kept = alloca(one << 40); // stack-overflow
}

static NOINLINE long depth(long n) { return n ? depth(n - 1) * 3 % 1000003 + one : 0; }
CASE(deep_recursion) { printf("%ld\n", depth(150000)); }
struct link { struct link *up; int value; };
static NOINLINE long chain(struct link *up, int n) {
    struct link here = {up, n};
    if (n < 2000)
        return chain(HIDE(&here), n + 1) + 1;
    churn();
    long sum = 0;
    for (struct link *p = &here; p; p = p->up)
        sum += p->value;
    return sum;
}
CASE(locals_linked_through_frames) { printf("%ld\n", chain(NULL, 0)); }
CASE(variable_length_arrays_in_a_long_loop) {
    long sum = 0;
    for (int i = 0; i < 30000; i++) {
        char bytes[100 + i % 7 + (i % 100 ? 0 : 8000000 * one)];
        HIDE(bytes)[99] = i;
        sum += bytes[99];
    }
    printf("%ld\n", sum);
}
CASE(alloca_in_a_loop_gives_distinct_objects) {
    int *cells[5];
    for (int i = 0; i < 5; i++)
        *(cells[i] = alloca(sizeof(int))) = i;
    printf("%d %d\n", *cells[0], *cells[4]);
}
static NOINLINE struct big changed(struct big copy) {
    copy.words[7]++;
    copy.name++;
    return copy;
}
CASE(struct_by_value_is_a_copy) {
    struct big before = {.words[7] = 1, .name = "name"}, after = changed(before);
    printf("%ld %s %ld %s\n", before.words[7], before.name, after.words[7], after.name);
}

static jmp_buf back;
static NOINLINE void set_and_return(void) { sink = setjmp(back); }
CASE(longjmp_to_a_finished_frame) {
    set_and_return();
    longjmp(back, 1); // use-after-return
}
static NOINLINE void set_another_and_jump(void) {
    jmp_buf other;
    if (!setjmp(other))
        longjmp(back, 1); // use-after-return
}
CASE(longjmp_to_a_frame_whose_place_is_taken) {
    set_and_return();
    set_another_and_jump();
}
CASE(longjmp_without_setjmp) {
    longjmp(back, 1); // bad-argument
}
CASE(longjmp_to_an_overwritten_buffer) {
    if (!setjmp(back)) {
        memset(back, 0x41, sizeof back);
        longjmp(back, 1); // bad-argument
    }
}
CASE(setjmp_into_a_small_buffer) {
    sink = setjmp(malloc(8)); // out-of-bounds
}
static NOINLINE void keep_and_jump(void) {
    int local = 1;
    kept = &local;
    longjmp(back, 1);
}
CASE(local_of_a_frame_that_longjmp_left) {
    if (!setjmp(back))
        keep_and_jump();
    sink = *(int *)kept; // use-after-return
}
CASE(freed_between_setjmp_and_longjmp) {
    int *p = HIDE((int *)malloc(4));
    *p = 1;
    if (setjmp(back))
        *p = 2; // use-after-free
    free(p);
    longjmp(back, 1);
}
static NOINLINE void jump_with(int value) { longjmp(back, value); }
CASE(longjmp_again_and_again) {
    volatile int count = 0;
    char *text = strdup("still here");
    int value = setjmp(back);
    if (count++ == 2)
        churn();
    if (count < 5)
        jump_with(count - 1);
    printf("%d %d %s\n", value, count, text);
}
#define EIGHT(each) each(a) each(b) each(c) each(d) each(e) each(f) each(g) each(h)
static NOINLINE long opaque(long value) { return value + zero; }
CASE(values_used_only_after_longjmp_are_kept) {
#define BEFORE(name) char *name = strdup(#name);
#define AFTER(name) fputs(name, stdout);
    EIGHT(BEFORE)
    if (setjmp(back)) {
        EIGHT(AFTER)
        return;
    }
    /* These want the same registers and spill slots. */
#define TAKE(name) long name##1 = opaque(1), name##2 = opaque(2), name##3 = opaque(3);
#define USE(name) sink = opaque(name##1) + name##2 + name##3;
    EIGHT(TAKE)
    churn();
    EIGHT(USE)
    jump_with(1);
}
CASE(pointer_changed_after_setjmp_keeps_some_capability) {
    char *p = HIDE((char *)calloc(8, 1));
    if (setjmp(back))
        p[1000] = 1; // out-of-bounds
    EIGHT(TAKE)
    kept = p = calloc(16, 1);
    EIGHT(USE)
    jump_with(p[1] + 1);
}
static NOINLINE int nested(int level) {
    jmp_buf outer;
    memcpy(outer, back, sizeof outer);
    if (!setjmp(back))
        level ? nested(level - 1) : jump_with(1);
    printf("%d ", level);
    memcpy(back, outer, sizeof outer);
    jump_with(1);
    return 0;
}
CASE(jump_buffers_saved_by_copying) {
    if (!setjmp(back))
        nested(40);
}
CASE(setjmp_in_a_long_loop) {
    volatile long caught = 0;
    for (volatile long i = 0; i < 300000; i++)
        if (setjmp(back))
            caught++;
        else if (i % 3)
            jump_with(1);
    printf("%ld\n", caught);
}
