# Branch-free log and exp that the compiler vectorises and fuses into a formula.
# A bare literal is a C double and would widen a float32 loop, hence the casts.
from libc.math cimport fma
from libc.string cimport memcpy

from logscore._kernels.job cimport HAS_FMA

cdef extern from "<math.h>" nogil:
    const real INF "INFINITY"
    const real UNSETTLED "NAN"  # a value that the fast path cannot vouch for
    const real ZERO "0.0f"
    const real HALF "0.5f"
    const real ONE "1.0f"
    const real TWO "2.0f"

# Bounds are variables because gcc compiles a maximum with a constant as a comparison and a blend.
cdef real tiny = TINY
cdef real lowest_fall = -EXP_RANGE
cdef real negligible_log = NEGLIGIBLE_LOG
cdef real lowest_exponent = <real>(-0.6931471805599453 * EXPONENT_BIAS)
cdef real lowest_shifted_exponent = <real>(-0.6931471805599453 * (EXPONENT_BIAS + MANTISSA_BITS))
cdef real lowest_scaled_exponent = <real>(-0.6931471805599453 * (EXPONENT_BIAS + SCALE_BITS))


cdef inline word bits_of(real x) noexcept nogil:
    cdef word bits
    memcpy(&bits, &x, sizeof(real))
    return bits


cdef inline real from_bits(word bits) noexcept nogil:
    cdef real x
    memcpy(&x, &bits, sizeof(real))
    return x


cdef inline real pick(bint condition, real if_true, real if_false) noexcept nogil:
    """A conditional whose two sides are both computed, so that it needs no branch."""
    return if_true if condition else if_false


cdef inline real at_least(real x, real bound) noexcept nogil:
    """The larger of the two; x if either is NaN."""
    return bound if bound > x else x


cdef inline real at_most(real x, real bound) noexcept nogil:
    """The smaller of the two; x if either is NaN."""
    return bound if bound < x else x


cdef inline real mul_add(real a, real b, real c) noexcept nogil:
    return fused(a, b, c) if HAS_FMA else a * b + c


cdef inline real with_sign(real size, real other) noexcept nogil:
    return from_bits(bits_of(size) | bits_of(other) & bits_of(-ZERO))


cdef inline real upper_half(real x) noexcept nogil:
    return from_bits(bits_of(x) & (~<word>0 << ((MANTISSA_BITS + 2) // 2)))


cdef inline real minus_product(real x, real a, real b) noexcept nogil:
    """x - ab, accurate even where the two nearly cancel."""
    if HAS_FMA:
        return fused(-a, b, x)
    cdef real a_high = upper_half(a), b_high = upper_half(b)
    cdef real a_low = a - a_high, b_low = b - b_high
    cdef real product = a * b
    cdef real error = ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low
    return (x - product) - error


cdef inline real lost_in_sum(real a, real b) noexcept nogil:
    """What rounding a + b drops."""
    cdef real total = a + b
    cdef real part = total - a
    return (a - (total - part)) + (b - part)


cdef struct Exponential:
    # 2^scale_bits exp(x) = power exp(r), with |r| <= ln(2) / 2
    real power
    real r


cdef struct Heat:
    # A temperature. Logits, their gaps and their limits stay in the input's own unit, since dividing them first would
    # round away what a subtraction should leave. The exponential takes them in that unit.
    bint applies
    real temperature
    real inverse
    real octaves  # in one unit
    real octave_high  # units in an octave, in two parts
    real octave_low
    # The bounds above, in that unit.
    real negligible
    real lowest
    real lowest_shifted
    real lowest_scaled
    real apart  # the offset from which two rows of logits are shifted before they are compared


cdef inline Heat no_heat() noexcept nogil:
    """Its factors are constants, which the compiler folds away."""
    return Heat(
        False, ONE, ONE, <real>1.4426950408889634, LN2_HIGH, LN2_LOW,
        negligible_log, lowest_exponent, lowest_shifted_exponent, lowest_scaled_exponent, <real>16,
    )


cdef inline Heat heat_at(double temperature) noexcept nogil:
    cdef double octave = 0.6931471805599453 * temperature
    cdef double lost = fma(0.6931471805599453, temperature, -octave) + 2.3190468138462996e-17 * temperature
    cdef real high = upper_half(<real>octave), unit = <real>temperature
    return Heat(
        True, unit, <real>(1 / temperature), <real>(1 / octave), high, <real>(octave - high + lost),
        unit * negligible_log, unit * lowest_exponent, unit * lowest_shifted_exponent, unit * lowest_scaled_exponent,
        unit * <real>16,
    )


cdef inline Heat known_heat(Heat heat, bint applies) noexcept nogil:
    """For a loop that is compiled once with a temperature and once without."""
    heat.applies = True
    return heat if applies else no_heat()


cdef inline Exponential split_exp_as(real x, int scale_bits, bint exactly, Heat heat) noexcept nogil:
    cdef real lowest = heat.lowest_shifted if scale_bits == MANTISSA_BITS else heat.lowest_scaled
    cdef real rounder = ROUNDER + <real>(EXPONENT_BIAS + scale_bits)
    x = at_least(x, lowest if scale_bits else heat.lowest)
    cdef real rounded = mul_add(x, heat.octaves, rounder)
    cdef real n = rounded - rounder
    cdef Exponential parts
    parts.power = from_bits(bits_of(rounded) << MANTISSA_BITS)
    if exactly or not HAS_FMA:
        parts.r = mul_add(n, -heat.octave_low, mul_add(n, -heat.octave_high, x)) * heat.inverse
    elif heat.applies:
        parts.r = fused(x, heat.octaves, -n)
    else:
        parts.r = fused(n, <real>-0.6931471805599453, x)
    return parts


cdef inline Exponential split_heated(real x, int scale_bits, Heat heat) noexcept nogil:
    """For scale_bits of 0, MANTISSA_BITS or SCALE_BITS, below overflow. The power is 0 in place of subnormal."""
    return split_exp_as(x, scale_bits, True, heat)


cdef inline Exponential split_exp(real x, int scale_bits) noexcept nogil:
    return split_heated(x, scale_bits, no_heat())


cdef inline Exponential split_weight(real x, int scale_bits, Heat heat) noexcept nogil:
    """split_heated, to about the rounding of x. Only exp_of_rest can read its r."""
    return split_exp_as(x, scale_bits, False, heat)


cdef inline real exp_of_rest(real r, bint heated) noexcept nogil:
    """With r in octaves, a temperature costs no instruction."""
    return small_exp(r, 0.6931471805599453 if heated and HAS_FMA else 1)


cdef inline real exp_weight(real x, int scale_bits, Heat heat) noexcept nogil:
    """scaled_exp, for a value that is only added and multiplied, so that its last digits cannot be magnified."""
    cdef Exponential parts = split_weight(x, scale_bits, heat)
    return parts.power * exp_of_rest(parts.r, heat.applies)


cdef inline real excess_of(Exponential parts) noexcept nogil:
    """exp(r) - 1"""
    return mul_add(parts.r * parts.r, exp_series(parts.r, parts.r * parts.r), parts.r)


cdef inline real whole_exp(Exponential parts) noexcept nogil:
    return mul_add(parts.power, excess_of(parts), parts.power)


cdef inline real scaled_exp(real x, int scale_bits) noexcept nogil:
    return whole_exp(split_exp(x, scale_bits))


cdef inline real expm1_of(Exponential parts) noexcept nogil:
    """exp(x) - 1, from unscaled parts."""
    return mul_add(parts.power, excess_of(parts), parts.power - ONE)


cdef inline word exponent_between(real a, real b) noexcept nogil:
    """The k, as an exponent field, that puts a / (2^k b) between 2/3 and 3/2. For normal a, b > 0."""
    return (bits_of(a) - (bits_of(b) - (<word>1 << (MANTISSA_BITS - 1)))) & (~<word>0 << MANTISSA_BITS)


# A CPU holds only so many waiting instructions, so one long chain of them leaves it idle. Long formulas therefore come
# in two halves, begin_ and finish_, for the hot loops to run one after the other over many values. Each pair
# decides what the fields hold. For a logarithm, they are s and k ln 2 in the formula of finish_log.
cdef struct Held:
    real a
    real b
    real c
    real d
    real e


cdef inline Held two_held(real a, real b) noexcept nogil:
    return Held(a, b, ZERO, ZERO, ZERO)


cdef inline real finish_log(Held held) noexcept nogil:
    """k ln 2 + 2 atanh(s)"""
    cdef real s = held.a
    return mul_add(s, mul_add(s * s, atanh_series(s * s, 1), TWO), held.b)


cdef inline real log_ratio(real a, real b) noexcept nogil:
    """log(a / b) for normal a, b > 0, with one division that cannot overflow."""
    cdef word exponent = exponent_between(a, b)
    cdef real near = from_bits(bits_of(b) + exponent)
    return finish_log(two_held((a - near) / (a + near), log_of_exponent(exponent)))


cdef inline Held begin_log_of_sum(real a, real small, real b) noexcept nogil:
    cdef real total = a + small
    cdef word exponent = exponent_between(total, b)
    cdef real near = from_bits(bits_of(b) + exponent)
    return two_held(((a - near) + small) / (total + near), log_of_exponent(exponent))


cdef inline real log_of_sum(real a, real small, real b) noexcept nogil:
    """log((a + small) / b) without rounding the sum first. For a = b or a = 0."""
    return finish_log(begin_log_of_sum(a, small, b))


cdef inline Held begin_log_probability(real a, real small) noexcept nogil:
    """log(a + small) in units of SCALE, for a = 0 or SCALE."""
    cdef Held held = begin_log_of_sum(a, small, SCALE)
    held.a, held.b = pick(a + small == ZERO, ZERO, held.a), pick(a + small == ZERO, -INF, held.b)
    return held


cdef inline real minus_log(real probability) noexcept nogil:
    """-log(probability), subnormals included."""
    return ZERO - finish_log(begin_log_probability(ZERO, probability * SCALE))


cdef inline Held begin_kl_term(real p, real q, real difference, bint exact, real extra) noexcept nogil:
    """`difference` is p - q; unless `exact`, it is known better than p and q are. `extra` is added to the result."""
    cdef word exponent = exponent_between(p, q)
    cdef real near = from_bits(bits_of(q) + exponent)
    cdef real gap = p - near if exact else pick(near == q, difference, p - near)
    return Held(gap / (p + near), p, gap, mul_add(p, log_of_exponent(exponent), q - near) + extra, ZERO)


cdef inline real finish_kl_term(Held held) noexcept nogil:
    cdef real s = held.a, p = held.b, gap = held.c, linear = held.d
    return mul_add(s, mul_add(p * (s * s), atanh_series(s * s, 1), gap), linear)


cdef inline real add_kl_curve(real s, real gap, real total) noexcept nogil:
    """finish_kl_term without its linear part, and with 2ps written as gap (1 + s), so that p need not be held."""
    return mul_add(gap * s, mul_add(s + s * s, atanh_series(s * s, 0.5), ONE), total)


cdef inline real kl_term(real p, real q, real difference) noexcept nogil:
    """p log(p / q) - p + q, which is never negative, for normal p, q > 0.

    With s = (p - q) / (p + q), the series (p - q) s + 2p (s^3/3 + s^5/5 + ...) does not cancel.
    """
    return finish_kl_term(begin_kl_term(p, q, difference, False, -ZERO))
