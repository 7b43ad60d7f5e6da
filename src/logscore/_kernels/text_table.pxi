# A growing hash table from byte strings to codes, and the readers that feed it Arrow text and Python objects.
from cpython.object cimport PyObject
from cpython.unicode cimport PyUnicode_DATA, PyUnicode_GET_LENGTH, PyUnicode_KIND
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memcpy

import sys


cdef extern from "Python.h":
    bint is_exact_str "PyUnicode_CheckExact"(PyObject*)
    bint is_compact "PyUnicode_IS_COMPACT"(PyObject*)

cdef enum:
    MOST_REMEMBERED = 16384  # objects whose code is kept by their bytes

cdef struct Entry:
    # The first and last 8 bytes settle a comparison of up to 16 without a branch on the length.
    uint64_t head
    uint64_t tail
    const char* text
    Py_ssize_t size
    int32_t unit  # bytes to a character; 0: an empty slot
    int32_t code

cdef struct TextTable:
    Entry* slots
    int bits
    Py_ssize_t count

cdef uint64_t LOW_BYTES[9]
LOW_BYTES[:] = [int.from_bytes(bytes([255] * size).ljust(8, b"\0"), sys.byteorder) for size in range(9)]


cdef inline uint64_t word_at(const char* address) noexcept nogil:
    cdef uint64_t word
    memcpy(&word, address, 8)
    return word


cdef inline Entry entry_of(const char* text, Py_ssize_t size, int unit, bint roomy) noexcept nogil:
    """`roomy`: 8 bytes can be read at `text`, however short it is."""
    cdef Py_ssize_t first = min(size, 8)
    cdef uint64_t head = 0
    if roomy:
        return Entry(
            word_at(text) & LOW_BYTES[first], word_at(text + size - first) & LOW_BYTES[first], text, size, unit, 0
        )
    if size:
        memcpy(&head, text, first)
    return Entry(head, word_at(text + size - 8) if size > 8 else head, text, size, unit, 0)


cdef inline uint64_t stir(uint64_t digest, uint64_t word) noexcept nogil:
    digest = (digest + word) * 0x9e3779b97f4a7c15ULL
    return digest ^ (digest >> 32)


cdef inline Entry* slot_of(const TextTable* table, Entry key) noexcept nogil:
    """The key's slot, or the empty one where it belongs."""
    cdef uint64_t digest = stir(key.size, key.head), index
    cdef Py_ssize_t i
    cdef Entry* slot
    for i in range(8, key.size - 8, 8):
        digest = stir(digest, word_at(key.text + i))
    index = ((digest + key.tail) * 0xd6e8feb86659fd93ULL) >> (64 - table.bits)
    while True:
        slot = table.slots + index
        if (slot.head == key.head) & (slot.tail == key.tail) & (slot.size == key.size) & (slot.unit == key.unit):
            if key.size <= 16 or memcmp(slot.text + 8, key.text + 8, key.size - 16) == 0:
                return slot
        elif slot.unit == 0:
            return slot
        index = (index + 1) & ((<uint64_t>1 << table.bits) - 1)


cdef int resize(TextTable* table, int bits) except -1 nogil:
    cdef TextTable larger = TextTable(<Entry*>calloc(<size_t>1 << bits, sizeof(Entry)), bits, table.count)
    cdef Py_ssize_t i
    if larger.slots == NULL:
        raise MemoryError()
    for i in range(<Py_ssize_t>1 << table.bits if table.slots != NULL else 0):
        if table.slots[i].unit:
            slot_of(&larger, table.slots[i])[0] = table.slots[i]
    free(table.slots)
    table[0] = larger
    return 0


cdef int insert(TextTable* table, Entry key, int32_t code) except -1 nogil:
    """`key.text` must outlive the table."""
    # A small table is kept sparse, which makes collisions, and so mispredicted branches, rare.
    if table.count << (4 if table.bits < 14 else 1) >= <Py_ssize_t>1 << table.bits:
        resize(table, table.bits + 1)
    key.code = code
    slot_of(table, key)[0] = key
    table.count += 1
    return 0


cdef struct TextView:
    int32_t size
    int32_t prefix  # text of up to 12 bytes lies here and in the next two fields
    int32_t buffer
    int32_t offset

cdef struct Texts:
    # A chunk of an Arrow column of strings.
    const char* index
    int index_size  # 4 or 8: offsets; 16: views
    const char** buffers
    Py_ssize_t end  # the last offset
    const uint8_t* missing  # NULL: none is


cdef Texts texts_of(chunk) except *:
    """From a `_chunks.Text`, which must outlive the result."""
    cdef cnp.ndarray index = chunk.index, addresses = chunk.addresses, missing = chunk.missing
    cdef int size = cnp.PyArray_ITEMSIZE(index)
    cdef Texts texts = Texts(index.data, size, <const char**>addresses.data, 0, NULL)
    if size < 16:
        texts.end = index[len(index) - 1]
    if missing is not None:
        texts.missing = <const uint8_t*>missing.data
    return texts


cdef inline Entry text_at(const Texts* texts, int index_size, Py_ssize_t row) noexcept nogil:
    cdef const TextView* view = <const TextView*>texts.index + row
    cdef Py_ssize_t start, stop
    cdef size_t is_long, inside, outside
    if index_size == 16:  # by masks, since a mix of short and long labels would defeat a branch
        is_long = -<size_t>(view.size > 12)
        inside, outside = <size_t>&view.prefix, <size_t>texts.buffers[view.buffer & is_long] + view.offset
        return entry_of(<const char*>(inside ^ ((inside ^ outside) & is_long)), view.size, 1, True)
    if index_size == 4:
        start, stop = (<const int32_t*>texts.index)[row], (<const int32_t*>texts.index)[row + 1]
    else:
        start, stop = (<const int64_t*>texts.index)[row], (<const int64_t*>texts.index)[row + 1]
    return entry_of(texts.buffers[0] + start, stop - start, 1, start + 8 <= texts.end)


cdef inline Py_ssize_t find_as(
    TextTable table, Texts texts, int index_size, Py_ssize_t start, Py_ssize_t count, int32_t null, int32_t* codes
) noexcept nogil:
    cdef Py_ssize_t i
    cdef const Entry* slot
    for i in range(count):
        if texts.missing != NULL and texts.missing[start + i]:
            codes[i] = null
            continue
        slot = slot_of(&table, text_at(&texts, index_size, start + i))
        if slot.unit == 0:
            return i
        codes[i] = slot.code
    return count


cdef Py_ssize_t find_texts(
    const TextTable* table, const Texts* texts, Py_ssize_t start, Py_ssize_t count, int32_t null, int32_t* codes
) noexcept nogil:
    """Returns how many rows were coded before one that is not in the table."""
    if texts.index_size == 16:
        return find_as(table[0], texts[0], 16, start, count, null, codes)
    if texts.index_size == 8:
        return find_as(table[0], texts[0], 8, start, count, null, codes)
    return find_as(table[0], texts[0], 4, start, count, null, codes)


cdef class ObjectCoder:
    """Codes the items of an array as Python objects, asking `code_of` only once for each string."""
    cdef TextTable table
    cdef list remembered

    def __cinit__(self):
        self.remembered = []
        resize(&self.table, 8)

    def __dealloc__(self):
        free(self.table.slots)

    cdef int32_t code_of(self, label) except? -9:
        raise NotImplementedError

    cdef int find(
        self, cnp.ndarray array, const char* source, Py_ssize_t stride, Py_ssize_t count, int32_t* codes
    ) except -1:
        cdef bint objects = cnp.PyArray_TYPE(array) == cnp.NPY_OBJECT
        cdef Py_ssize_t itemsize = cnp.PyArray_ITEMSIZE(array), i
        cdef PyObject* item
        cdef const Entry* slot
        cdef Entry key
        cdef int unit
        for i in range(count):
            if objects:
                memcpy(&item, source + i * stride, sizeof(item))
                if item == NULL or not (is_exact_str(item) and is_compact(item)):
                    codes[i] = self.code_of(None if item == NULL else <object>item)
                    continue
                # The characters begin on a multiple of 8 and are followed by a 0, so their first word can be read.
                unit = PyUnicode_KIND(<object>item)
                key = entry_of(<char*>PyUnicode_DATA(<object>item), PyUnicode_GET_LENGTH(<object>item) * unit, unit, 1)
            else:  # within one array, equal bytes are equal items; StringDType keeps short text in them
                key = entry_of(source + i * stride, itemsize, 1, itemsize >= 8)
            slot = slot_of(&self.table, key)
            if slot.unit:
                codes[i] = slot.code
                continue
            label = cnp.PyArray_GETITEM(array, <void*>(source + i * stride))
            codes[i] = self.code_of(label)
            if self.table.count < MOST_REMEMBERED:
                self.remembered.append(label)
                insert(&self.table, key, codes[i])
        return 0
