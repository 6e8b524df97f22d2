/* The functions that printed code calls. A line of `//:` and names begins a part, which an export has only if it uses
   one of those. A part may use those above it. In a part that is marked with a star, each function is also made for
   64 bits, with `long_` before its name. */

//: HAS_DSP HAS_HELIUM HAS_VFP
/* With -DNERVPY_PORTABLE, all is plain C. */
#if defined(__ARM_FEATURE_MVE) && defined(__GNUC__) && !defined(__ARM_BIG_ENDIAN) && !defined(NERVPY_PORTABLE)
#define HAS_HELIUM 1
#include <arm_mve.h>
#elif defined(__ARM_FEATURE_DSP) && defined(__thumb2__) && !defined(__ARM_NEON) && defined(__GNUC__) \
    && !defined(__ARM_BIG_ENDIAN) && !defined(NERVPY_PORTABLE)
#define HAS_DSP 1
#endif
#if (defined(HAS_DSP) || defined(HAS_HELIUM)) && defined(__ARM_FEATURE_FMA) && defined(__GNUC__)
#define HAS_VFP 1
#endif

//: UNROLLED
/* Elsewhere, compilers vectorise these loops. */
#if (defined(HAS_DSP) || defined(HAS_HELIUM)) && (__GNUC__ >= 8 || defined(__clang__)) && !defined(__OPTIMIZE_SIZE__)
#define UNROLLED _Pragma("GCC unroll 16")
#else
#define UNROLLED
#endif

//: beat
/* What a clock does at this call. Once it is over, it has no frame to come. */
typedef struct { int is_due, is_padding, is_over; } beat;

//: waiting_beat
static beat waiting_beat(beat source, int32_t *wait, int32_t stride, int32_t *pads_left, int32_t pads) {
    beat own = {0, !source.is_due && source.is_over && *pads_left > 0, 0};
    *pads_left = source.is_due ? pads : *pads_left - own.is_padding;
    if (source.is_due || own.is_padding) {
        own.is_due = *wait == 0;
        *wait = own.is_due ? stride - 1 : *wait - 1;
    }
    own.is_over = source.is_over && *pads_left == 0;
    return own;
}

//: ring_add
/* A ring holds the latest frames. While `newest` is negative it is empty, and the first frame fills it. */
static void ring_add(void *ring, int32_t *newest, int frames, size_t size, const void *frame) {
    for (int k = 1; *newest < 0 && k < frames; k++) memcpy((char *)ring + k * size, frame, size);
    *newest = *newest + 1 < frames ? *newest + 1 : 0;
    memcpy((char *)ring + *newest * size, frame, size);
}

//: ring_repeat
static void ring_repeat(void *ring, int32_t *newest, int frames, size_t size) {
    if (frames > 1) ring_add(ring, newest, frames, size, (char *)ring + *newest * size);
}

//: ring_pad
static void ring_pad(void *ring, int32_t *newest, int frames, size_t size, int byte) {
    *newest = *newest + 1 < frames ? *newest + 1 : 0;
    memset((char *)ring + *newest * size, byte, size);
}

//: ring_take
/* `count` frames side by side, from the one that is `age` frames older than the newest. */
static void ring_take(const void *ring, const int32_t *newest, int frames, size_t size, void *out, int32_t age,
                      int spacing, int count) {
    for (int k = 0; k < count; k++, age -= spacing) {
        const int32_t place = *newest - age + (age > *newest ? frames : 0);
        memcpy((char *)out + k * size, (const char *)ring + place * size, size);
    }
}

//: take_samples
/* Zeros follow the last samples. The buffer has room for 15 more than its size. */
static void take_samples(float *samples, int size, const int16_t *in, int hop) {
#ifdef HAS_VFP
    for (int first = 0; first < size - hop; first += 16) {
        __asm__ volatile("vldmia %0, {s0-s15}\n vstmia %1, {s0-s15}" : : "r"(samples + first + hop), "r"(samples + first)
                         : "d0", "d1", "d2", "d3", "d4", "d5", "d6", "d7", "memory");
    }
#else
    memmove(samples, samples + hop, (size - hop) * sizeof(float));
#endif
    if (in) {
        UNROLLED for (int i = 0; i < hop; i++) samples[size - hop + i] = in[i];
    } else {
        memset(samples + size - hop, 0, hop * sizeof(float));
    }
}

//: float_maximum
static inline float float_maximum(float a, float b) { return a < b ? b : a; }

//: float_minimum
static inline float float_minimum(float a, float b) { return b < a ? b : a; }

//: sigmoid
static inline float sigmoid(float x) { return 1 / (1 + expf(-x)); }

//: logarithm
/* Within 4e-8 and a rounding of logf, in half of its instructions: x is 2**exponent times a number near 1. */
static inline float logarithm(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    if (bits - 0x00800000u >= 0x7F000000u) return logf(x);
    const int32_t exponent = ((int32_t)bits - 0x3F3504F3) >> 23;
    bits -= (uint32_t)exponent << 23;
    memcpy(&x, &bits, sizeof bits);
    const float s = (x - 1) / (x + 1), square = s * s;
    return (float)exponent * 0.6931472f + s * (2 + square * (0.66653425f + square * 0.41287605f));
}

//: nearest
/* Adding 1.5 * 2**23 leaves the nearest whole number in the low bits. Beyond 2**22 only the sign is right. */
static inline int32_t nearest(float x) {
    const float sum = x + 12582912.0f;
    int32_t bits;
    memcpy(&bits, &sum, sizeof bits);
    return (bits & ~(bits >> 31)) - 0x4B400000;
}

//: nearest_of_any_size
static inline int32_t nearest_of_any_size(float x) {
    return x < 1073741824.0f ? x > -1073741824.0f ? (int32_t)rintf(x) : -1073741824 : 1073741824;
}

//: row_number
/* A number that names no row gets the first. */
static inline int32_t row_number(float x, int32_t rows) { return x >= 0 && x < (float)rows ? (int32_t)x : 0; }

//: maximum *
static inline int32_t maximum(int32_t a, int32_t b) { return a < b ? b : a; }

//: minimum *
static inline int32_t minimum(int32_t a, int32_t b) { return b < a ? b : a; }

//: clamp *
static inline int32_t clamp(int32_t x, int32_t low, int32_t high) { return minimum(maximum(x, low), high); }

//: saturate
/* `clamp` to the range of so many bits. */
#if (defined(HAS_DSP) || defined(HAS_HELIUM)) && defined(__GNUC__)
#define saturate(x, bits) ((int32_t)__builtin_arm_ssat(x, bits))
#else
#define saturate(x, bits) minimum(maximum(x, -(1 << ((bits) - 1))), (1 << ((bits) - 1)) - 1)
#endif

//: shift_left *
static inline int32_t shift_left(int32_t x, int32_t places) { return (int32_t)((uint32_t)x << places); }

//: round_right *
static inline int32_t round_right(int32_t x, int32_t places) {
    return (x + (int32_t)(((uint32_t)1 << places) >> 1)) >> places;
}

//: floor_divide *
static inline int32_t floor_divide(int32_t a, int32_t b) { return b ? a / b - (a % b != 0 && (a < 0) != (b < 0)) : 0; }

//: high_multiply *
/* a * b / 2**31, rounded. */
static inline int32_t high_multiply(int32_t a, int32_t b) { return (int32_t)(((int64_t)a * b + (1 << 30)) >> 31); }

//: scale_down *
/* `high_multiply`, and then a division by 2**places with ties away from zero. */
static inline int32_t scale_down(int32_t x, int32_t mantissa, int32_t places) {
    const int32_t high = high_multiply(x, mantissa);
    return round_right(high - (high < 0 && places > 0), places);
}

//: scale_down_by_some
/* `scale_down`, where the places are known to be at least 1. */
static inline int32_t scale_down_by_some(int32_t x, int32_t mantissa, int32_t places) {
    const int32_t high = high_multiply(x, mantissa);
    return (((high + (high >> 31)) >> (places - 1)) + 1) >> 1;
}

//: LANES FOR_LANES lanes
/* A loop over integers takes four at once with Helium, and one elsewhere. */
#ifdef HAS_HELIUM
#define LANES 4
#define FOR_LANES(with_helium, without) (with_helium)
typedef int32x4_t lanes;
typedef mve_pred16_t lane_flags;
#else
#define LANES 1
#define FOR_LANES(with_helium, without) (without)
typedef int32_t lanes;
typedef int lane_flags;
#endif

//: in_all_lanes
#define in_all_lanes(x) FOR_LANES(vdupq_n_s32(x), x)
//: load_int8
#define load_int8(place) FOR_LANES(vldrbq_s32(place), *(place))
//: load_int16
#define load_int16(place) FOR_LANES(vldrhq_s32(place), *(place))
//: load_int32
#define load_int32(place) FOR_LANES(vldrwq_s32(place), *(place))
//: store_int8
#define store_int8(place, x) FOR_LANES(vstrbq_s32(place, x), *(place) = (int8_t)(x))
//: store_int16
#define store_int16(place, x) FOR_LANES(vstrhq_s32(place, x), *(place) = (int16_t)(x))
//: store_int32
#define store_int32(place, x) FOR_LANES(vstrwq_s32(place, x), *(place) = (x))
//: gather_int8
#define gather_int8(table, k) FOR_LANES(vldrbq_gather_offset_s32(table, (uint32x4_t)(k)), (table)[k])
//: gather_int16
#define gather_int16(table, k) FOR_LANES(vldrhq_gather_shifted_offset_s32(table, (uint32x4_t)(k)), (table)[k])
//: gather_int32
#define gather_int32(table, k) FOR_LANES(vldrwq_gather_shifted_offset_s32(table, (uint32x4_t)(k)), (table)[k])
//: lanes_less
#define lanes_less(a, b) FOR_LANES(vcmpltq_s32(a, b), (a) < (b))
//: lanes_equal
#define lanes_equal(a, b) FOR_LANES(vcmpeqq_s32(a, b), (a) == (b))
//: lanes_where
#define lanes_where(flags, a, b) FOR_LANES(vpselq_s32(a, b, flags), (flags) ? (a) : (b))
//: lanes_maximum
#define lanes_maximum(a, b) FOR_LANES(vmaxq_s32(a, b), maximum(a, b))
//: lanes_minimum
#define lanes_minimum(a, b) FOR_LANES(vminq_s32(a, b), minimum(a, b))
//: lanes_clamp
#define lanes_clamp(x, low, high) FOR_LANES(vminq_s32(vmaxq_s32(x, low), high), clamp(x, low, high))
//: lanes_saturate
#define lanes_saturate(x, bits) \
    FOR_LANES(vshrq_n_s32(vqshlq_n_s32(x, 32 - (bits)), 32 - (bits)), saturate(x, bits))
//: lanes_shift_left
#define lanes_shift_left(x, places) FOR_LANES(vshlq_s32(x, places), shift_left(x, places))
//: lanes_shift_left_by
#define lanes_shift_left_by(x, places) FOR_LANES(vshlq_n_s32(x, places), shift_left(x, places))
//: lanes_round_right
#define lanes_round_right(x, places) FOR_LANES(vrshlq_s32(x, -(places)), round_right(x, places))
//: lanes_round_right_by
#define lanes_round_right_by(x, places) FOR_LANES(vrshrq_n_s32(x, places), round_right(x, places))
//: lanes_high_multiply
#define lanes_high_multiply(a, b) FOR_LANES(vqrdmulhq_s32(a, b), high_multiply(a, b))

//: lanes_scale_down
static inline lanes lanes_scale_down(lanes x, lanes mantissa, lanes places) {
    const lanes high = lanes_high_multiply(x, mantissa);
    return lanes_round_right(high + ((high & -places) >> 31), places);
}

//: lanes_scale_down_by_some
static inline lanes lanes_scale_down_by_some(lanes x, lanes mantissa, lanes places) {
#ifdef HAS_HELIUM
    const lanes high = vqrdmulhq_s32(x, mantissa);
    return vrshlq_s32(high + (high >> 31), -places);
#else
    return scale_down_by_some(x, mantissa, places);
#endif
}

//: float_product
/* For each block of 8 outputs, `weights` has their biases and then their weights for each input. */
static void float_product(float *out, const float *x, const float *weights, int inputs, int outputs) {
    for (int first = 0; first < outputs; first += 8) {
#if defined(HAS_HELIUM) && (__ARM_FEATURE_MVE & 2)
        float32x4_t low = vldrwq_f32(weights), high = vldrwq_f32(weights + 4);
        weights += 8;
        for (int k = 0; k < inputs; k++, weights += 8) {
            low = vfmaq_n_f32(low, vldrwq_f32(weights), x[k]);
            high = vfmaq_n_f32(high, vldrwq_f32(weights + 4), x[k]);
        }
        vstrwq_f32(out + first, low);
        vstrwq_f32(out + first + 4, high);
#elif defined(HAS_VFP)
        const float *next = x;
        __asm__ volatile(
            "vldmia %[w]!, {s0-s7}\n"
            "1: vldmia %[w]!, {s8-s15}\n vldmia %[x]!, {s16}\n"
            "vfma.f32 s0, s8, s16\n vfma.f32 s1, s9, s16\n vfma.f32 s2, s10, s16\n vfma.f32 s3, s11, s16\n"
            "vfma.f32 s4, s12, s16\n vfma.f32 s5, s13, s16\n vfma.f32 s6, s14, s16\n vfma.f32 s7, s15, s16\n"
            "cmp %[x], %[end]\n bne 1b\n vstmia %[out], {s0-s7}"
            : [w] "+&r"(weights), [x] "+&r"(next)
            : [end] "r"(x + inputs), [out] "r"(out + first)
            : "d0", "d1", "d2", "d3", "d4", "d5", "d6", "d7", "s16", "cc", "memory");
#else
        float sums[8];
        UNROLLED for (int j = 0; j < 8; j++) sums[j] = weights[j];
        weights += 8;
        for (int k = 0; k < inputs; k++, weights += 8) {
            UNROLLED for (int j = 0; j < 8; j++) sums[j] += x[k] * weights[j];
        }
        UNROLLED for (int j = 0; j < 8; j++) out[first + j] = sums[j];
#endif
    }
}

//: banded_product
/* `bands` has each output's first input and their number, which is a multiple of 4. */
static void banded_product(float *out, const float *x, const float *weights, const int16_t *bands, int outputs) {
    for (int j = 0; j < outputs; j++) {
        const float *next = x + bands[2 * j], *const end = next + bands[2 * j + 1];
        float sum = 0;
#ifdef HAS_VFP
        __asm__("1: vldmia %[x]!, {s0-s3}\n vldmia %[w]!, {s4-s7}\n cmp %[x], %[end]\n"
                "vfma.f32 %[sum], s0, s4\n vfma.f32 %[sum], s1, s5\n"
                "vfma.f32 %[sum], s2, s6\n vfma.f32 %[sum], s3, s7\n bne 1b"
                : [sum] "+&t"(sum), [x] "+&r"(next), [w] "+&r"(weights)
                : [end] "r"(end)
                : "d0", "d1", "d2", "d3", "cc", "memory");
#else
        do {
            sum = sum + next[0] * weights[0] + next[1] * weights[1] + next[2] * weights[2] + next[3] * weights[3];
            next += 4, weights += 4;
        } while (next != end);
#endif
        out[j] = sum;
    }
}

//: float_filter
static void float_filter(float *out, const float *x, const float *weights, const float *bias, int taps, int width) {
    for (int i = 0; i < width; i++) {
        float sum = bias[i];
        for (int k = i; k < taps * width; k += width) sum += x[k] * weights[k];
        out[i] = sum;
    }
}

//: int8_filter
static void int8_filter(int32_t *out, const int8_t *x, const int8_t *weights, const int32_t *bias, int taps,
                        int width) {
    for (int i = 0; i < width; i += LANES) {
        lanes sum = load_int32(bias + i);
        for (int k = i; k < taps * width; k += width) sum += load_int8(x + k) * load_int8(weights + k);
        store_int32(out + i, sum);
    }
}

//: int8_product make_operand
/* An int8 product has a row of weights for each output. Both counts are multiples of 4. `make_operand` puts the
   input in the form that the product reads, with zeros up to a multiple of 16, which cancel the next row's weights.
   W holds two weights, and B a bias with the sums of its row's even weights and of all. */
#if defined(HAS_HELIUM)
#define WORD_ALIGNED
#define W(a, b) a, b
#define B(bias, even, all) bias

static void make_operand(int16_t *operand, const int8_t *x, int inputs) {
    for (int k = 0; k < inputs; k += 16) vstrbq_s8((int8_t *)operand + k, vldrbq_z_s8(x + k, vctp8q(inputs - k)));
}

#define SIXTEEN_WEIGHTS(sum, row) "vldrb.8 q1, [" row "], #16\n vmladava.s8 " sum ", q0, q1\n"

/* It needs more registers than a compiler will always spare, so it saves them itself, and reads `job` by offsets. */
static void int8_product(int32_t *out, const int16_t *operand, const int8_t *weights, const int32_t *bias, int inputs,
                         int outputs) {
    const int turns = (inputs + 15) / 16;
    const intptr_t job[] = {inputs, (intptr_t)operand, turns, inputs - 16 * turns, (intptr_t)(out + outputs),
                            (intptr_t)weights, (intptr_t)out, (intptr_t)bias};
    __asm__ volatile(
        "mov r12, %0\n push {r0-r8, r10, r11, lr}\n ldr r1, [r12, #20]\n ldrd r10, r11, [r12, #24]\n"
        "2: ldmia r12, {r0, r8, lr}\n adds r3, r1, r0\n adds r5, r3, r0\n adds r7, r5, r0\n"
        "ldmia r11!, {r0, r2, r4, r6}\n dls lr, lr\n"
        "1: vldrb.8 q0, [r8], #16\n"
        SIXTEEN_WEIGHTS("r0", "r1") SIXTEEN_WEIGHTS("r2", "r3") SIXTEEN_WEIGHTS("r4", "r5") SIXTEEN_WEIGHTS("r6", "r7")
        "le lr, 1b\n"
        "stmia r10!, {r0, r2, r4, r6}\n ldrd r0, r2, [r12, #12]\n adds r1, r7, r0\n cmp r10, r2\n bne 2b\n"
        "pop {r0-r8, r10, r11, lr}"
        : : "r"(job) : "r12", "d0", "d1", "d2", "d3", "cc", "memory");
}
#elif defined(HAS_DSP)
/* Two weights are stored as the halfword 256 * b + a, which smlad can take as it is. With inputs x and y,
   (256 * b + a) * y + a * (256 * x - y + 127) = 256 * (a * x + b * y) + 127 * a. So only `a` is unpacked. */
#define WORD_ALIGNED __attribute__((aligned(4)))
#define W(a, b) a, (b) - ((a) < 0)
#define B(bias, even, all) (bias) - (127 * (even) >> 8)

static void make_operand(int16_t *operand, const int8_t *x, int inputs) {
    int k = 0;
    for (; k < inputs; k += 4) {
        const int x0 = x[k], x1 = x[k + 1], x2 = x[k + 2], x3 = x[k + 3];
        operand[k] = (int16_t)x1, operand[k + 2] = (int16_t)(256 * x0 - x1 + 127);
        operand[k + 1] = (int16_t)x3, operand[k + 3] = (int16_t)(256 * x2 - x3 + 127);
    }
    for (; k % 16; k++) operand[k] = 0;
}

#define FOUR_WEIGHTS(sum, word, odd, mixed) \
    "smlad " sum ", " word ", " odd ", " sum "\n sxtb16 " word ", " word "\n smlad " sum ", " word ", " mixed ", " sum "\n"
#define EIGHT_WEIGHTS(sum, row) \
    "ldrd r4, r5, [" row "], #8\n" FOUR_WEIGHTS(sum, "r4", "r0", "r1") FOUR_WEIGHTS(sum, "r5", "r2", "r3")
#define EIGHT_INPUTS "ldmia r8!, {r0-r3}\n" EIGHT_WEIGHTS("r6", "r10") EIGHT_WEIGHTS("r7", "r11")

/* It needs more registers than a compiler will always spare, so it saves them itself, and reads `job` by offsets. */
static void int8_product(int32_t *out, const int16_t *operand, const int8_t *weights, const int32_t *bias, int inputs,
                         int outputs) {
    const int padded = (inputs + 15) / 16 * 16;
    intptr_t job[] = {(intptr_t)out, (intptr_t)bias, inputs - padded, (intptr_t)(out + outputs), inputs,
                      (intptr_t)operand, (intptr_t)weights, (intptr_t)(operand + padded)};
    __asm__ volatile(
        "mov r12, %0\n push {r0-r8, r10, r11, lr}\n mov lr, r12\n ldrd r10, r12, [lr, #24]\n"
        "2: ldrd r0, r8, [lr, #16]\n add r11, r10, r0\n movs r6, #0\n movs r7, #0\n"
        "1:\n" EIGHT_INPUTS EIGHT_INPUTS "cmp r8, r12\n bne 1b\n"
        "ldmia lr, {r0-r3}\n ldmia r1!, {r4, r5}\n add r4, r4, r6, asr #8\n add r5, r5, r7, asr #8\n"
        "stmia r0!, {r4, r5}\n strd r0, r1, [lr]\n add r10, r11, r2\n cmp r0, r3\n bne 2b\n"
        "pop {r0-r8, r10, r11, lr}"
        : : "r"(job) : "r12", "cc", "memory");
}
#else
/* Compilers turn this into the dot products of x86, which take unsigned inputs, and of Arm. */
#define WORD_ALIGNED
#define W(a, b) a, b
#if defined(__AVX512VNNI__) || defined(__AVXVNNI__)
#define OPERAND_ZERO 128
typedef unsigned char operand_value;
#elif defined(__ARM_FEATURE_DOTPROD)
#define OPERAND_ZERO 0
typedef int8_t operand_value;
#else
#define OPERAND_ZERO 0
typedef int16_t operand_value;
#endif
#define B(bias, even, all) (bias) - OPERAND_ZERO * (all)

static void make_operand(int16_t *operand, const int8_t *x, int inputs) {
    for (int k = 0; k < inputs; k++) ((operand_value *)operand)[k] = (operand_value)(x[k] + OPERAND_ZERO);
    for (int k = inputs; k % 16; k++) ((operand_value *)operand)[k] = 0;
}

static inline void int8_product(int32_t *out, const int16_t *operand, const int8_t *weights, const int32_t *bias,
                                int inputs, int outputs) {
    const operand_value *const x = (const operand_value *)operand;
    for (int j = 0; j < outputs; j += 4, weights += 4 * inputs) {
        int32_t a = 0, b = 0, c = 0, d = 0;
        for (int k = 0; k < (inputs + 15) / 16 * 16; k++) {
            a += x[k] * weights[k], b += x[k] * weights[inputs + k];
            c += x[k] * weights[2 * inputs + k], d += x[k] * weights[3 * inputs + k];
        }
        out[j] = a + bias[j], out[j + 1] = b + bias[j + 1], out[j + 2] = c + bias[j + 2], out[j + 3] = d + bias[j + 3];
    }
}
#endif

//: prime_fourier_pass
/* A pass of a Fourier transform, by its definition. It joins `radix` spectra of `length` into each of `count`. */
static void prime_fourier_pass(float *out, const float *x, const float *turns, int length, int radix, int count) {
    const int longer = length * radix;
    const float *const x_imaginary = x + (length > 1 ? (length / 2 + 1) * count * radix : 0);
    for (int bin = 0; bin <= longer / 2; bin++) {
        const int is_mirrored = bin % length > length / 2, k = is_mirrored ? length - bin % length : bin % length;
        const float sign = length == 1 ? 0.0f : is_mirrored ? -1.0f : 1.0f;
        for (int s = 0; s < count; s++) {
            float real = 0, imaginary = 0;
            for (int j = 0, turn = 0; j < radix; j++, turn = (turn + bin) % longer) {
                const float a = x[(k * radix + j) * count + s], b = sign * x_imaginary[(k * radix + j) * count + s];
                real += a * turns[2 * turn] - b * turns[2 * turn + 1];
                imaginary += b * turns[2 * turn] + a * turns[2 * turn + 1];
            }
            out[bin * count + s] = real, out[(longer / 2 + 1 + bin) * count + s] = imaginary;
        }
    }
}

//: as_hartley
/* From the first half of a spectrum, the real part less the imaginary one of every bin. */
static void as_hartley(float *out, const float *real, int size, float scale) {
    const float *const imaginary = real + size / 2 + 1;
    out[0] = scale * real[0], out[size / 2] = scale * real[size / 2];
    for (int k = 1; 2 * k < size; k++) {
        out[k] = scale * (real[k] - imaginary[k]);
        out[size - k] = scale * (real[k] + imaginary[k]);
    }
}
