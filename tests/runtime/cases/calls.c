#include "cases.h"

#define AS(type, function) ((type)HIDE(function))

static int add(int a, int b) { return a + b; }
static int first_byte(const char *text) {
    return *text; // no-capability
}
CASE(integer_passed_for_a_pointer) { sink = AS(int (*)(long), first_byte)(one << 40); }
static long large_number(void) { return one << 40; }
CASE(integer_returned_for_a_pointer) {
    sink = *AS(char *(*)(void), large_number)(); // no-capability
}
static void nothing(void) {}
CASE(nothing_returned_for_a_pointer) {
    sink = *AS(char *(*)(void), nothing)(); // null-pointer
}
static void third_byte(char *text) {
    text[2] = 1; // out-of-bounds
}
CASE(adapted_call_keeps_bounds) { AS(void (*)(char *, int), third_byte)(malloc(2), 0); }
CASE(too_few_arguments) {
    sink = AS(int (*)(int), add)(1); // bad-call
}
CASE(floats_passed_for_integers) {
    sink = AS(int (*)(double, double), add)(1, 2); // bad-call
}
#define TIMES_TEN(x) x, x, x, x, x, x, x, x, x, x
#define TIMES_130(x) TIMES_TEN(TIMES_TEN(x)), TIMES_TEN(x), TIMES_TEN(x), TIMES_TEN(x)
CASE(too_many_arguments_to_adapt) {
    sink = AS(int (*)(TIMES_130(long)), add)(TIMES_130(1)); // bad-call
}
int takes_two(); /* and is defined with two */
CASE(too_few_arguments_in_a_direct_call) {
    sink = takes_two(1); // bad-call
}
CASE(heap_called) {
    AS(void (*)(void), (char *)calloc(64, 1))(); // bad-call
}
CASE(global_called) {
    static const unsigned char code[] = {0xc3};
    AS(void (*)(void), code)(); // bad-call
}
CASE(middle_of_a_function_called) {
    ((void (*)(void))((char *)HIDE(nothing) + 1))(); // bad-call
}
CASE(one_function_reached_from_another) {
    char *from = (char *)HIDE(nothing);
    ((void (*)(void))(from + ((char *)HIDE(churn) - from)))(); // bad-call
}
CASE(number_called) {
    ((void (*)(void))(one << 40))(); // bad-call
}
CASE(null_called) {
    HIDE((void (*)(void))0)(); // null-pointer
}
CASE(data_given_to_qsort) {
    int numbers[] = {2, 1};
    qsort(numbers, 2, sizeof(int), (void *)numbers); // bad-call
}
CASE(code_written) {
    *(char *)HIDE(nothing) = 0; // out-of-bounds
}

static NOINLINE long sum(int count, ...) {
    va_list list;
    long total = 0;
    va_start(list, count);
    while (count--)
        total += va_arg(list, long); // out-of-bounds
    va_end(list);
    return total;
}
CASE(one_variadic_argument_too_few) { sink = sum(3, 1l, 2l); }
static NOINLINE int variadic_text(int unused, ...) {
    va_list list;
    va_start(list, unused);
    return *va_arg(list, char *); // no-capability
}
CASE(variadic_integer_read_as_a_pointer) { sink = variadic_text(0, one << 40); }
static va_list saved;
static NOINLINE void save_arguments(int unused, ...) { va_start(saved, unused); }
static NOINLINE void pass_arguments(void) { save_arguments(0, 1l, 2l); }
CASE(variadic_arguments_after_their_call) {
    pass_arguments();
    sink = va_arg(saved, long); // use-after-return
}

CASE(extra_arguments_are_ignored) {
    printf("%d\n", AS(int (*)(int, double, int, char *), add)(1, 9.5, 2, "x"));
}
CASE(integers_of_other_widths) { printf("%d\n", (int)AS(long (*)(long, long), add)(-5, 3)); }
static float halve(float x) { return x / 2; }
CASE(double_passed_for_a_float) {
#ifdef __clang__ /* natively the bits would be misread */
    printf("%g\n", AS(double (*)(double), halve)(5));
#else
    printf("%g\n", halve(5));
#endif
}
static char *identity(char *p) { return p; }
CASE(integer_passed_through_a_pointer) { printf("%ld\n", AS(long (*)(long), identity)(42)); }
CASE(result_is_ignored) {
    AS(void (*)(char *), puts)("called");
    AS(int (*)(void), nothing)();
}
CASE(unprototyped_pointer) {
    printf("%d %s\n", AS(int (*)(), add)(3, 4), AS(char *(*)(), identity)("same"));
}
CASE(variadic_function_called_as_a_plain_one) {
    printf("%ld ", AS(long (*)(int, long, long), sum)(2, 10, 20));
    AS(int (*)(char *, char *, int), printf)("%s %d\n", "text", 7);
}
static double mix(char *text, double x, int n) { return x * n + strlen(text); }
CASE(plain_function_called_as_a_variadic_one) {
    printf("%g\n", AS(double (*)(char *, ...), mix)("abc", 1.5, 4));
}
static char *many(char *a, char *b, char *c, int d, char *e, float f, char *g, long h) {
    printf("%s%s%s%d%s%g%s%ld ", a, b, c, d, e, f, g, h);
    return g;
}
CASE(adapted_call_with_many_arguments) {
    typedef char *longer(char *, char *, char *, long, char *, float, char *, long, char *);
    puts(AS(longer *, many)("a", "b", "c", 4, "e", 6.5f, "g", 8, "unused"));
}
CASE(function_through_an_integer) {
    sink = (uintptr_t)add;
    printf("%d\n", ((int (*)(int, int))sink)(20, 22));
}
struct wide { char *name; long double weight; };
static NOINLINE void show(int count, ...) {
    va_list list, copy;
    va_start(list, count);
    va_copy(copy, list);
    vprintf("%s %g %d ", copy);
    va_arg(list, char *), va_arg(list, double), va_arg(list, int);
    struct wide last = va_arg(list, struct wide);
    printf("%s %Lg\n", last.name, last.weight);
}
CASE(variadic_arguments_of_every_class) { show(4, "text", 2.5, 3, (struct wide){"wide", 4.25L}); }
