/* Prints each keyword in 16-bit mono samples from standard input. */
#include <stdio.h>

#include "kws.h"

static kws_state state;

int main(void) {
    kws_input samples[kws_HOP];
    float probabilities[kws_OUTPUTS];
    kws_reset(&state);
    for (long step = 1; fread(samples, sizeof samples, 1, stdin); step++) {
        kws_step(&state, samples, probabilities);
        if (kws_keyword(&state) >= 0) {
            printf("%.2f s: %s\n", (double)step * kws_HOP / kws_SAMPLE_RATE, kws_labels[kws_keyword(&state)]);
            fflush(stdout);
        }
    }
    return 0;
}
