/* The routines that the ESP8266 has in its ROM, and that its libgcc therefore lacks. The simulator has no such ROM.
 * They round as IEEE 754 says, and are written to be short, not quick. */
#include <stdint.h>
#include <string.h>

uint64_t __umulsidi3(uint32_t a, uint32_t b)
{
    const uint32_t a_low = a & 0xFFFF, a_high = a >> 16, b_low = b & 0xFFFF, b_high = b >> 16;
    const uint64_t middle = (uint64_t)(a_low * b_high) + a_high * b_low;
    return ((uint64_t)(a_high * b_high) << 32) + (middle << 16) + a_low * b_low;
}

uint64_t __muldi3(uint64_t a, uint64_t b)
{
    const uint32_t crossed = (uint32_t)a * (uint32_t)(b >> 32) + (uint32_t)(a >> 32) * (uint32_t)b;
    return __umulsidi3((uint32_t)a, (uint32_t)b) + ((uint64_t)crossed << 32);
}

/* libgcc has this one. */
uint64_t __udivmoddi4(uint64_t a, uint64_t b, uint64_t *remainder);

uint32_t __udivsi3(uint32_t a, uint32_t b)
{
    uint32_t quotient = 0;
    for (int bit = a >= b ? __builtin_clz(b | 1) - __builtin_clz(a | 1) : -1; bit >= 0; bit--) {
        if (a >= b << bit) {
            a -= b << bit;
            quotient |= 1u << bit;
        }
    }
    return quotient;
}

uint32_t __umodsi3(uint32_t a, uint32_t b)
{
    return a - __udivsi3(a, b) * b;
}

uint64_t __udivdi3(uint64_t a, uint64_t b)
{
    return __udivmoddi4(a, b, NULL);
}

uint64_t __umoddi3(uint64_t a, uint64_t b)
{
    return a - __udivdi3(a, b) * b;
}

#define MAGNITUDE(type, x) ((x) < 0 ? 0 - (type)(x) : (type)(x))
#define SIGNED_DIVISION(name, type, divide)                                                                          \
    type name(type a, type b)                                                                                        \
    {                                                                                                                \
        const u##type quotient = divide(MAGNITUDE(u##type, a), MAGNITUDE(u##type, b));                               \
        return (type)((a < 0) != (b < 0) ? 0 - quotient : quotient);                                                 \
    }
SIGNED_DIVISION(__divsi3, int32_t, __udivsi3)
SIGNED_DIVISION(__divdi3, int64_t, __udivdi3)

/* A finite number is digits * 2^exponent. The top digit is bit 62, and bit 0 also stands for any below it. */
typedef struct {
    uint64_t digits;
    int exponent, is_negative;
    enum { FINITE, INFINITE, NOT_A_NUMBER } kind;
} real;

static real normalised(real x)
{
    if (x.digits >> 63) {
        x.digits = x.digits >> 1 | (x.digits & 1), x.exponent++;
    } else if (x.digits) {
        const int shift = __builtin_clzll(x.digits) - 1;
        x.digits <<= shift, x.exponent -= shift;
    }
    return x;
}

static uint64_t shifted_down(uint64_t digits, int shift)
{
    return shift > 62 ? digits != 0 : digits >> shift | ((digits >> shift << shift) != digits);
}

/* A format is given by the bits of its fraction and by its highest exponent field. */
static real unpacked(uint64_t bits, int fraction, int highest)
{
    const uint64_t one = (uint64_t)1 << fraction, digits = bits & (one - 1);
    const int field = (int)(bits >> fraction) & highest, is_negative = (int)(bits >> fraction) > highest;
    const int kind = field != highest ? FINITE : digits ? NOT_A_NUMBER : INFINITE;
    return normalised((real){field ? one | digits : digits, (field ? field : 1) - highest / 2 - fraction, is_negative, kind});
}

static uint64_t packed(real x, int fraction, int highest)
{
    x = normalised(x);
    const uint64_t infinity = (uint64_t)highest << fraction, sign = (uint64_t)(x.is_negative ? highest + 1 : 0) << fraction;
    const int field = x.exponent + 62 + highest / 2;
    if (x.kind != FINITE || !x.digits || field >= highest) {
        return x.kind == NOT_A_NUMBER ? infinity | infinity >> 1 : x.kind == FINITE && !x.digits ? sign : sign | infinity;
    }
    /* Two more bits decide the rounding. The top digit, and a carry out of it, add to the exponent's field. */
    const uint64_t digits = shifted_down(x.digits, 60 - fraction + (field < 1 ? 1 - field : 0));
    return sign | (((uint64_t)(field < 1 ? 0 : field - 1) << fraction) + ((digits + 1 + (digits >> 2 & 1)) >> 2));
}

static real sum(real a, real b, int subtracts)
{
    b.is_negative ^= subtracts;
    if (a.kind != FINITE || b.kind != FINITE) {
        const int cancels = a.kind == b.kind && a.is_negative != b.is_negative;
        return cancels ? (real){.kind = NOT_A_NUMBER} : a.kind > b.kind ? a : b;
    }
    if (!a.digits || (b.digits && (a.exponent != b.exponent ? a.exponent < b.exponent : a.digits < b.digits))) {
        const real larger = b;
        b = a, a = larger;
    }
    const uint64_t less = b.digits ? shifted_down(b.digits, a.exponent - b.exponent) : 0;
    a.digits = a.is_negative == b.is_negative ? a.digits + less : a.digits - less;
    a.is_negative = a.digits ? a.is_negative : a.is_negative && b.is_negative;
    return a;
}

static real product(real a, real b)
{
    real x = {0, a.exponent + b.exponent + 64, a.is_negative != b.is_negative, a.kind > b.kind ? a.kind : b.kind};
    x.kind = x.kind == INFINITE && !(a.digits && b.digits) ? NOT_A_NUMBER : x.kind;
    const uint32_t a_low = (uint32_t)a.digits, a_high = a.digits >> 32, b_low = (uint32_t)b.digits, b_high = b.digits >> 32;
    x.digits = __umulsidi3(a_high, b_high);
    if (a_low || b_low) {
        const uint64_t low = __umulsidi3(a_low, b_low);
        const uint64_t middle = __umulsidi3(a_low, b_high) + __umulsidi3(a_high, b_low) + (low >> 32);
        x.digits = (x.digits + (middle >> 32)) | ((uint32_t)middle || (uint32_t)low);
    }
    return x;
}

static real quotient(real a, real b)
{
    real x = {0, a.exponent - b.exponent - 62, a.is_negative != b.is_negative, FINITE};
    if (a.kind != FINITE || b.kind != FINITE || !b.digits) {
        const int is_undefined = b.kind == NOT_A_NUMBER || (a.kind == b.kind && (a.kind == INFINITE || !a.digits));
        x.kind = is_undefined || a.kind == NOT_A_NUMBER ? NOT_A_NUMBER : b.kind == INFINITE ? FINITE : INFINITE;
        return x;
    }
    for (int bit = 0; bit < 63; bit++, a.digits <<= 1) {
        x.digits = x.digits << 1 | (a.digits >= b.digits);
        a.digits -= x.digits & 1 ? b.digits : 0;
    }
    x.digits |= a.digits != 0;
    return x;
}

static real whole(int64_t value)
{
    return (real){MAGNITUDE(uint64_t, value), 0, value < 0, FINITE};
}

static int64_t truncated(real x)
{
    const int64_t size = x.exponent < -62 || !x.digits ? 0 : x.exponent > -31 ? UINT32_MAX : x.digits >> -x.exponent;
    return x.is_negative ? -size : size;
}

#define FORMAT(type, bits_type, fraction, highest)                                                                   \
    static real from_##type(type x)                                                                                  \
    {                                                                                                                \
        bits_type bits;                                                                                              \
        memcpy(&bits, &x, sizeof x);                                                                                 \
        return unpacked(bits, fraction, highest);                                                                    \
    }                                                                                                                \
    static type to_##type(real value)                                                                                \
    {                                                                                                                \
        const bits_type bits = (bits_type)packed(value, fraction, highest);                                          \
        type x;                                                                                                      \
        memcpy(&x, &bits, sizeof x);                                                                                 \
        return x;                                                                                                    \
    }
FORMAT(float, uint32_t, 23, 255)
FORMAT(double, uint64_t, 52, 2047)

float __addsf3(float a, float b) { return to_float(sum(from_float(a), from_float(b), 0)); }
float __subsf3(float a, float b) { return to_float(sum(from_float(a), from_float(b), 1)); }
float __mulsf3(float a, float b) { return to_float(product(from_float(a), from_float(b))); }
double __adddf3(double a, double b) { return to_double(sum(from_double(a), from_double(b), 0)); }
double __subdf3(double a, double b) { return to_double(sum(from_double(a), from_double(b), 1)); }
double __muldf3(double a, double b) { return to_double(product(from_double(a), from_double(b))); }
double __divdf3(double a, double b) { return to_double(quotient(from_double(a), from_double(b))); }
double __extendsfdf2(float a) { return to_double(from_float(a)); }
float __truncdfsf2(double a) { return to_float(from_double(a)); }
float __floatsisf(int32_t a) { return to_float(whole(a)); }
float __floatunsisf(uint32_t a) { return to_float(whole(a)); }
double __floatsidf(int32_t a) { return to_double(whole(a)); }
double __floatunsidf(uint32_t a) { return to_double(whole(a)); }
int32_t __fixdfsi(double a) { return (int32_t)truncated(from_double(a)); }
uint32_t __fixunsdfsi(double a) { return (uint32_t)truncated(from_double(a)); }
uint32_t __fixunssfsi(float a) { return (uint32_t)truncated(from_float(a)); }
