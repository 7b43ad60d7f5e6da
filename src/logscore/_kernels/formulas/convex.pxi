# SciPy's ufuncs: rel_entr(x, y) = x log(x / y), kl_div(x, y) = rel_entr(x, y) - x + y, and entr(x) = -rel_entr(x, 1).
# Needs window.
from libc.math cimport M_LN2, frexp, ldexp


cdef inline real lifted(real x) noexcept nogil:
    """Times a power of two that leaves no subnormal."""
    return x * (ONE / (EPSILON * EPSILON))


cdef inline bint is_moderate(real x) noexcept nogil:
    return (x > ZERO) & (x <= EPSILON * EPSILON / TINY)


cdef inline Held begin_convex(ConvexFunction function, real x, real y) noexcept nogil:
    """`b` is UNSETTLED unless the vector formula applies."""
    cdef bint applies = (is_moderate(x) & is_moderate(y)) | ((x == ZERO) & (y >= ZERO))
    cdef real a = lifted(pick(x == ZERO, ONE, x)), b = lifted(pick(x == ZERO, ONE, y))
    cdef Held held = begin_kl_term(a, b, a - b, True, -ZERO) if function == KL_DIV else begin_log_of_sum(a, -ZERO, b)
    return Held(held.a, pick(applies, held.b, UNSETTLED), held.c, pick(x == ZERO, y, held.d), ZERO)


cdef inline real finish_convex(ConvexFunction function, real x, Held held) noexcept nogil:
    if function == KL_DIV:
        return pick(x == ZERO, held.d, finish_kl_term(held) * (EPSILON * EPSILON))
    return pick(x == ZERO, ZERO, (-x if function == ENTR else x) * finish_log(held))


cdef real huge_convex(ConvexFunction function, real x, real y) noexcept nogil:
    """For positive x and y that are not both moderate."""
    cdef double sign = -1 if function == ENTR else 1, log_of_ratio
    cdef int x_exponent, y_exponent
    if x == INF or y == INF:
        return UNSETTLED if function == KL_DIV else <real>(sign * (x - y))
    cdef real a = <real>frexp(x, &x_exponent), b = <real>frexp(y, &y_exponent)
    if -2 <= x_exponent - y_exponent <= 2:
        b = <real>ldexp(b, y_exponent - x_exponent)
        return <real>ldexp(finish_convex(function, a, begin_convex(function, a, b)), x_exponent)
    log_of_ratio = log_ratio(a, b) + (x_exponent - y_exponent) * M_LN2
    return <real>(x * (log_of_ratio - 1) + y if function == KL_DIV else sign * x * log_of_ratio)


cdef inline void run_convex(
    ConvexFunction function, const real* x, const real* y, Py_ssize_t count, output values
) noexcept nogil:
    cdef real held_a[CONVEX_BLOCK]
    cdef real held_b[CONVEX_BLOCK]
    cdef real held_c[CONVEX_BLOCK]
    cdef real held_d[CONVEX_BLOCK]
    cdef Holding holding = Holding(&held_a[0], &held_b[0], &held_c[0], &held_d[0])
    cdef Py_ssize_t i
    cdef word unsettled = 0, huge = 0
    cdef real other, outside
    for i in range(count):
        hold(&holding, i, begin_convex(function, x[i], ONE if function == ENTR else y[i]), 2 + 2 * (function == KL_DIV))
    for i in range(count):
        values[i] = finish_convex(function, x[i], held_at(&holding, i))
        unsettled |= held_b[i] != held_b[i]
    if not unsettled:
        return
    for i in range(count):
        other = ONE if function == ENTR else y[i]
        outside = pick((x[i] == x[i]) & (other == other), -INF if function == ENTR else INF, UNSETTLED)
        values[i] = pick(held_b[i] == held_b[i], values[i], outside)
        held_a[i] = pick((held_b[i] != held_b[i]) & (x[i] > ZERO) & (other > ZERO), ONE, ZERO)
        huge |= bits_of(held_a[i])
    if huge:
        for i in range(count):
            if held_a[i]:
                values[i] = huge_convex(function, x[i], ONE if function == ENTR else y[i])


cdef void apply_convex(
    ConvexFunction function, const void* x, const void* y, Py_ssize_t count, void* values
) noexcept nogil:
    """At most CONVEX_BLOCK contiguous values, whose results overlap neither input."""
    if function == ENTR:
        run_convex(ENTR, <const real*>x, NULL, count, <real*>values)
    elif function == REL_ENTR:
        run_convex(REL_ENTR, <const real*>x, <const real*>y, count, <real*>values)
    else:
        run_convex(KL_DIV, <const real*>x, <const real*>y, count, <real*>values)
