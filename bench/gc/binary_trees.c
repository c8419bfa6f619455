/* binary_trees.uir, in C. */
#include "boehm.h"

typedef struct Node {
    struct Node *left, *right;
} Node;

static Node *build(int depth) {
    if (depth == 0) return GC_NEW(Node);
    Node *left = build(depth - 1), *right = build(depth - 1), *node = GC_NEW(Node);
    node->left = left;
    node->right = right;
    return node;
}

static long count(Node *node) {
    return node->left ? count(node->left) + count(node->right) + 1 : 1;
}

static long churn(int depth, long times) {
    long sum = 0;
    for (long i = 0; i < times; i++) sum += count(build(depth));
    return sum;
}

static long run(long most) {
    long sum = churn(most + 1, 1);
    Node *kept = build(most);
    for (int depth = 4; depth <= most; depth += 2) sum += churn(depth, 16L << (most - depth));
    return sum + count(kept);
}
