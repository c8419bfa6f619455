/* Time, locales, wide characters, patterns and the environment. */
#define _GNU_SOURCE
#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <grp.h>
#include <iconv.h>
#include <langinfo.h>
#include <locale.h>
#include <pwd.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <uchar.h>
#include <unistd.h>
#include <wchar.h>
#include <wctype.h>

#define SHOW(value) printf("%s = %ld\n", #value, (long)(value))

static void environment(void) {
    static char own[] = "OWN=1";
    setenv("NAME", "value", 0);
    setenv("NAME", "ignored", 0);
    putenv(own);
    own[4] = '2';
    printf("%s %s %s\n", getenv("NAME"), getenv("OWN"), getenv("NAM"));
    fflush(stdout);
    system("echo $NAME $OWN");
    unsetenv("NAME");
    SHOW(setenv("A=B", "", 1) + errno);
    fflush(stdout);
    system("echo $NAME $OWN");
    environ = (char *[]){"ONLY=this", 0};
    printf("%s %s\n", getenv("ONLY"), getenv("OWN"));
}

static void times(void) {
    setenv("TZ", "EST5EDT,M3.2.0,M11.1.0", 1);
    tzset();
    time_t moment = 1000000000;
    struct tm broken, *shared = localtime(&moment);
    char text[64];
    printf("%s %s %ld %d %s %s", tzname[0], tzname[1], timezone, daylight, shared->tm_zone, ctime(&moment));
    SHOW(strftime(text, sizeof text, "%F %T %Z %z", gmtime_r(&moment, &broken)));
    puts(text);
    broken = (struct tm){.tm_isdst = -1};
    puts(strptime("2020-02-30 rest", "%Y-%m-%d", &broken));
    SHOW(mktime(&broken));
    printf("%s %s", broken.tm_zone, asctime_r(&broken, text));
}

static void characters(void) {
    printf("%s %s ", setlocale(LC_ALL, 0), localeconv()->decimal_point);
    printf("%s ", setlocale(LC_ALL, "C.UTF-8"));
    printf("%s %s %zu\n", nl_langinfo(CODESET), nl_langinfo(MON_2), MB_CUR_MAX);
    const char *text = "a\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80", *cursor = text;
    wchar_t wide[8], one;
    char bytes[16] = "";
    mbstate_t state = {0}, saved;
    for (const char *p = text; *p; p++) printf("%ld ", (long)mbrtowc(&one, p, 1, &state)), saved = state, state = saved;
    SHOW(mbtowc(&one, text + 6, MB_CUR_MAX) + one);
    SHOW(mblen("\xff", 1));
    SHOW(mbstowcs(0, text, 0));
    SHOW(mbsrtowcs(wide, &cursor, 2, &state));
    SHOW(cursor - text);
    SHOW(mbsnrtowcs(wide + 2, &cursor, 99, 6, &state));
    SHOW(cursor == 0);
    SHOW(mbstowcs(wide, text, 1000));
    SHOW(wcstombs(bytes, wide, 5));
    SHOW(wcstombs(bytes, wide, sizeof bytes));
    SHOW(wcrtomb(bytes + 13, L'\x20ac', &state));
    SHOW(c16rtomb(bytes, 0xd83d, &state));
    SHOW(c16rtomb(bytes, 0xde00, &state));
    SHOW(!!iswctype(0xe9, wctype("lower")) + towctrans(0xe9, wctrans("toupper")) + wcwidth(0x4e00));
    printf("%ls %.3ls %d\n", wide, wide, swprintf(wide + 5, 3, L"%.2s", text));

    locale_t plain = newlocale(LC_ALL_MASK, "C", 0), before = uselocale(plain);
    printf("%zu %g %d\n", MB_CUR_MAX, strtod_l("1.5", 0, plain), before == LC_GLOBAL_LOCALE);
    SHOW(!!isalpha_l('a', plain) + !!iswalpha_l(0xe9, plain) + toupper_l('a', plain));
    SHOW(uselocale(before) == plain);
    freelocale(plain);

    iconv_t converter = iconv_open("UTF-16LE", "UTF-8");
    char *in = (char *)text, *out = bytes;
    size_t in_left = strlen(text), out_left = 7;
    long status = iconv(converter, &in, &in_left, &out, &out_left);
    printf("%ld %d %zu %zu %ld %ld %d\n", status, errno, in_left, out_left, in - text, out - bytes, bytes[4]);
    SHOW(iconv(converter, 0, 0, 0, 0));
    SHOW(iconv_close(converter));
    SHOW(iconv_open("none", "such") == (iconv_t)-1);
}

static void patterns(void) {
    regex_t regex;
    regmatch_t found[3];
    char message[64];
    regerror(regcomp(&regex, "(", REG_EXTENDED), &regex, message, sizeof message);
    puts(message);
    regcomp(&regex, "(a+)(b)?", REG_EXTENDED);
    SHOW(regex.re_nsub);
    SHOW(regexec(&regex, "xaay", 3, found, 0));
    printf("%d %d %d\n", found[1].rm_so, found[1].rm_eo, found[2].rm_so);
    found[0] = (regmatch_t){2, 4};
    SHOW(regexec(&regex, "aaaaab", 3, found, REG_STARTEND));
    printf("%d %d\n", found[0].rm_so, found[0].rm_eo);
    SHOW(regexec(&regex, "none", 0, 0, 0));
    regfree(&regex);
    SHOW(fnmatch("*.[ch]", "a.c", 0));
}

int main(void) {
    times();
    characters();
    patterns();
    struct passwd user, *found;
    char buffer[1024];
    SHOW(getpwuid_r(0, &user, buffer, sizeof buffer, &found));
    printf("%s %s %s %d\n", found->pw_name, getpwuid(0)->pw_dir, getgrgid(0)->gr_name, !getgrgid(0)->gr_mem[0]);
    environment();
}
