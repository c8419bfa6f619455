#include "cases.h"

static void *run(void *(*routine)(void *), void *argument) {
    pthread_t thread;
    void *result;
    pthread_create(&thread, NULL, routine, argument);
    pthread_join(thread, &result);
    return result;
}
static void run_four(void *(*routine)(void *)) {
    pthread_t threads[4];
    for (long i = 0; i < 4; i++)
        pthread_create(threads + i, NULL, routine, (void *)i);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
}

static void *overrun(void *bytes) {
    ((char *)bytes)[8] = 1; // out-of-bounds
    return NULL;
}
CASE(overrun_in_a_thread) { run(overrun, malloc(8)); }
static void *give_a_local(void *unused) {
    int local = 1;
    pthread_exit(&local);
}
CASE(local_of_a_finished_thread) {
    sink = *(int *)run(give_a_local, NULL); // use-after-return
}
CASE(freed_by_another_thread) {
    int *p = calloc(1, 4);
    sink = *p;
    run((void *)free, p);
    sink = *p; // use-after-free
}
static void *descend(void *n) { return n ? (char *)descend(n) + one : n; } // stack-overflow
CASE(endless_recursion_in_a_thread) { run(descend, "x"); }
CASE(freed_mutex) {
    pthread_mutex_t *mutex = calloc(1, sizeof *mutex);
    free(mutex);
    pthread_mutex_lock(mutex); // use-after-free
}
static jmp_buf back;
static void *jump_back(void *unused) {
    longjmp(back, 1); // bad-argument
}
CASE(longjmp_to_another_thread) {
    if (!setjmp(back))
        run(jump_back, NULL);
}
static void overrun_in_handler(int number) {
    ((char *)kept)[number] = 1; // out-of-bounds
}
CASE(overrun_in_a_signal_handler) {
    kept = malloc(4);
    signal(SIGUSR1, overrun_in_handler);
    raise(SIGUSR1);
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static long total;
static void *count(void *unused) {
    for (int i = 0; i < 20000; i++) {
        pthread_mutex_lock(&mutex);
        total++;
        pthread_mutex_unlock(&mutex);
    }
    return NULL;
}
CASE(mutex_excludes) {
    run_four(count);
    printf("%ld\n", total);
}
static void *take_turns(void *turn) {
    for (int round = 0; round < 50; round++) {
        pthread_mutex_lock(&mutex);
        while (total % 4 != (long)turn)
            pthread_cond_wait(&changed, &mutex);
        total++;
        pthread_cond_broadcast(&changed);
        pthread_mutex_unlock(&mutex);
    }
    return NULL;
}
CASE(condition_orders_turns) {
    run_four(take_turns);
    printf("%ld\n", total);
}
CASE(kinds_of_mutex_and_timeouts) {
    pthread_mutex_t recursive = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP, checking;
    pthread_mutexattr_t attributes;
    struct timespec past = {1, 0};
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_ERRORCHECK);
    pthread_mutex_init(&checking, &attributes);
    for (int i = 0; i < 2; i++)
        printf("%d %d ", pthread_mutex_lock(&recursive), pthread_mutex_lock(&checking));
    printf("%d ", pthread_cond_timedwait(&changed, &checking, &past));
    for (int i = 0; i < 3; i++)
        printf("%d %d ", pthread_mutex_unlock(&recursive), pthread_mutex_unlock(&checking));
    pthread_mutex_lock(&mutex);
    printf("%d ", pthread_mutex_trylock(&mutex));
    printf("%d\n", pthread_mutex_timedlock(&mutex, &past));
}
static pthread_barrier_t barrier;
static pthread_rwlock_t shared = PTHREAD_RWLOCK_INITIALIZER;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static sem_t tokens;
static atomic_int serial, torn;
static void add_a_million(void) { total += 1000000; }
static void *meet(void *index) {
    pthread_once(&once, add_a_million);
    for (int round = 0; round < 100; round++) {
        pthread_rwlock_wrlock(&shared);
        total++, sched_yield(), total++;
        pthread_rwlock_unlock(&shared);
        pthread_rwlock_rdlock(&shared);
        torn += total & 1;
        pthread_rwlock_unlock(&shared);
        (long)index & 1 ? sem_post(&tokens) : sem_wait(&tokens);
        serial += pthread_barrier_wait(&barrier) == PTHREAD_BARRIER_SERIAL_THREAD;
    }
    return NULL;
}
CASE(barriers_semaphores_and_read_write_locks) {
    pthread_barrier_init(&barrier, NULL, 4);
    sem_init(&tokens, 0, 0);
    run_four(meet);
    printf("%ld %d %d %d\n", total, serial, torn, sem_trywait(&tokens));
}
static _Thread_local const char *name = "initial";
static pthread_key_t key;
static void say(void *text) { puts(text); }
static void *use_own_data(void *text) {
    puts(name);
    name = strdup(text);
    pthread_setspecific(key, strdup("destroyed"));
    errno = 5;
    churn();
    pthread_cleanup_push(say, (void *)name);
    pthread_exit(strdup("result"));
    pthread_cleanup_pop(0);
}
CASE(each_thread_has_its_own_data) {
    pthread_key_create(&key, say);
    name = "first";
    errno = 0;
    puts(run(use_own_data, "second"));
    printf("%s %d %d\n", name, errno == 5, !pthread_getspecific(key));
}
static void *outlive_main(void *unused) {
    usleep(10000);
    puts("after main");
    return NULL;
}
CASE(main_ends_before_a_detached_thread) {
    pthread_t thread;
    pthread_create(&thread, NULL, outlive_main, NULL);
    pthread_detach(thread);
    pthread_exit(NULL);
}
static void *same(void *argument) { return argument; }
CASE(many_short_threads) {
    for (long i = 0; i < 200; i++)
        total += (long)run(same, (void *)i);
    printf("%ld\n", total);
}

static atomic_int finished;
static int channel[2];
static void *spin(void *unused) {
    char *text = strdup("held by a spinning thread");
    while (!finished) {}
    return text;
}
static void *wait_for_input(void *unused) {
    char *text = strdup("held by a blocked thread ?");
    read(channel[0], text + 25, 1);
    return text;
}
CASE(collections_wait_for_no_thread) {
    pthread_t threads[2];
    pipe(channel);
    pthread_create(threads, NULL, spin, NULL);
    pthread_create(threads + 1, NULL, wait_for_input, NULL);
    usleep(5000);
    churn();
    finished = 1;
    write(channel[1], "!", 1);
    for (int i = 0; i < 2; i++) {
        void *text;
        pthread_join(threads[i], &text);
        puts(text);
    }
}
static _Atomic(struct cell { struct cell *next; long value; } *) stack;
static void *push(void *unused) {
    for (int i = 0; i < 5000; i++) {
        struct cell *cell = malloc(sizeof *cell);
        char *volatile garbage = malloc(2000);
        free(garbage);
        *cell = (struct cell){stack, i};
        while (!atomic_compare_exchange_weak(&stack, &cell->next, cell)) {}
    }
    return NULL;
}
CASE(lock_free_stack_under_collections) {
    run_four(push);
    for (struct cell *cell = stack; cell; cell = cell->next)
        total += cell->value;
    printf("%ld\n", total);
}
static _Atomic(char *) guarded;
static void *swap_and_use(void *index) {
    char *own = calloc(1 + (long)index, 1);
    for (int i = 0; i < 200000; i++) {
        guarded = own;
        torn += *guarded;
    }
    return NULL;
}
CASE(atomic_pointers_never_tear) {
    run_four(swap_and_use);
    printf("%d\n", torn);
}
CASE(child_of_a_threaded_process_collects) {
    pthread_t thread;
    int status;
    pthread_create(&thread, NULL, spin, NULL);
    if (!fork()) {
        churn();
        _exit(7);
    }
    wait(&status);
    printf("%d\n", WEXITSTATUS(status));
}
static void one_before(void) { putchar('a'); }
static void other_before(void) { putchar('b'); }
static void one_after(void) { putchar('c'); }
static void other_after(void) { putchar('d'); }
CASE(handlers_around_fork) {
    setbuf(stdout, NULL);
    pthread_atfork(one_before, NULL, one_after);
    pthread_atfork(other_before, NULL, other_after);
    if (!fork())
        _exit(0);
    wait(NULL);
}
static mtx_t iso_mutex;
static cnd_t iso_condition;
static int iso_thread(void *text) {
    mtx_lock(&iso_mutex);
    total = strlen(text);
    cnd_signal(&iso_condition);
    mtx_unlock(&iso_mutex);
    if (total > 3)
        thrd_exit(-7);
    return -8;
}
CASE(iso_threads) {
    mtx_init(&iso_mutex, mtx_timed | mtx_recursive);
    cnd_init(&iso_condition);
    for (char *text = "four"; *text == 'f' || *text == 'o'; text++) {
        thrd_t thread;
        int result;
        mtx_lock(&iso_mutex);
        printf("%d ", mtx_trylock(&iso_mutex) + mtx_unlock(&iso_mutex));
        printf("%d ", cnd_timedwait(&iso_condition, &iso_mutex, &(struct timespec){1}));
        thrd_create(&thread, iso_thread, text);
        for (total = 0; !total;)
            cnd_wait(&iso_condition, &iso_mutex);
        mtx_unlock(&iso_mutex);
        thrd_join(thread, &result);
        printf("%ld %d\n", total, result);
    }
}

static volatile sig_atomic_t caught;
static void note(int number) { caught++; }
static void start_timer(long interval) {
    setitimer(ITIMER_REAL, &(struct itimerval){{0, interval}, {0, interval ? interval : 2000}}, NULL);
}
CASE(handler_runs_before_raise_returns) {
    printf("%d ", signal(SIGUSR1, note) == SIG_DFL);
    raise(SIGUSR1);
    printf("%d %d ", caught, signal(SIGUSR1, SIG_IGN) == note);
    raise(SIGUSR1);
    printf("%d %d\n", caught, signal(SIGKILL, note) == SIG_ERR);
}
CASE(signal_ends_a_busy_loop) {
    signal(SIGALRM, note);
    start_timer(0);
    while (!caught) {}
    puts("ended");
}
CASE(signal_interrupts_a_read) {
    char byte;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = note}, NULL);
    pipe(channel);
    start_timer(2000);
    int result = read(channel[0], &byte, 1);
    printf("%d %d %d\n", result, errno == EINTR, caught > 0);
}
static void supply(int number) { write(channel[1], "r", 1); }
CASE(read_restarts_after_its_handler) {
    char byte;
    signal(SIGALRM, supply);
    pipe(channel);
    start_timer(0);
    int result = read(channel[0], &byte, 1);
    printf("%d %c\n", result, byte);
}
CASE(handler_that_resets_itself) {
    struct sigaction action = {.sa_handler = note, .sa_flags = SA_RESETHAND};
    sigaction(SIGSEGV, &action, NULL);
    raise(SIGSEGV);
    sigaction(SIGSEGV, NULL, &action);
    printf("%d %d\n", caught, action.sa_handler == SIG_DFL);
}
static sigjmp_buf out;
static void jump_out(int number) { siglongjmp(out, 1); }
CASE(handler_jumps_out_of_a_read_and_a_loop) {
    char byte;
    signal(SIGALRM, jump_out);
    pipe(channel);
    for (volatile int round = 0; round < 4; round++)
        if (!sigsetjmp(out, 1)) {
            start_timer(0);
            if (round & 1)
                read(channel[0], &byte, 1);
            for (;;) {}
        }
    churn();
    puts("out");
}
static void describe(int number, siginfo_t *info, void *context) {
    printf("%d %d %d ", number, info->si_signo, info->si_value.sival_int);
}
CASE(masked_signals_queue) {
    sigset_t set;
    sigaction(SIGRTMIN, &(struct sigaction){.sa_sigaction = describe, .sa_flags = SA_SIGINFO}, 0);
    sigemptyset(&set);
    sigaddset(&set, SIGRTMIN);
    sigprocmask(SIG_BLOCK, &set, NULL);
    for (int i = 0; i < 3; i++)
        sigqueue(getpid(), SIGRTMIN, (union sigval){i});
    printf("masked ");
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    puts("unmasked");
}
static long many(char *a, char *b, char *c, char *d, char *e, char *f, long g) {
    return *a + *b + *c + *d + *e + *f + g + (g < 0 ? HIDE(many)(a, b, c, d, e, f, 0) : 0);
}
static void call_many(int number) {
    static long (*volatile call)(char *, char *, char *, char *, char *, char *, long) = many;
    caught += call("1", "2", "3", "4", "5", "6", 1000) > 0;
}
CASE(handlers_leave_arguments_alone) {
    long (*call)(char *, char *, char *, char *, char *, char *, long) = HIDE(many);
    signal(SIGALRM, call_many);
    start_timer(100);
    while (caught < 200)
        torn += call("a", "b", "c", "d", "e", "f", 1) != 598;
    printf("%d\n", torn);
}
static void leave_quietly(int number) { _exit(write(1, "handled\n", 8) != 8); }
CASE(abort_runs_its_handler) {
    signal(SIGABRT, leave_quietly);
    abort();
}
static FILE *stream;
static void use_glibcs_heap(int number) {
    FILE *own = fopen("/dev/null", "w");
    fprintf(own, "%*f", caught % 3000, 1.5);
    fclose(own);
    fprintf(stream, "%s %f\n", "from the handler", 1.5);
    caught++;
}
CASE(handlers_never_find_glibc_half_done) {
    static char *text;
    static size_t size;
    stream = open_memstream(&text, &size);
    signal(SIGALRM, use_glibcs_heap);
    start_timer(200);
#ifdef __FERRULE__ /* natively this corrupts the heap */
    while (caught < 300)
        fclose(fopen("/dev/null", "w")), fprintf(stream, "%f", .5);
#endif
    signal(SIGALRM, SIG_IGN);
    puts("intact");
}
static int ends[2];
static void feed(int number) { caught += write(ends[1], "x", 1); }
CASE(a_signal_just_before_a_wait_is_not_lost) {
    stream = pipe(ends) ? NULL : fdopen(ends[0], "r");
    signal(SIGALRM, feed);
    for (int i = 0; i < 1000; i++) {
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 1 + i % 40}}, NULL);
        for (int j = 0; j < i % 97 * 40; j++)
            sink = j;
        fgetc(stream);
    }
    printf("%d\n", caught);
}
static void time_out(int number) { siglongjmp(*(sigjmp_buf *)kept, 1); }
CASE(a_stream_survives_a_timeout) {
    static sigjmp_buf back;
    stream = pipe(ends) ? NULL : fdopen(ends[0], "r");
    kept = back;
    signal(SIGALRM, time_out);
    if (!sigsetjmp(back, 1))
        ualarm(2000, 0), fgetc(stream);
    feed(0);
    printf("%c\n", fgetc(stream));
}
