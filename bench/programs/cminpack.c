#include "sample.h"
#include <cminpack.h>

enum { POINTS = 600, PEAKS = 20, PARAMETERS = 3 * PEAKS, WORK = POINTS * PARAMETERS + 5 * PARAMETERS + POINTS };

/* A sum of peaks, each with a height, a centre and a sharpness, less the observations. */
static int residuals(void *observed, int points, int count, const double *x, double *errors, int flag) {
    for (int i = 0; i < points; i++) {
        double sum = 0;
        for (int k = 0; k < count; k += 3) sum += x[k] / (1 + x[k + 2] * (i - x[k + 1]) * (i - x[k + 1]));
        errors[i] = sum - ((double *)observed)[i];
    }
    return 0;
}

int main(void) {
    double *observed = calloc(2 * POINTS + WORK, sizeof *observed), *errors = observed + POINTS, x[PARAMETERS];
    int pivots[PARAMETERS];
    for (int problem = 0; problem < 20; problem++) {
        for (int k = 0; k < PARAMETERS; k += 3) x[k] = 5 + next_random() % 9, x[k + 1] = 10 * k + 15, x[k + 2] = 0.1;
        memset(observed, 0, POINTS * sizeof *observed);
        residuals(observed, POINTS, PARAMETERS, x, observed, 0);
        for (int i = 0; i < POINTS; i++) observed[i] += next_random() % 100 / 500.0;
        for (int k = 0; k < PARAMETERS; k += 3) x[k] = 8, x[k + 1] += 1, x[k + 2] = 0.15;
        int status = lmdif1(residuals, observed, POINTS, PARAMETERS, x, errors, 1e-10, pivots, errors + POINTS, WORK);
        printf("%d %x\n", status, checksum(x, sizeof x));
    }
}
