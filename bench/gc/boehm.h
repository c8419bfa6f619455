/* What the C versions share: Boehm's collector, and a line on standard error for each pause. */
#include <gc.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static long run(long size);

static void log_pause(GC_EventType event) {
    static struct timespec began;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    if (event == GC_EVENT_START) began = now;
    if (event == GC_EVENT_END)
        fprintf(stderr, "collection in %ld us\n",
                (now.tv_sec - began.tv_sec) * 1000000 + (now.tv_nsec - began.tv_nsec) / 1000);
}

int main(int count, char **args) {
    /* Otherwise every object gets one more byte, and 16 become 32. */
    GC_set_all_interior_pointers(0);
    GC_INIT();
    GC_set_on_collection_event(log_pause);
    printf("%ld\n", run(atol(args[count - 1])));
}
