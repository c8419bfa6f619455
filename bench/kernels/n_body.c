#include <math.h>
#include <stdio.h>
#include <stdlib.h>

struct body { double x, y, z, vx, vy, vz, mass; };

static void advance(struct body *bodies, long count) {
    for (long i = 0; i < count; i++) {
        struct body *a = &bodies[i];
        for (long j = i + 1; j < count; j++) {
            struct body *b = &bodies[j];
            double dx = a->x - b->x, dy = a->y - b->y, dz = a->z - b->z;
            double square = dx * dx + dy * dy + dz * dz + 0.01;
            double scale = 0.001 / (square * sqrt(square));
            double on_a = b->mass * scale, on_b = a->mass * scale;
            a->vx -= dx * on_a, b->vx += dx * on_b;
            a->vy -= dy * on_a, b->vy += dy * on_b;
            a->vz -= dz * on_a, b->vz += dz * on_b;
        }
        a->x += a->vx * 0.001, a->y += a->vy * 0.001, a->z += a->vz * 0.001;
    }
}

int main(int argc, char **argv) {
    long steps = atol(argv[1]), count = 8;
    struct body *bodies = calloc(count, sizeof *bodies);
    for (long i = 0; i < count; i++)
        bodies[i] = (struct body){.x = i, .y = i * i % 5, .z = i & 3, .mass = i + 1};
    while (steps--) advance(bodies, count);
    printf("%ld\n", (long)(bodies[0].x * 1000));
}
