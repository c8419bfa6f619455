// binary_trees.uir, in Java.
class binary_trees {
    static final class Node {
        Node left, right;
    }

    static Node build(int depth) {
        if (depth == 0) return new Node();
        Node left = build(depth - 1), right = build(depth - 1), node = new Node();
        node.left = left;
        node.right = right;
        return node;
    }

    static long count(Node node) {
        return node.left == null ? 1 : count(node.left) + count(node.right) + 1;
    }

    static long churn(int depth, long times) {
        long sum = 0;
        for (long i = 0; i < times; i++) sum += count(build(depth));
        return sum;
    }

    public static void main(String[] args) {
        int most = Integer.parseInt(args[0]);
        long sum = churn(most + 1, 1);
        Node kept = build(most);
        for (int depth = 4; depth <= most; depth += 2) sum += churn(depth, 16L << (most - depth));
        System.out.println(sum + count(kept));
    }
}
