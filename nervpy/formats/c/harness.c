/* Runs an export on in.bin, writes each frame and the task's answers to out.bin, and prints what that cost. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "model.h"

#ifdef STACK /* an emulated board, whose timer counts instructions */
#define WORD(address) (*(volatile uint32_t *)(address))
#define TIMER WORD(0xE000E018)
#define STACK_WORDS 4096
#define UNTOUCHED 0xA5C3E187
extern void _start(void);

static void boot(void) {
    WORD(0xE000ED88) |= 0xF << 20; /* turns the floating-point unit on */
    __asm__ volatile("dsb; isb");
    _start();
}

/* The library's own heap refuses to lie above the stack. */
void *_sbrk(int size) {
    static uint64_t heap[2048];
    static size_t used;
    return used + size > sizeof heap ? (void *)-1 : (char *)heap + (used += size) - size;
}

static void fault(void) { __asm__ volatile("mov r0, #0x18; ldr r1, =0x20023; bkpt 0xab"); }

__attribute__((section(".vectors"), used)) void (*const vectors[])(void) = {(void (*)(void))STACK, boot, fault, fault};

/* The timer's ticks in two million instructions. */
static uint32_t calibrated(void) {
    uint32_t ticks = 0;
    WORD(0xE000E014) = 0xFFFFFF, TIMER = 0, WORD(0xE000E010) = 5;
    for (int k = 0; k < 2; k++) {
        uint32_t start = TIMER, turns = 1000000;
        __asm__ volatile("1: subs %0, #1; bne 1b" : "+r"(turns) : : "cc");
        ticks = (start - TIMER) & 0xFFFFFF;
    }
    return ticks;
}

static unsigned long ticks, stack_bytes;

static int step($_state *state, const $_input *in, float *out) {
    volatile uint32_t *top;
    __asm__ volatile("mov %0, sp" : "=r"(top));
    for (int k = 1; k <= STACK_WORDS; k++) top[-k] = UNTOUCHED;
    const uint32_t start = TIMER;
    const int is_ready = $_step(state, in, out);
    ticks += (start - TIMER) & 0xFFFFFF;
    for (unsigned long k = stack_bytes / 4 + 1; k <= STACK_WORDS; k++) {
        if (top[-k] != UNTOUCHED) stack_bytes = 4 * k;
    }
    return is_ready;
}
#else
static unsigned long ticks, stack_bytes;
#define calibrated() 1
#define step $_step
#endif

static $_state state;
static $_input in[$_HOP];
static float out[$_OUTPUTS];

static void write_frame(FILE *file) {
    const float answers[] = {ANSWERS 0};
    fwrite(out, sizeof out, 1, file);
    fwrite(answers, sizeof(float), sizeof answers / sizeof(float) - 1, file);
}

/* The input is utterances, each after the number of its steps. In the output, each ends in a frame of 0xFF bytes. */
int main(void) {
    FILE *const from = fopen("in.bin", "rb"), *const to = fopen("out.bin", "wb");
    const unsigned long known = calibrated();
    int32_t steps;
    while (fread(&steps, sizeof steps, 1, from)) {
        $_reset(&state);
        while (steps-- && fread(in, sizeof in, 1, from)) {
            if (step(&state, in, out)) write_frame(to);
        }
        while ($_finish(&state, out)) write_frame(to);
        for (size_t k = 0; k < sizeof out; k++) ((unsigned char *)out)[k] = 0xFF;
        write_frame(to);
    }
#ifdef $_SELF_TEST
    const int passes = $_self_test(&state);
#else
    const int passes = 1;
#endif
    printf("%lu %lu %lu %lu %d\n", ticks, known, (unsigned long)sizeof state, stack_bytes, passes);
    return fclose(from) || fclose(to);
}
