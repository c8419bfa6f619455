/* One library for most of the tests, so that it is compiled once. */
#include <complex.h>
#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ANSWER (6 * 7)
#define MASK 0xFFFFFFFFFFFFFFFFul
#define HALF 0.5f
#define GREETING "hel" "lo"
#define LETTER 'x'
#define NOWHERE ((void *)-1)
#define NOTHING NULL
#define plus add
#define NOT_CONSTANT counter
#define A_TYPE unsigned
#define BEGIN {
#define OPEN (BEGIN
#define AFTER_THE_ODD_ONES sizeof(struct point)

enum colour { RED, GREEN = -5 };
struct point { int x, y; };
typedef struct { float x, y, z; } vector;
struct mixed { double weight; const char *name; };
struct big { long items[4]; struct point corner; };
struct flags { unsigned low : 3; int high : 13; bool on : 1; union { int i; float f; }; };
struct node { struct node *next; int value; char label[4]; };
struct stream { const unsigned char *in; unsigned char *out; int (*step)(int); };

int counter = 3;
const int fixed = 9;
int table[3] = {1, 2, 3};
const char *motto = "safe";
struct point origin = {4, 5};
int started;
__attribute__((constructor)) static void start(void) { started++; }
static int hidden(void) { return 1; }

int add(int left, int right) { return left + right; }
int bump(void) { return ++counter; }
signed char same_s8(signed char v) { return v; }
uint8_t same_u8(uint8_t v) { return v; }
short same_s16(short v) { return v; }
uint16_t same_u16(uint16_t v) { return v; }
int same_s32(int v) { return v; }
unsigned same_u32(unsigned v) { return v; }
long same_s64(long v) { return v; }
uint64_t same_u64(uint64_t v) { return v; }
__int128 same_s128(__int128 v) { return v; }
bool same_bool(bool v) { return v; }
float half(float v) { return v / 2; }
long double twice(long double v) { return v * 2; }
double complex conjugate(double complex v) { return __builtin_complex(__real__ v, -__imag__ v); }
int old_style(s, f) short s; float f; { return s + f; }
double many(int a, int b, int c, int d, int e, int f, int g, const int *h, int i, double j,
            double k, double l, double m, double n, double o, double p, double q, float r) {
    return a + 2*b + 3*c + 4*d + 5*e + 6*f + 7*g + 8**h + 9*i + 10*j + 11*k + 12*l + 13*m + 14*n
        + 15*o + 16*p + 17*q + 18*r;
}

struct point flip(struct point p) { return (struct point){p.y, p.x}; }
vector scale(vector v, float by) { return (vector){v.x * by, v.y * by, v.z * by}; }
struct mixed skip(struct mixed m) { return (struct mixed){m.weight + 1, m.name + 1}; }
struct big grow(struct big b) { b.items[3] += b.corner.y; return b; }
long crowded(long a, long b, long c, long d, long e, long f, struct point p) { return f + p.y; }
int flags_sum(const struct flags *f) { return f->low + f->high + f->on + f->i; }

long sum_bytes(const unsigned char *p, long n) { long s = 0; while (n--) s += p[n]; return s; }
size_t length(const char *s) { return strlen(s); }
void fill(char *p, int byte, long n) { memset(p, byte, n); }
double total(const double *p, int n) { double s = 0; while (n--) s += p[n]; return s; }
void add_into(int *out, int *a, int *b, int n) { while (n--) out[n] = a[n] + b[n]; }
bool same_place(const void *a, const void *b) { return a == b; }
void divide(int a, int b, int *quotient, const char **note) { *quotient = a / b; *note = "done"; }
int count_words(const char **words) { int n = 0; while (words[n]) n += length(words[n]) > 0; return n; }
static const unsigned char *kept;
void keep(const unsigned char *p) { kept = p; }
int use_kept(void) { return *kept; }
void pump(struct stream *s) { *s->out++ = s->step(*s->in++); }

struct node *chain(int n) {
    struct node *head = NULL;
    while (n--) {
        struct node *made = malloc(sizeof *made);
        *made = (struct node){head, n, "abc"};
        head = made;
    }
    return head;
}
void *try_malloc(size_t size) { return malloc(size); }
char *format(const char *template, ...) {
    static char text[100];
    va_list rest;
    va_start(rest, template);
    vsnprintf(text, sizeof text, template, rest);
    va_end(rest);
    return text;
}
void set_first(int unused, ...) { va_list r; va_start(r, unused); *va_arg(r, char *) = 7; va_end(r); }

int apply(int (*f)(int), int x) { return f(x) + 1; }
int negate(int x) { return -x; }
int (*chooser(void))(int) { return negate; }
double describe(double (*f)(const char *, double, struct point *)) {
    struct point p = {1, 2};
    return f("text", 1.5, &p) + p.x;
}
static int (*handler)(int);
void on_event(int (*f)(int)) { handler = f; }
int fire(int x) { return handler(x); }
long misuse(int (*f)(int)) { return ((long (*)(void *))f)(&counter); }
void sort(int *p, size_t n, int (*order)(const int *, const int *)) {
    qsort(p, n, sizeof *p, (int (*)(const void *, const void *))order);
}
static jmp_buf escape;
int guarded(int (*f)(int)) { return setjmp(escape) ? -1 : f(0); }
void jump(void) { longjmp(escape, 1); }

static int inner(const int *p, int i) { return p[i]; }
int outer(int i) { int local[2] = {1, 2}; return inner(local, i); }
int scribble(char *p) { p[0] = 1; return *(volatile int *)NULL; }
void give_up(void) { abort(); }
void quit(int status) { exit(status); }
int recurse(int n) { volatile int here = n; return recurse(n + 1) + here; }
void spin(void) { for (;;); }
void wait_for(volatile int *flag) { flag[1] = 1; while (!flag[0]); }
int slow_bump(void) { int seen = counter; for (volatile int i = 0; i < 2000; i++); return counter = seen + 1; }
int open_file(const char *path) { int fd = open(path, O_RDONLY); return fd < 0 ? -errno : fd; }
int try_fork(void) { return fork() < 0 ? -errno : 0; }
const char *rest(const char *s) { return s + 1; }
int through(void *p) { return **(int **)p; }
void plant(void *p) { *(int **)p = &counter; }
