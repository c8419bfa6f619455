#include "sample.h"
#include <picosat.h>

/* Random 3-SAT, at the ratio of clauses to variables where it is hardest. */
int main(void) {
    enum { VARIABLES = 180, CLAUSES = 767 };
    for (int problem = 0; problem < 8; problem++) {
        PicoSAT *solver = picosat_init();
        for (int i = 0; i < 3 * CLAUSES; i++) {
            int variable = 1 + next_random() % VARIABLES;
            picosat_add(solver, next_random() % 2 ? variable : -variable);
            if (i % 3 == 2) picosat_add(solver, 0);
        }
        int answer = picosat_sat(solver, -1);
        printf("%d %llu\n", answer, picosat_propagations(solver));
        picosat_reset(solver);
    }
}
