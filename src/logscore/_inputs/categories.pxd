from libc.stdint cimport uint64_t


cdef inline uint64_t mixed(uint64_t x) noexcept nogil:
    """Stored summaries hold digests that were made with it, so it must not change."""
    x *= 0x9E3779B97F4A7C15ULL
    return (x ^ (x >> 32)) * 0xD6E8FEB86659FD93ULL
