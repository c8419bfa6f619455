#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <error.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static unsigned seed = 1;
static unsigned next(unsigned limit) { return (seed = seed * 1103515245 + 12345) / 65536 % limit; }

int main(void) {
    setvbuf(stdout, 0, _IONBF, 0);
    dup2(1, 2);
    static int flag;
    static const struct option options[] = {{"all", 0, 0, 'a'}, {"alike", 0, 0, 'a'}, {"bytes", 1, 0, 'b'},
                                            {"byte", 0, &flag, 7}, {"colour", 2, 0, 'c'}, {"column", 1, 0, 300}, {0}};
    char *words[] = {"-a", "-ab", "-b", "-bx", "-c", "-cx", "-z", "-:", "x", "y", "-", "--", "--al", "--all=1",
                     "--by", "--byte", "--bytes", "--bytes=", "--col", "--colo=x", "--colu", "--none", "-all", "-col"};
    const char *letters[] = {"ab:c::", "+ab:c::", "-ab:c::", ":ab:c::"};
    for (int round = 0; round < 1500; round++) {
        char *line[8] = {"program"};
        int count = 1 + next(7), how = next(3), which = -1, option;
        for (int i = 1; i < count; i++) printf("%s ", line[i] = words[next(24)]);
        const char *spec = letters[next(4)];
        printf("with %s, %d\n", spec, how);
        optind = flag = 0;
        do {
            option = how == 0 ? getopt(count, line, spec) : (how == 1 ? getopt_long : getopt_long_only)(count, line, spec, options, &which);
            printf("(%d %s %d %d %d %d)", option, optarg, optind, option == '?' || option == ':' ? optopt : 0, which, flag);
        } while (option != -1);
        for (int i = 1; i < count; i++) printf(" %s", line[i]);
        puts("");
    }
    char list[] = "ro,size=4,odd=1,", *rest = list, *value, text[32];
    while (*rest) {
        int found = getsubopt(&rest, (char *[]){"size", "ro", 0}, &value);
        printf("%d %s %s\n", found, value, gcvt(found / 3.0, 4, text));
    }
    errno = ENOENT;
    warn("about %s", "this");
    warnx("%d", 2);
    program_invocation_name = "name";
    error(0, EPERM, "%s", "three");
    error_at_line(0, 0, "file", 4, "four");
    errx(0, "%u errors", error_message_count);
}
