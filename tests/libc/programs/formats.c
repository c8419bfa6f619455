#define _GNU_SOURCE
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

static unsigned seed = 1;
static unsigned next(unsigned limit) { return (seed = seed * 1103515245 + 12345) / 65536 % limit; }
#define PICK(...) ((const char *[]){__VA_ARGS__})[next(sizeof((const char *[]){__VA_ARGS__}) / 8)]

static void show(const char *format, ...) {
    char small[8] = "", *whole;
    va_list list, again;
    va_start(list, format);
    va_copy(again, list);
    errno = ENOENT;
    int length = vsnprintf(small, sizeof small, format, list);
    errno = ENOENT;
    if (vasprintf(&whole, format, again) < 0) whole = small[0] = 0;
    printf("%s: %d [%s] [%s]\n", format, length, small, whole);
}

static void print_at_random(void) {
    char format[40];
    int kind = next(5), star = next(9) - 4;
    const char *flags = PICK("", "", "", "-", "0", "+", " ", "#", "-0", "'");
    const char *width = PICK("", "", "1", "7", "30", "505"), *precision = PICK("", "", "", "", ".", ".0", ".3", ".25");
    const char *letters[] = {PICK("d", "i", "u", "x", "X", "o", "hd", "hhu", "c", "b"),
                             PICK("ld", "llu", "zx", "lX", "jd", "td", "qd", "Lx", "p"), PICK("f", "e", "G", "a", "lf"),
                             PICK("Lf", "Lg", "llf"), PICK("s", "s", "hs")};
    long number = (long)(seed * 2654435761u) << next(33);
    number >>= next(64);
    sprintf(format, "<%%%s%s%s%s|%s>", flags, width, precision, letters[kind], PICK("%*d", "%d"));
    if (kind == 0) show(format, (int)number | 1, star, 5);
    if (kind == 1) show(format, number, star, 5);
    if (kind == 2) show(format, number / 7.0, star, 5);
    if (kind == 3) show(format, number / 7.0L, star, 5);
    if (kind == 4) show(format, PICK("", "a", "some text", 0), star, 5);
}

static void scan(void) {
    int a = 0, b = 0, n = 0;
    signed char tiny = 0;
    short half = 0;
    long whole = 0;
    float f = 0;
    double d = 0;
    long double q = 0;
    char word[6] = "", rest[9] = "", two[2], *made = 0, *three = 0;
    wchar_t wide[4];
    int count = sscanf("1 0x2 -3 4 5 6.5 7e1 8.25", "%d %i %hhd %hd %zu %f %lg %Lf%n", &a, &b, &tiny, &half, &whole, &f, &d, &q, &n);
    printf("%d: %d %d %d %d %ld %g %g %Lg %d\n", count, a, b, tiny, half, whole, f, d, q, n);
    count = sscanf("hello x]y,zw tail abc 50%", "%s %[]xy],%2c %ms %ls %*d%%", word, rest, two, &made, wide);
    printf("%d: %s %s %.2s %s %ls\n", count, word, rest, two, made, wide);
    free(made);
    count = sscanf("abcdefgh", "%5s%3mc", word, &three);
    printf("%d: %s %.3s\n", count, word, three);
    count = sscanf("10 20", "%2$d %1$d", &a, &b);
    printf("%d: %d %d\n", count, a, b);
    printf("%d ", sscanf("", "%s", word));
    printf("%d ", sscanf("1 x", "%d %[0-9]", &a, word));
    printf("%d ", sscanf("1 2", "%d %y", &a));
    printf("%d %s\n", sscanf("1 ab", "%d %[ab", &a, word), word);
    count = swscanf(L"7 ab c d", L"%d %s %c %lc", &a, word, two, wide);
    printf("%d: %d %s %c %lc\n", count, a, word, two[0], wide[0]);
}

int main(void) {
    for (int i = 0; i < 5000; i++) print_at_random();
    show("%2$s %1$d %2$.2s %3$*1$d", 4, "text", 9);
    show("%3$d %2$Lg %1$d %4$Lg %5$s", 1, 2.5L, 3, 4.5L, "five");
    show("%%%5%%m %.*s|%.*s|", -1, "all", 2, "some");
    show("%y %-5! %d", 1);
    show("%ls %.2ls %S %lc %C", L"wide", L"wide", L"also", L'a', L'b');
    show("ends in %");
    show("%ld %d %lu %s", -9223372036854775807L - 1, -2147483647 - 1, -1L, "");
    show("");
    show("%c%-3c|%00d|%0-3d|%.100f|%f", 65, 66, 1, 2, 0.5, 1e300);

    char buffer[4000] = "start", format[3000] = "";
    signed char tiny;
    long whole;
    sprintf(buffer, "%s and more%hhn!%ln", buffer, &tiny, &whole);
    printf("%s %d %ld\n", buffer, tiny, whole);
    printf("%d %s\n", sprintf(buffer, "%2000d", 1), buffer + 1998);
    for (int i = 0; i < 500; i++) strcat(format, "%1$s");
    printf("%d %d\n", sprintf(buffer, format, "ab"), snprintf(0, 0, "%s%d", "abc", 1000));
    wchar_t wide[20];
    int length = swprintf(wide, 20, L"%d %.2s %ls %5.1f", 1, "narrow", L"wide", 2.25);
    printf("%d %ls %d\n", length, wide, swprintf(wide + 10, 3, L"%d", 1000));
    fflush(stdout);
    dprintf(1, "%s\n", "direct");
    scan();
}
