# Hashing of fixed-width labels, shared by the driver (which fills the table) and the kernels.
from libc.stdint cimport uint64_t
from libc.string cimport memcmp, memcpy

from logscore._kernels.job cimport UNKNOWN, LabelTable, Slot


cdef inline uint64_t digest_of(const char* label, Py_ssize_t size) noexcept nogil:
    """Distinct for distinct labels of up to 8 bytes."""
    cdef uint64_t digest = 0, part = 0
    cdef Py_ssize_t i
    if size == 4:
        memcpy(&part, label, 4)
    elif size < 8:
        for i in range(size):
            part = (part << 8) | <unsigned char>label[i]
    else:
        for i in range(0, size - 8, 8):
            memcpy(&part, label + i, 8)
            digest = (digest ^ part) * 0x9e3779b97f4a7c15ULL
            digest ^= digest >> 29
        memcpy(&part, label + size - 8, 8)
    return (digest ^ part) * 0x9e3779b97f4a7c15ULL


cdef inline Slot* slot_for(const LabelTable* table, const char* label, Py_ssize_t size) noexcept nogil:
    """The label's slot, or the empty one where it belongs."""
    cdef uint64_t digest = digest_of(label, size)
    cdef uint64_t index = digest >> table.shift
    cdef Slot* slot
    while True:
        slot = table.slots + index
        if slot.code == UNKNOWN:
            return slot
        if slot.digest == digest and (size <= 8 or memcmp(table.keys + slot.key * size, label, size) == 0):
            return slot
        index = (index + 1) & (~<uint64_t>0 >> table.shift)
