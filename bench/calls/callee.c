int add(int a, int b) { return a + b; }
double scale(double x, double by) { return x * by; }
int ends(const unsigned char *data, long size) { return data[0] + data[size - 1]; }
void mark(unsigned char *data, long size) { data[0] = data[size - 1] = 1; }

int repeat(int (*step)(int), int count) {
    int sum = 0;
    while (count--) sum += step(count);
    return sum;
}
