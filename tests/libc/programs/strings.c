#define _GNU_SOURCE
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

static unsigned seed = 1;
static unsigned next(unsigned limit) { return (seed = seed * 1103515245 + 12345) / 65536 % limit; }
static int sign(int n) { return (n > 0) - (n < 0); }
static long at(const void *found, const void *start) { return found ? (char *)found - (char *)start : -1; }

/* In an object of exactly its size, so that reading on is a fault. */
static char *random_text(const char *letters, unsigned longest) {
    unsigned length = next(longest + 1);
    char *text = malloc(length + 1);
    for (unsigned i = 0; i < length; i++) text[i] = letters[next(strlen(letters))];
    text[length] = 0;
    return text;
}

static wchar_t *widened(const char *text) {
    size_t size = strlen(text) + 1;
    wchar_t *wide = malloc(size * sizeof *wide);
    while (size--) wide[size] = (unsigned char)text[size];
    return wide;
}

static void search(const char *a, const char *b, int c, size_t n) {
    printf("%zu %zu %d %d %d %d ", strlen(a), strnlen(a, n), sign(strcmp(a, b)), sign(strncmp(a, b, n)),
           sign(strcasecmp(a, b)), sign(strncasecmp(a, b, n)));
    printf("%ld %ld %ld %ld %ld %ld %zu %zu %ld\n", at(strchr(a, c), a), at(strrchr(a, c), a),
           at(strchrnul(a, c), a), at(strstr(a, b), a), at(strcasestr(a, b), a), at(strpbrk(a, b), a),
           strspn(a, b), strcspn(a, b), at(memmem(a, strlen(a), b, strlen(b)), a));
    printf("%d ", sign(memcmp(a, b, strnlen(a, strlen(b) + 1))));
    wchar_t *x = widened(a), *y = widened(b);
    printf("%zu %d %d %ld %ld %ld %ld %zu %zu\n", wcslen(x), sign(wcscmp(x, y)), sign(wcsncasecmp(x, y, n)),
           at(wcschr(x, c), x), at(wcsrchr(x, c), x), at(wcsstr(x, y), x), at(wcspbrk(x, y), x),
           wcsspn(x, y), wcscspn(x, y));
}

static void copy(const char *a, const char *b, size_t n) {
    char buffer[64], *rest, *token;
    memset(buffer, '.', sizeof buffer);
    printf("%ld ", at(stpncpy(buffer, a, n), buffer));
    for (int i = 0; i < 12; i++) putchar(buffer[i] ? buffer[i] : '0');
    printf(" %s", strncat(strcat(strcpy(buffer, a), b), a, n));
    printf(" %s %ld", strndup(a, n), at(memccpy(buffer, a, 'b', strlen(a)), buffer));
    for (token = strtok_r(strdup(a), b, &rest); token; token = strtok_r(0, b, &rest)) printf(" [%s]", token);
    for (token = strtok(strdup(a), b); token; token = strtok(0, b)) printf(" (%s)", token);
    for (rest = strdup(a); (token = strsep(&rest, b));) printf(" <%s>", token);
    wchar_t *left, *word = wcstok(widened(a), widened(b), &left);
    for (; word; word = wcstok(0, widened(b), &left)) printf(" {%ls}", word);
    puts("");
}

static void parse(const char *text, int base) {
    char *end = 0;
    wchar_t *wide = widened(text), *wide_end;
    errno = 0;
    long integer = strtol(text, &end, base);
    printf("'%s' %ld %ld %d", text, integer, at(end, text), errno);
    double real = strtod(text, &end);
    printf(" %a %ld %d %d", real, at(end, text), errno, atoi(text));
    long double longer = wcstold(wide, &wide_end);
    printf(" %La %ld %ju\n", longer, at(wide_end, wide), strtoumax(text, 0, base));
}

int main(void) {
    for (int i = 0; i < 400; i++) {
        char *a = random_text(i % 8 ? "abAB\xe9" : "aaaaaaaaaaaaaaaaaaaab", i % 8 ? 6 : 1500);
        char *b = random_text("abB", 3);
        int c = "ab\0z\xe9"[next(5)];
        size_t n = next(8);
        search(a, b, c, n);
        /* Two that agree for a while, and end near a page's end. */
        char *page = aligned_alloc(4096, 8192), *twin = page + 4096 - next(24);
        strcpy(twin, random_text("ab", 20));
        char *other = strdup(twin);
        if (*other) other[next(strlen(other))] = 'a';
        search(twin, other, c, 3 * n);
        if (i % 8) copy(a, b, n);
    }
    const int bases[] = {0, 2, 8, 10, 16, 36, 1, 37};
    for (int i = 0; i < 3000; i++) parse(random_text(" +-0019.,xXepfinfan()", 8), bases[i % 8]);
    const char *numbers[] = {"infinity", "-INFINITE", "nan(a_1)z", "nan(a", "0x1.8p-2q", "1e999", "0x", "1e+",
                             "99999999999999999999", "\t\n 0x.8", "zz9"};
    for (int i = 0; i < 11; i++) parse(numbers[i], i % 2 ? 0 : 36);
    char many[2000];
    memset(many, '0', sizeof many);
    strcpy(many + 1990, "17.5");
    printf("%ld %g\n", atol(many), atof(many));

    /* No terminator, and none is needed. */
    char *bare = memcpy(malloc(4), "12 x", 4);
    printf("%ld %g %zu %d %ld %ld %zu %.4s\n", strtol(bare, 0, 10), atof(bare), strnlen(bare, 4),
           strncmp(bare, "12 x", 4), at(strchr(bare, 'x'), bare), at(memchr(bare, 'x', 99), bare),
           strspn(bare, "12"), bare);

    for (int i = 0; i < 200; i++) {
        char *path = random_text("//a.", 6);
        printf("'%s' %s %s\n", path, dirname(strdup(path)), basename(strdup(path)));
    }
    for (int c = -128; c < 256; c++)
        printf("%d %d %d %d %d\n", (*__ctype_b_loc())[c], (*__ctype_toupper_loc())[c], (tolower)(c),
               (isalpha)(c), (ispunct)(c));
    div_t small = (div)(-7, 2);
    ldiv_t large = (ldiv)(7, -2);
    printf("%d %d %ld %ld %s %d\n", small.quot, small.rem, large.quot, large.rem, strerror(ENOENT), (toupper)(999));
}
