/* gcbench.uir, in C. */
#include "boehm.h"

typedef struct Node {
    struct Node *left, *right;
    int i, j;
} Node;

static Node *build(int depth) {
    if (depth == 0) return GC_NEW(Node);
    Node *left = build(depth - 1), *right = build(depth - 1), *node = GC_NEW(Node);
    node->left = left;
    node->right = right;
    return node;
}

static void populate(int depth, Node *node) {
    if (depth == 0) return;
    Node *left = GC_NEW(Node), *right = GC_NEW(Node);
    node->left = left;
    node->right = right;
    populate(depth - 1, left);
    populate(depth - 1, right);
}

static long height(Node *node) {
    long height = 0;
    for (; node; node = node->right) height++;
    return height;
}

static long churn(int depth, long times) {
    long sum = 0;
    for (long i = 0; i < times; i++) {
        Node *downwards = GC_NEW(Node);
        populate(depth, downwards);
        sum += height(downwards);
        sum += height(build(depth));
    }
    return sum;
}

static long run(long most) {
    long sum = height(build(most + 2));
    Node *kept = GC_NEW(Node);
    populate(most, kept);
    double *array = GC_MALLOC_ATOMIC(500000 * sizeof(double));
    for (int i = 0; i < 500000; i++) array[i] = i;
    for (int depth = 4; depth <= most; depth += 2) sum += churn(depth, 8L << (most - depth));
    return sum + height(kept) + (long)array[1000];
}
