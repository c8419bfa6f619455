/* Threads that come and go, doing C's work and Mu's under a hail of signals. Each round takes a
 * tenth of a second, and then prints the resident KiB. For ten minutes:
 *
 *     ferrule run soak.uir soak.c --entry @start -- 6000
 */
#include <assert.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>

typedef long (*work)(long);
static work leaves, add_ten, add_twenty;
static char *_Atomic shared[256];
static atomic_int is_over;
static atomic_long handled;

static void handle(int number) {
    assert(add_twenty(1) == 21);
    handled++;
}

static void jump(jmp_buf back, int depth) {
    char scratch[depth + 1];
    snprintf(scratch, sizeof scratch, "%f", 1.5);
    depth ? jump(back, depth - 1) : longjmp(back, 1);
}

static void *worker(void *seed) {
    for (unsigned state = (long)seed; !is_over;) {
        int size = 1 + rand_r(&state) % (rand_r(&state) % 50 ? 200 : 100000), depth = size % 12;
        char *mine = memset(malloc(size + 1), 'x', size);
        mine[size] = 0;
        char *theirs = atomic_exchange(&shared[size % 256], mine);
        assert(!theirs || strlen(theirs) % 256 == size % 256);
        if (size % 2) /* the rest is left to the collector */
            free(theirs);
        jmp_buf back;
        if (!setjmp(back))
            jump(back, depth);
        assert(leaves(depth) == (1 << depth) + 1);
        for (int i = 0; i < 200; i++)
            assert(add_ten(i) + ((int (*)(int))add_ten)(i) == 2 * i + 20);
        fclose(fopen("/dev/null", "w"));
    }
    return NULL;
}

void soak(work trees, work ten, work twenty, long rounds) {
    leaves = trees, add_ten = ten, add_twenty = twenty;
    sigset_t alarms;
    sigemptyset(&alarms);
    sigaddset(&alarms, SIGALRM);
    signal(SIGALRM, handle);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    for (long round = 0; round < rounds; round++) {
        pthread_t threads[3];
        is_over = 0;
        for (long i = 0; i < 3; i++)
            assert(!pthread_create(&threads[i], NULL, worker, (void *)(3 * round + i)));
        pthread_sigmask(SIG_BLOCK, &alarms, NULL);
        nanosleep(&(struct timespec){0, 100000000}, NULL);
        is_over = 1;
        for (int i = 0; i < 3; i++)
            pthread_join(threads[i], NULL);
        pthread_sigmask(SIG_UNBLOCK, &alarms, NULL);
        long pages;
        FILE *status = fopen("/proc/self/statm", "r");
        assert(fscanf(status, "%*d %ld", &pages) == 1);
        fclose(status);
        printf("%ld\n", 4 * pages);
        fflush(stdout);
    }
    assert(handled >= rounds);
}
