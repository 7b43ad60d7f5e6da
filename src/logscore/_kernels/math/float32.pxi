# Everything that depends on the precision, for float32. float64.pxi defines the same names.
from libc.stdint cimport int32_t, uint32_t

ctypedef float real
ctypedef uint32_t word

cdef extern from "<math.h>" nogil:
    ctypedef float* output "float* __restrict"
    real fused "fmaf"(real, real, real)
    real magnitude "fabsf"(real)
    const real EPSILON "0x1p-23f"
    const real ACCURACY "1e-5f"  # promised
    const real LN2_HIGH "0.693359375f"
    const real LN2_LOW "(-2.12194440e-4f)"
    const real ROUNDER "0x1.8p23f"
    # Class weights are carried times SCALE, so that none that matters is subnormal.
    const real SCALE "0x1p80f"
    const real SHRINK "0x1p-112f"  # brings any gap times the total of such weights into range
    const real TINY "0x1p-120f"
    const real TINY_DEPTH "138.62943611198907f"  # log(SCALE / TINY)
    # A row of counts whose largest lies outside these goes the careful way.
    const real FEWEST_COUNTS "0x1p-60f"
    const real MOST_COUNTS "0x1p50f"
    const real LARGEST_POWER "0x1p127f"
    const real LARGEST "0x1.fffffep127f"
    const real WIDEST_GAP "1e20f"  # beyond this, a log-ratio could outweigh a weight that has underflowed
    const real LARGEST_LOGIT "1e30f"
    const real EXP_RANGE "80.0f"  # exp of plus or minus this is normal
    const real NEGLIGIBLE_LOG "20.0f"  # (1 + x) exp(-x) is below rounding from here on
    const real MOST_CANCELLATION "6.0f"

cdef enum:
    MANTISSA_BITS = 23
    EXPONENT_BIAS = 127
    SCALE_BITS = 80
    REAL_DTYPE = 0  # FLOAT32
    LANES = 16
    NARROW = 103  # up to this many classes, it pays to run the lanes across rows


cdef inline real exp_series(real r, real square) noexcept nogil:
    """(exp(r) - 1 - r) / r^2 for |r| <= ln(2) / 2: a Chebyshev fit, within 7e-8."""
    cdef real upper = mul_add(r, <real>0.008363202971575855, <real>0.04166655443768594)
    upper = mul_add(square, <real>0.0013926213466332444, upper)
    return mul_add(square, upper, mul_add(r, <real>0.16666576845993977, <real>0.5))


cdef inline real small_exp(real r, double unit) noexcept nogil:
    """exp(unit r) for |unit r| <= ln(2) / 2: a minimax fit, within 1e-7."""
    cdef double u2 = unit * unit, u4 = u2 * u2
    cdef real series = mul_add(r, <real>(u4 * unit * 0.008290285927695616), <real>(u4 * 0.04189802698674344))
    series = mul_add(r, mul_add(r, series, <real>(u2 * unit * 0.16667637155205942)), <real>(u2 * 0.4999914879674699))
    return mul_add(r, mul_add(r, series, <real>(unit * 0.9999997067764189)), <real>1)


cdef inline real atanh_series(real z, double unit) noexcept nogil:
    """unit (2 atanh(s) - 2s) / s^3 for z = s^2 <= 0.04: a Chebyshev fit, within 5e-7."""
    cdef real upper = mul_add(z, <real>(unit * 0.2995560431602177), <real>(unit * 0.39979017714644555))
    return mul_add(z, upper, <real>(unit * 0.6666671337904406))


cdef inline real wide_atanh_series(real z) noexcept nogil:
    """The same for z <= 1/9, within 3e-7."""
    cdef real upper = mul_add(z, <real>0.2685149802283715, <real>0.2823661980531048)
    return mul_add(z, mul_add(z, upper, <real>0.40007560644911205), <real>0.6666664033669923)


cdef inline real log_of_exponent(word exponent) noexcept nogil:
    """k ln 2, from the signed k in the sign and exponent fields."""
    return <real><int32_t>exponent * <real>(0.6931471805599453 / 8388608.0)


cdef inline real near_js_series(real z) noexcept nogil:
    """(t x / 2 - log cosh(x / 2)) / z for t = tanh(x / 2) and z = x^2 <= 2.25: a Chebyshev fit, within 7e-8."""
    cdef real square = z * z, series = mul_add(z, <real>-1.0455921988463266e-06, <real>1.7151775746725783e-05)
    series = mul_add(series, square, mul_add(z, <real>-0.00018219965547700733, <real>0.0017349580594511482))
    return mul_add(series, square, mul_add(z, <real>-0.015624781249530774, <real>0.12499999318586255))


cdef inline real far_js_series(real e) noexcept nogil:
    """(1 + e) log(2 / (1 + e)) for 0 <= e <= exp(-1.5): a Chebyshev fit, within 6e-8."""
    cdef real upper = mul_add(e, <real>-0.060982869877555405, <real>0.16261600802192738)
    upper = mul_add(e, upper, <real>-0.49968782663262784)
    return mul_add(e, mul_add(e, upper, <real>-0.30686139559130143), <real>0.6931472187211689)
