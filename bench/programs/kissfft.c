#include "sample.h"
#include <kiss_fft.h>

int main(void) {
    for (int size = 1000; size <= 1024; size += 8) { /* between them, every kind of butterfly */
        kiss_fft_cfg forward = kiss_fft_alloc(size, 0, NULL, NULL), back = kiss_fft_alloc(size, 1, NULL, NULL);
        kiss_fft_cpx *signal = calloc(3 * size, sizeof *signal), *spectrum = signal + size, *again = spectrum + size;
        for (int i = 0; i < size; i++) signal[i].r = next_random() % 256;
        for (int round = 0; round < 600; round++) {
            kiss_fft(forward, signal, spectrum);
            kiss_fft(back, spectrum, again);
        }
        for (int i = 0; i < size; i++) REQUIRE(fabs(again[i].r / size - signal[i].r) < 0.01);
        printf("%x\n", checksum(spectrum, size * sizeof *spectrum));
        free(signal), free(forward), free(back);
    }
}
