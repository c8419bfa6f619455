// gcbench.uir, in Java.
class gcbench {
    static final class Node {
        Node left, right;
        int i, j;
    }

    static Node build(int depth) {
        if (depth == 0) return new Node();
        Node left = build(depth - 1), right = build(depth - 1), node = new Node();
        node.left = left;
        node.right = right;
        return node;
    }

    static void populate(int depth, Node node) {
        if (depth == 0) return;
        Node left = new Node(), right = new Node();
        node.left = left;
        node.right = right;
        populate(depth - 1, left);
        populate(depth - 1, right);
    }

    static long height(Node node) {
        long height = 0;
        for (; node != null; node = node.right) height++;
        return height;
    }

    static long churn(int depth, long times) {
        long sum = 0;
        for (long i = 0; i < times; i++) {
            Node downwards = new Node();
            populate(depth, downwards);
            sum += height(downwards);
            downwards = null;
            sum += height(build(depth));
        }
        return sum;
    }

    public static void main(String[] args) {
        int most = Integer.parseInt(args[0]);
        long sum = height(build(most + 2));
        Node kept = new Node();
        populate(most, kept);
        double[] array = new double[500000];
        for (int i = 0; i < array.length; i++) array[i] = i;
        for (int depth = 4; depth <= most; depth += 2) sum += churn(depth, 8L << (most - depth));
        System.out.println(sum + height(kept) + (long) array[1000]);
    }
}
