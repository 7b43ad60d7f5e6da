# Everything that depends on the precision, for float64. float32.pxi explains the names.
from libc.stdint cimport uint64_t

ctypedef double real
ctypedef uint64_t word

cdef extern from "<math.h>" nogil:
    ctypedef double* output "double* __restrict"
    real fused "fma"(real, real, real)
    real magnitude "fabs"(real)
    const real EPSILON "0x1p-52"
    const real ACCURACY "1e-12"
    const real LN2_HIGH "6.93147180369123816490e-01"
    const real LN2_LOW "1.90821492927058770002e-10"
    const real ROUNDER "0x1.8p52"
    const real SCALE "0x1p512"
    const real SHRINK "0x1p-544"
    const real TINY "0x1p-1000"
    const real TINY_DEPTH "1048.0385370066372"
    const real FEWEST_COUNTS "0x1p-800"
    const real MOST_COUNTS "0x1p430"
    const real LARGEST_POWER "0x1p1023"
    const real LARGEST "0x1.fffffffffffffp1023"
    const real WIDEST_GAP "1e140"
    const real LARGEST_LOGIT "1e290"
    const real EXP_RANGE "700.0"
    const real NEGLIGIBLE_LOG "40.0"
    const real MOST_CANCELLATION "64.0"

cdef enum:
    MANTISSA_BITS = 52
    EXPONENT_BIAS = 1023
    SCALE_BITS = 512
    REAL_DTYPE = 1  # FLOAT64
    LANES = 8
    NARROW = 79


cdef inline real exp_series(real r, real square) noexcept nogil:
    """(exp(r) - 1 - r) / r^2 for |r| <= ln(2) / 2: a Chebyshev fit, within 2e-16."""
    cdef real series = mul_add(r, 2.5100424157005067e-08, 2.7620138719733994e-07)
    series = mul_add(series, square, mul_add(r, 2.7557268378684192e-06, 2.480152119021773e-05))
    series = mul_add(series, square, mul_add(r, 0.00019841269863105968, 0.0013888888917281794))
    series = mul_add(series, square, mul_add(r, 0.008333333333330051, 0.04166666666662399))
    return mul_add(series, square, mul_add(r, 0.16666666666666669, 0.5000000000000001))


cdef inline real small_exp(real r, double unit) noexcept nogil:
    """exp(unit r) for |unit r| <= ln(2) / 2: a minimax fit, within 2e-14."""
    cdef real square = r * r, u2 = unit * unit, u4 = u2 * u2, u6 = u4 * u2, u8 = u4 * u4
    cdef real series = mul_add(r, u8 * unit * 2.7476734350114733e-06, u8 * 2.4882034726506664e-05)
    series = mul_add(series, square, mul_add(r, u6 * unit * 0.00019841603444378095, u6 * 0.001388880811444572))
    series = mul_add(series, square, mul_add(r, u4 * unit * 0.008333333007302261, u4 * 0.04166666698563041))
    series = mul_add(series, square, mul_add(r, u2 * unit * 0.16666666667747818, u2 * 0.4999999999960959))
    return mul_add(series, square, mul_add(r, unit * 0.9999999999999131, 1.0))


cdef inline real atanh_series(real z, double unit) noexcept nogil:
    """unit (2 atanh(s) - 2s) / s^3 for z = s^2 <= 0.04: a Chebyshev fit, within 3e-15."""
    cdef real square = z * z, series = mul_add(z, unit * 0.15284232657100633, unit * 0.18184588603804439)
    series = mul_add(square, unit * 0.151136808935312, series)
    series = mul_add(series, square, mul_add(z, unit * 0.22222183180681265, unit * 0.2857142883267973))
    return mul_add(series, square, mul_add(z, unit * 0.3999999999934565, unit * 0.6666666666666693))


cdef inline real wide_atanh_series(real z) noexcept nogil:
    """The same for z <= 1/9, within 4e-15."""
    cdef real square = z * z, series = mul_add(z, 0.10322669270499082, 0.135023424717571)
    series = mul_add(square, 0.1687070066109721, series)
    series = mul_add(series, square, mul_add(z, 0.15373274876358003, 0.18182261108419745))
    series = mul_add(series, square, mul_add(z, 0.22222212557929713, 0.2857142867666099))
    return mul_add(series, square, mul_add(z, 0.39999999999560126, 0.6666666666666697))


cdef inline real log_of_exponent(word exponent) noexcept nogil:
    """k ln 2, from the signed k in the sign and exponent fields."""
    # Only AVX-512 converts 64-bit integers, so k is written into the low bits of a large float.
    cdef real biased = from_bits((exponent >> 52) ^ (bits_of(ROUNDER) | 2048))
    return (biased - (ROUNDER + 2048.0)) * 0.6931471805599453


cdef inline real near_js_series(real z) noexcept nogil:
    """(t x / 2 - log cosh(x / 2)) / z for t = tanh(x / 2) and z = x^2 <= 2.25: a Chebyshev fit, within 2e-15."""
    cdef real square = z * z, series = mul_add(z, -6.312547178511496e-13, 1.4722265439658e-11)
    series = mul_add(series, square, mul_add(z, -1.948717498660246e-10, 2.082401555101632e-09))
    series = mul_add(series, square, mul_add(z, -2.0767306629170582e-08, 2.0353198692005558e-07))
    series = mul_add(series, square, mul_add(z, -1.983520164942712e-06, 1.9221217435529913e-05))
    series = mul_add(series, square, mul_add(z, -0.0001844618026207301, 0.0017361111107599843))
    return mul_add(series, square, mul_add(z, -0.015624999999983492, 0.12499999999999988))


cdef inline real far_js_series(real e) noexcept nogil:
    """(1 + e) log(2 / (1 + e)) for 0 <= e <= exp(-1.5): a Chebyshev fit, within 2e-16."""
    cdef real square = e * e, series = mul_add(e, 0.010945051662090768, -0.017057194763101594)
    series = mul_add(square, -0.004370931312726935, series)
    series = mul_add(series, square, mul_add(e, 0.023668965289769885, -0.03331713866801481))
    series = mul_add(series, square, mul_add(e, 0.04999878742655754, -0.0833332763038641))
    series = mul_add(series, square, mul_add(e, 0.16666666509372915, -0.49999999997766237))
    return mul_add(series, square, mul_add(e, -0.30685281944017884, 0.6931471805599454))
