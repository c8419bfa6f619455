/* Calls each function of a generated table with one bad pointer, in a child of its own, and prints
   what stopped it. Every other argument is harmless: descriptors are -1, numbers 0, sizes 2, and
   strings name nothing but the loopback address. */

struct call { void (*function)(void **); const char *kinds; };
struct trial { short call, position; char flaw; short needed; };

enum { BIG = 4096 };
static const long constant[BIG / 8];
static const wchar_t *const fixed_cursor = L"1";

static void *good(char kind) {
    char *memory = calloc(BIG, 1);
    switch (kind) {
    case 's': return strcpy(memory, "127.0.0.1");
    case 'w': return wcscpy((wchar_t *)memory, L"127.0.0.1");
    case 'l': *(int *)memory = 2; return memory;
    case 'c': *(void **)memory = good('w'); return memory;
    case 'v': ((struct iovec *)memory)[0].iov_base = memory; return memory;
    case 'F': return fmemopen(strcpy(memory, "1 2\n"), BIG, "r+");
    case 'T': return fopen("file", "w+");
    case 'D': return opendir(".");
    case 'L': return newlocale(LC_ALL_MASK, "C", 0);
    case 'I': return iconv_open("UTF-8", "UTF-8");
    case 'R': regcomp((regex_t *)memory, "a", 0); return memory;
    case 'A': posix_spawnattr_init((void *)memory); return memory;
    case 'P': posix_spawn_file_actions_init((void *)memory); return memory;
    }
    return memory;
}

static void *closed(char kind) {
    void *handle = good(kind);
    switch (kind) {
    case 'F': case 'T': fclose(handle); break;
    case 'D': closedir(handle); break;
    case 'L': freelocale(handle); break;
    case 'I': iconv_close(handle); break;
    default: free(handle);
    }
    return handle;
}

static void *cut_short(char kind, int needed) {
    if (kind == 's') return memcpy(malloc(1), "1", 1);
    if (kind == 'w') return memcpy(malloc(4), L"1", 4);
    return memcpy(malloc(needed - 1), good(kind), needed - 1);
}

static void attempt(const struct call *call, const struct trial *trial) {
    void *arguments[16];
    for (int i = 0; call->kinds[i]; i++) arguments[i] = good(call->kinds[i]);
    char kind = call->kinds[trial->position];
    void **bad = &arguments[trial->position];
    switch (trial->flaw) {
    case 's': *bad = cut_short(kind, trial->needed); break;
    case 'e': *bad = malloc(0); break;
    case 'f': *bad = closed(kind); break;
    case 'n': *bad = NULL; break;
    case 'r': *bad = kind == 's' ? "127.0.0.1" : kind == 'c' ? (void *)&fixed_cursor : (void *)constant; break;
    case 'h': *bad = calloc(BIG, 1); *(void **)*bad = *bad; break;
    }
    call->function(arguments);
}

static void try_all(const struct call *calls, const struct trial *trials, int count) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    for (int i = 0; i < count; i++) {
        int report[2];
        char text[200] = "", kind[40] = "nothing";
        pipe(report);
        fflush(stdout);
        pid_t child = fork();
        if (!child) {
            dup2(report[1], 2);
            close(0);
            close(1);
            attempt(&calls[trials[i].call], &trials[i]);
            _exit(0);
        }
        close(report[1]);
        waitpid(child, NULL, 0);
        read(report[0], text, sizeof text - 1);
        close(report[0]);
        if (strstr(text, "ferrule: ")) sscanf(strstr(text, "ferrule: "), "ferrule: %39[a-z-]", kind);
        puts(kind);
    }
}
