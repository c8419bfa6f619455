#define _GNU_SOURCE
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

#define SHOW(value) printf("%s = %ld\n", #value, (long)(value))

static void last(void) { puts("last"); }
static void first(int status, void *text) { printf("%s %d\n", (char *)text, status); }
__attribute__((destructor)) static void destroy(void) { puts("destroyed"); }

int main(void) {
    atexit(last);
    on_exit(first, "first");
    FILE *file = fopen("lines", "w+");
    char buffer[16], own[BUFSIZ], *line = 0;
    size_t size = 0;
    setvbuf(file, own, _IOFBF, sizeof own);
    for (int i = 0; i < 20000; i++) putc(i % 3000 == 7 ? '\n' : 'a' + i % 26, file);
    SHOW(fputs("tail", file));
    SHOW(fwrite("1234", 2, 2, file));
    flockfile(file);
    SHOW(ftrylockfile(file));
    funlockfile(file), funlockfile(file);
    rewind(file);
    printf("%s", fgets(buffer, sizeof buffer, file));
    fpos_t place;
    fgetpos(file, &place);
    for (long length; (length = getline(&line, &size, file)) > 0;) printf("%ld %zu\n", length, strlen(line));
    free(line);
    SHOW(feof(file));
    fsetpos(file, &place);
    SHOW(ungetc('\xff' & 0xff, file));
    long sum = 0;
    for (int c; (c = getc(file)) != EOF;) sum = sum * 31 % 1000003 + c;
    SHOW(sum);
    SHOW(fseek(file, -3, SEEK_END));
    SHOW(fread(buffer, 1, sizeof buffer, file));
    SHOW(ftell(file));
    SHOW(freopen("other", "w", file) == file);
    SHOW(fclose(file));
    SHOW(fopen("missing", "r") == NULL && errno == ENOENT);

    char text[] = "12 34", *grown;
    int a, b;
    file = fmemopen(text, sizeof text, "r");
    SHOW(fscanf(file, "%d %d", &a, &b) + a * b);
    fclose(file);
    file = open_memstream(&grown, &size);
    fprintf(file, "%s", "one");
    fflush(file);
    printf("%s %zu\n", grown, size);
    fprintf(file, "%9000d", 2);
    fclose(file);
    printf("%zu %zu\n", strlen(grown), size);
    free(grown);

    file = tmpfile();
    SHOW(fwprintf(file, L"%ls %d\n", L"wide", 3));
    rewind(file);
    wchar_t wide[9];
    printf("%ls", fgetws(wide, 9, file));
    fclose(file);

    FILE *console = stdout;
    stdout = fopen("redirected", "w");
    printf("hidden");
    fclose(stdout);
    stdout = console;
    file = popen("cat redirected; exit 3", "r");
    puts(fgets(buffer, sizeof buffer, file));
    SHOW(pclose(file));
    SHOW(puts("ok"));
    return 0;
}
