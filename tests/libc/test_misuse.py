"""Mistakes that take more than one bad pointer, and what stops each."""

import re

import pytest
from support.libc import PRELUDE
from support.runtime import ferrule_cc, run

MAP = "mmap(0, 8192, {}, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)"
READ_WRITE = MAP.format("PROT_READ | PROT_WRITE")

STOPPED = {
    "out-of-bounds": [
        'strcpy(four, "four")',
        'strcat(strcpy(four, "ab"), "cd")',
        'strncpy(four, "a", 5)',
        'strncat(strcpy(four, "ab"), "cdef", 2)',
        'strcmp(bare, "abcd")',
        'strncmp("abcdefgh", bare, 5)',
        'memcmp(bare, "xbcde", 5)',
        "strchr(bare, 'z')",
        'strstr(bare, "de")',
        "memchr(bare, 'z', 5)",
        "strtol(bare, 0, 16)",
        "fread(four, 1L << 62, 4, stdin)",
        'fgets(four, 5, fmemopen("a", 1, "r"))',
        'stdin = fmemopen("four\\n", 5, "r"); gets(four)',
        'sprintf(four, "%d", 1000)',
        'sprintf(four, "%+d", 100)',
        'sprintf(four, "%+900d", 1)',
        'snprintf(four, 9, "%s", "four")',
        'snprintf(four, 9, "%.4s", "four")',
        'printf("%d %d", 1)',
        'printf("%3$d", 1, 2)',
        'printf("%*d", 1)',
        'printf("%Lf", 1.0)',
        'printf("%s", bare)',
        'printf("%.5s", bare)',
        'printf("%ls", bare)',
        'printf("%zs", bare)',
        'printf("%ln", four)',
        'swprintf((wchar_t[9]){0}, 9, L"%s", bare)',
        'sscanf("four", "%s", four)',
        'sscanf("four", "%[a-z]", four)',
        'sscanf("a", "%ls", four)',
        'sscanf("12345", "%5c", four)',
        'sscanf("1", "%lf", four)',
        'sscanf("1 2", "%d %d", four)',
        'mbstowcs((wchar_t *)four, "ab", 9)',
        'wcstombs(four, L"abcdef", 9)',
        'realpath(".", four)',
        "readv(-1, &(struct iovec){four, 5}, 1)",
        "sendmsg(-1, &(struct msghdr){.msg_control = four, .msg_controllen = 5}, 0)",
        'execv("", (char *[]){"a"})',
        "fcntl(-1, F_GETLK, four)",
        "ioctl(-1, TIOCGWINSZ, four)",
        'open("created", O_CREAT | O_WRONLY)',
        "(isalpha)(300)",
        "strerror(1)[100] = 0",
        "localtime(&(time_t){0})[1].tm_sec = 0",
        "sink = *(char *)stdout",
        f"((char *){READ_WRITE})[8192] = 1",
        f"sink = *(char *){MAP.format('PROT_NONE')}",
        "getopt(3, (char *[]){bare, bare}, bare)",
    ],
    "use-after-free": [
        'FILE *f = fopen("file", "w"); fputc(1, f); fclose(f); fputc(1, f)',
        'fclose(stdout); puts("a")',
        'char *p = strdup("a,b"); strtok(p, ","); free(p); strtok(0, ",")',
        f"char *p = {READ_WRITE}; munmap(p, 8192); *p = 1",
        f"char *p = {READ_WRITE}; mremap(p, 8192, 65536, MREMAP_MAYMOVE); *p = 1",
        'regex_t r, copy; regcomp(&r, "a", 0); copy = r; regfree(&r); regexec(&copy, "", 0, 0, 0)',
        "victim = four; qsort(four, 4, 1, (void *)free_victim)",
    ],
    "read-only": [
        'printf("%n", "text")',
        'strtok("a b", " ")',
        'fmemopen("text", 4, "r+")',
        'readv(-1, &(struct iovec){"text", 4}, 1)',
        f"*(char *){MAP.format('PROT_READ')} = 1",
        f"char *p = {READ_WRITE}; mprotect(p, 8192, PROT_READ); *p = 1",
    ],
    "null-pointer": ['printf("%s", 5)', "qsort(four, 4, 1, 0)", "atexit(0); exit(0)"],
    "no-capability": ['printf("%s", 1.5)', 'char *p; sscanf("7f0000000000", "%p", &p); *p = 1'],
    "bad-call": ["qsort(four, 4, 1, (void *)bare)"],
    "invalid-free": [f"free({READ_WRITE})", "free(stdout)", "free(strerror(1))"],
    "misaligned": ["wcslen((wchar_t *)((char *)calloc(99, 1) + 1))"],
    "bad-argument": [
        'fclose((FILE *)opendir("."))',
        "fflush((FILE *)((char *)stdout + 8))",
        "fflush((FILE *)puts)",
        "funlockfile(stdout)",
        'fgetwc(fmemopen("a", 1, "r"))',
        'freopen("file", "w", fmemopen("a", 1, "r"))',
        'mbstate_t s; memset(&s, 0x7f, 8); mbrtowc(0, "a", 1, &s)',
        'printf("%99999$d", 1)',
    ],
}
# Each is refused, or made harmless, without a fault.
SURVIVED = [
    'open("/proc/self/mem", O_RDONLY) == -1 && errno == EACCES',
    'symlink("/proc/self/mem", "alias"), !fopen("alias", "r") && errno == EACCES',
    '!freopen("/proc/self/mem", "r", stdin)',
    'open("/proc/self/status", O_RDONLY) >= 0',
    f"{MAP.format('PROT_EXEC')} == MAP_FAILED",
    "mmap(four, 4, PROT_READ, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED",
    "munmap(aligned_alloc(4096, 1 << 20), 1 << 20) == -1",
    "mprotect(aligned_alloc(4096, 4096), 4096, PROT_NONE) == -1",
    "ioctl(-1, 0x12345, four) == -1 && errno == ENOTTY",
    "fcntl(-1, 12345, four) == -1 && errno == EINVAL",
    "syscall(12345) == -1 && errno == ENOSYS",
    "setsockopt(-1, SOL_SOCKET, SO_ATTACH_FILTER, four, 4) == -1 && errno == ENOPROTOOPT",
    "!*nl_langinfo(_NL_CTYPE_MB_CUR_MAX)",
    "!iswctype('a', 12345)",
    "regerror(12345, 0, four, 4) > 0",
    'strftime(four, 4, "%Z", &(struct tm){.tm_zone = (char *)1}) < 4',
    'snprintf(four, 99, "%d", 100) == 3 && snprintf(four, 99, "%+d", 10) == 3',
    '!dlopen("libm.so.6", RTLD_NOW) && dlerror() && !dlerror()',
]
FAULTS = [(code, kind) for kind, codes in STOPPED.items() for code in codes]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    bodies = [f"{code}; return 0;" for code, _ in FAULTS] + [f"return !({c});" for c in SURVIVED]
    source = tmp_path_factory.mktemp("misuse") / "misuse.c"
    source.write_text(
        f"""{PRELUDE}
        char *gets(char *);
        static volatile char sink;
        static char *victim, *four, *bare;
        static int free_victim(void *a, void *b) {{ free(victim); victim = 0; return 1; }}
        {"".join(f"static int case{n}(void) {{ {body} }}" for n, body in enumerate(bodies))}
        static int (*const cases[])(void) = {{{", ".join(f"case{n}" for n in range(len(bodies)))}}};
        int main(int count, char **words) {{
            four = malloc(4);
            bare = memcpy(malloc(4), "abcd", 4);
            return cases[atoi(words[1])]();
        }}
        """
    )
    return ferrule_cc(source.with_suffix(""), source)


@pytest.mark.parametrize(("code", "kind"), FAULTS)
def test_it_is_stopped(program, code, kind):
    done = run(program, str(FAULTS.index((code, kind))), cwd=program.parent)
    assert re.match(r"ferrule: ([a-z-]+)|", done.stderr)[1] == kind, done.stderr


@pytest.mark.parametrize("code", SURVIVED)
def test_it_does_no_harm(program, code):
    done = run(program, str(len(FAULTS) + SURVIVED.index(code)), cwd=program.parent)
    assert (done.returncode, done.stderr) == (0, "")
