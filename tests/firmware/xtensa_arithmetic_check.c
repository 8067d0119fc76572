/* Holds the routines that stand in for the ESP8266's ROM against the host's own arithmetic, bit for bit. */
#include <stdio.h>
#include <stdlib.h>

#define __udivmoddi4 long_division
#include "xtensa_arithmetic.h"

uint64_t long_division(uint64_t a, uint64_t b, uint64_t *remainder)
{
    (void)remainder;
    return a / b;
}

/* Long runs of ones and of zeros give ties, subnormals, infinities and NaNs. */
static uint64_t any_bits(void)
{
    uint64_t bits = 0;
    for (int filled = 0, length, is_noise = rand() % 3 == 0; filled < 64; filled += length) {
        length = is_noise ? 1 : 1 + rand() % 24;
        bits = bits << length | (rand() & 1 ? (1u << length) - 1 : 0);
    }
    return bits;
}

#define SAME(type, ours, theirs)                                                                                     \
    do {                                                                                                             \
        const type x = ours, y = theirs;                                                                             \
        if (memcmp(&x, &y, sizeof x) && (x == x || y == y)) {                                                        \
            return printf("%s differs for %llx and %llx\n", #ours, (unsigned long long)p, (unsigned long long)q);    \
        }                                                                                                            \
    } while (0)

int main(void)
{
    for (int i = 0; i < 500000; i++) {
        const uint64_t p = any_bits(), q = rand() % 4 ? any_bits() : p ^ any_bits() >> 40 ^ (uint64_t)rand() << 63;
        const uint32_t u = (uint32_t)p, v = (uint32_t)q;
        double a, b;
        float f, g;
        memcpy(&a, &p, 8), memcpy(&b, &q, 8), memcpy(&f, &u, 4), memcpy(&g, &v, 4);
        SAME(float, __addsf3(f, g), f + g);
        SAME(float, __subsf3(f, g), f - g);
        SAME(float, __mulsf3(f, g), f * g);
        SAME(double, __adddf3(a, b), a + b);
        SAME(double, __subdf3(a, b), a - b);
        SAME(double, __muldf3(a, b), a * b);
        SAME(double, __divdf3(a, b), a / b);
        SAME(double, __extendsfdf2(f), f);
        SAME(float, __truncdfsf2(a), (float)a);
        SAME(float, __floatsisf((int32_t)u), (float)(int32_t)u);
        SAME(float, __floatunsisf(u), (float)u);
        SAME(double, __floatsidf((int32_t)u), (int32_t)u);
        SAME(uint64_t, __muldi3(p, q), p * q);
        if (a > -2147483648.0 && a < 2147483648.0) {
            SAME(int32_t, __fixdfsi(a), (int32_t)a);
        }
        if (f >= 0 && f < 4294967296.0f) {
            SAME(uint32_t, __fixunssfsi(f), (uint32_t)f);
        }
        if (v && v != UINT32_MAX) {
            SAME(uint32_t, __umodsi3(u, v), u % v);
            SAME(int32_t, __divsi3((int32_t)u, (int32_t)v), (int32_t)u / (int32_t)v);
            SAME(int64_t, __divdi3((int64_t)p, (int64_t)q), (int64_t)p / (int64_t)q);
        }
    }
    return 0;
}
