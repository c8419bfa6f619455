/* A case is a function. If a line of it, or of a helper just above it, ends in a comment that names
 * a fault, it must stop there with that fault. Otherwise it must print what gcc's build prints.
 */
#define _GNU_SOURCE
#include <alloca.h>
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <threads.h>
#include <time.h>
#include <unistd.h>

#define CASE(name) void case_##name(void)
#define NOINLINE __attribute__((noinline))

/* These keep the optimiser from knowing, or from dropping, a value. */
extern volatile long zero, one, sink;
extern void *volatile kept;
#define HIDE(pointer) (kept = (void *)(pointer), (__typeof__(&*(pointer)))kept)

/* Allocates enough garbage for several collections. */
void churn(void);
