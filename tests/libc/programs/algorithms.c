#define _GNU_SOURCE
#include <complex.h>
#include <errno.h>
#include <fenv.h>
#include <math.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct item { int key; const char *name; char more[8]; };
static int by_key(const void *a, const void *b) { return *(int *)a - *(int *)b; }
static int by_text(const void *a, const void *b) { return strcmp(*(char **)a, *(char **)b); }
static int scaled(const void *a, const void *b, void *factor) { return by_key(a, b) * *(int *)factor; }
static int by_byte(const void *a, const void *b) { return *(char *)a - *(char *)b; }
static void visit(const void *node, VISIT when, int depth) {
    if (when == postorder || when == leaf) printf("%d ", **(int **)node);
    if (depth > 14) puts("unbalanced");
}

static void sort_and_search(void) {
    srand(1);
    for (int count = 0; count < 40; count += 3) {
        struct item items[40];
        char *names[40], bytes[41] = "";
        int numbers[40], minus = -1;
        for (int i = 0; i < count; i++) {
            asprintf(&names[i], "n%d", rand() % 100);
            items[i] = (struct item){numbers[i] = rand() % 5, names[i]};
            bytes[i] = 'a' + rand() % 26;
        }
        qsort(items, count, sizeof *items, by_key);
        qsort(names, count, sizeof *names, by_text);
        qsort(bytes, count, 1, by_byte);
        qsort_r(numbers, count, sizeof *numbers, scaled, &minus);
        for (int i = 0; i < count; i++) printf("%d%s %s %d,", items[i].key, items[i].name, names[i], numbers[i]);
        struct item *found = bsearch(&(int){3}, items, count, sizeof *items, by_key);
        printf("%s %s\n", bytes, found ? found->name : "none");
    }
    void *root = 0;
    static int keys[600];
    for (int i = 0; i < 600; i++) keys[i] = i < 300 ? i : rand() % 400, tsearch(&keys[i], &root, by_key);
    for (int i = 0; i < 400; i++) putchar('0' + !!tdelete(&(int){rand() % 400}, &root, by_key));
    twalk(root, visit);
    printf("%d\n", !tfind(&(int){-1}, &root, by_key));
    hcreate(10);
    hsearch((ENTRY){"one", "first"}, ENTER);
    hsearch((ENTRY){"one", "second"}, ENTER);
    printf("%s %d\n", (char *)hsearch((ENTRY){"one"}, FIND)->data, !hsearch((ENTRY){"two"}, FIND));
    hdestroy();
}

static void calculate(void) {
    volatile double x = 2.5, zero = 0;
    int exponent;
    long double whole;
    double fraction = frexp(x * 100, &exponent);
    long double part = modfl(x, &whole);
    printf("%a %d %La %La %a %a %La\n", fraction, exponent, part, whole, jn(2, x), tgammaf(x), powl(x, x));
    printf("%ld %a %La %a\n", lroundl(x), nexttowardf(x, 9), fmal(x, x, x), nan(""));
    printf("%a ", lgamma(-x));
    printf("%d\n", signgam);
    errno = 0;
    x = log(zero);
    printf("%g %d\n", x, errno);
    x = 2.5;
    fenv_t saved;
    fegetenv(&saved);
    fesetround(FE_UPWARD);
    printf("%ld ", lrint(x));
    fesetenv(&saved);
    feclearexcept(FE_ALL_EXCEPT);
    feraiseexcept(FE_INVALID);
    printf("%ld %d\n", lrint(x), fetestexcept(FE_INVALID));
    fesetenv(FE_DFL_ENV);

    double complex z = cpow(x + I, x * I);
    float complex small = cpowf(x + I, csqrtf(x * I));
    long double complex large = cpowl(x + I, cexpl(x * I));
    printf("%a %a %a %a %La %La %La\n", creal(z), cabs(z), crealf(small), cargf(small), creall(large), cimagl(large), cabsl(large));
    volatile double parts[] = {0, -2, 3, INFINITY, NAN};
    for (int i = 0; i < 625; i++) {
        double complex a = CMPLX(parts[i % 5], parts[i / 5 % 5]), b = CMPLX(parts[i / 25 % 5], parts[i / 125]);
        double complex results[] = {a * b, a / b, (float complex)a / (float complex)b, (long double complex)a / b};
        for (int k = 0; k < 8; k++) {
            double value = ((double *)results)[k];
            printf("%.5g ", isnan(value) ? 99 : value + 0.0);
        }
        puts("");
    }
}

int main(void) {
    sort_and_search();
    calculate();
    struct triple { const char *text; long a, b; } shared = {"old", 1, 2}, seen = shared, wanted = {"new"};
    printf("%d ", __atomic_compare_exchange(&shared, &seen, &wanted, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST));
    __atomic_exchange(&shared, &seen, &wanted, __ATOMIC_SEQ_CST);
    printf("%s %s\n", shared.text, wanted.text);
}
