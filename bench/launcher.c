/* launcher REPORT COMMAND...: runs a command, and writes its CPU time, wall time and peak memory.
   A child's peak starts at its parent's, so the parent has to be far smaller than Python. */
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static double seconds(struct timeval time) { return time.tv_sec + time.tv_usec / 1e6; }

int main(int count, char **words) {
    double start = now();
    if (fork() == 0) {
        execvp(words[2], words + 2);
        perror(words[2]);
        _exit(127);
    }
    int status;
    struct rusage usage;
    if (wait4(-1, &status, 0, &usage) < 0) return 126;
    double wall = now() - start, cpu = seconds(usage.ru_utime) + seconds(usage.ru_stime);
    FILE *report = fopen(words[1], "w");
    if (!report) return 126;
    fprintf(report, "%f %f %f\n", cpu, wall, usage.ru_maxrss / 1024.0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
