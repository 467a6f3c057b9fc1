/* Arithmetic on the reals for which Rust has no type. wide.rs declares these functions. */

#include <float.h>
#include <math.h>

#if LDBL_MANT_DIG == 113
typedef long double quad;
#else
typedef __float128 quad;
#endif

#define ARITHMETIC(name, type)                                                                                         \
    void skein_##name##_add(const type *a, const type *b, type *out) { *out = *a + *b; }                               \
    void skein_##name##_sub(const type *a, const type *b, type *out) { *out = *a - *b; }                               \
    void skein_##name##_mul(const type *a, const type *b, type *out) { *out = *a * *b; }                               \
    int skein_##name##_compare(const type *a, const type *b) { return *a < *b ? -1 : *a == *b ? 0 : *a > *b ? 1 : 2; } \
    int skein_##name##_is_negative(const type *a) { return signbit((double)*a); }                                      \
    void skein_##name##_from_double(double a, type *out) { *out = a; }

ARITHMETIC(long_double, long double)
ARITHMETIC(quad, quad)
