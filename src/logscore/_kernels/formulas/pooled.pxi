# The total binary log loss of a batch, with one logarithm for every POOL samples: that of their product.
# The product's distance from 1 is carried beside it, as a sum of positive terms, so tiny losses keep their digits.

cdef enum:
    POOL = 16
    POOLS = BATCH // POOL

cdef struct Pools:
    real product[POOLS]  # of the outcomes' probabilities, times SCALE; for logits, unused
    real excess[POOLS]  # SCALE - product; for logits, the product of 1 + exp(-|z|), less 1, times SCALE
    real extra[POOLS]  # the least probability; for logits, the losses' linear parts


cdef inline void pool_probability(Pools* pools, int pool, real p, bint happened) noexcept nogil:
    cdef real complement = ONE - p
    pools.extra[pool] = at_most(pools.extra[pool], at_most(p, complement))
    pools.excess[pool] = mul_add(pools.product[pool], pick(happened, complement, p), pools.excess[pool])
    pools.product[pool] *= pick(happened, p, complement)


cdef inline void pool_logit(Pools* pools, int pool, real z, bint happened) noexcept nogil:
    cdef Held outcome = begin_outcome(z, happened, True)
    pools.extra[pool] += outcome.b
    pools.excess[pool] = mul_add(outcome.a, mul_add(pools.excess[pool], ONE / SCALE, ONE), pools.excess[pool])


cdef inline double pool_losses(Batch* batch, bint logits) noexcept nogil:
    cdef const Job* job = batch.job
    cdef const real* pred = load_elements(batch, &job.q)
    cdef Ahead labels_ahead = ahead_of(batch, &job.labels), pred_ahead = ahead_of(batch, &job.q)
    cdef Pools pools
    cdef real losses[POOLS]
    cdef real loss, least = <real>job.eps
    cdef Py_ssize_t step, i
    cdef int pool
    cdef bint near
    for pool in range(POOLS):
        pools.product[pool], pools.excess[pool], pools.extra[pool] = SCALE, ZERO, ZERO if logits else ONE
    for step in range(POOL):
        for i in range(POOLS // LANES):
            ask_for(labels_ahead, step * POOLS + i * LANES)
            ask_for(pred_ahead, step * POOLS + i * LANES)
        for pool in range(POOLS):
            i = step * POOLS + pool
            if logits:
                pool_logit(&pools, pool, pred[i], batch.codes[i] > 0)
            else:
                pool_probability(&pools, pool, pred[i], batch.codes[i] > 0)
    for pool in range(POOLS):
        if logits:
            losses[pool] = finish_outcome(Held(pools.excess[pool], pools.extra[pool], ZERO, ZERO), INF, True)
        else:
            near = pools.product[pool] > HALF * SCALE
            loss = -log_of_sum(pick(near, SCALE, ZERO), pick(near, -pools.excess[pool], pools.product[pool]), SCALE)
            losses[pool] = pick((pools.product[pool] >= TINY) & (pools.extra[pool] >= least), loss, UNSETTLED)
    return sum_of(&losses[0], NULL, False, POOLS)


cdef double pooled_binary_log_loss(Batch* batch) noexcept nogil:
    """Not finite where the samples must be scored one by one: bad input, underflow, or a value that eps raises."""
    if batch.count < BATCH or not batch.all_classes:
        return UNSETTLED
    if batch.job.q.kind != LOGITS:
        return pool_losses(batch, False)
    return pool_losses(batch, True) if batch.job.eps == 0 else UNSETTLED
