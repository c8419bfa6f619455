// old_to_young.uir, in Java.
class old_to_young {
    static final class Cell {
        long value;
        Cell rest;

        Cell(long value, Cell rest) {
            this.value = value;
            this.rest = rest;
        }
    }

    static long sum(Cell cell) {
        long sum = 0;
        for (; cell != null; cell = cell.rest) sum += cell.value;
        return sum;
    }

    static long step(Cell[] table, long step, int index) {
        Cell last = new Cell(step, null);
        long sum = sum(new Cell(1, new Cell(2, new Cell(3, last))));
        if ((step & 7) == 0) table[index] = new Cell(index, last);
        else table[index].rest = last;
        return sum;
    }

    public static void main(String[] args) {
        Cell[] table = new Cell[1 << 18];
        for (int i = 0; i < table.length; i++) table[i] = new Cell(i, null);
        long sum = 0, seed = 1;
        for (long step = Long.parseLong(args[0]); step > 0; step--) {
            seed = seed * 6364136223846793005L + 1442695040888963407L;
            sum += step(table, step, (int) (seed >>> 46));
        }
        for (Cell list : table) sum += sum(list);
        System.out.println(sum);
    }
}
