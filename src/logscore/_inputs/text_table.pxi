# A growing hash table from byte strings to codes, and the readers that feed it Arrow text and Python objects.
from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memcpy, memset


cdef extern from "Python.h":
    bint is_exact_str "PyUnicode_CheckExact"(PyObject*)
    bint is_compact "PyUnicode_IS_COMPACT"(PyObject*)
    int char_size "PyUnicode_KIND"(PyObject*)
    void* characters "PyUnicode_DATA"(PyObject*)
    Py_ssize_t length_of "PyUnicode_GET_LENGTH"(PyObject*)

cdef extern from *:
    bint likely(bint) noexcept nogil
    void prefetch_slot "__builtin_prefetch"(const void*) noexcept nogil

cdef enum:
    CACHED_BITS = 14  # a larger table's slots are prefetched AHEAD rows before they are needed
    AHEAD = 24
    RECENT = 256  # objects whose code is kept by their address
    MOST_REMEMBERED = 16384  # objects whose code is kept by their bytes

cdef struct Entry:
    # The first and last 8 bytes settle a comparison of up to 16 without a branch on the length.
    uint64_t head
    uint64_t tail
    const char* text
    uint64_t shape  # the size, and in the two low bits how it is encoded; 0: an empty slot
    int32_t code

cdef struct TextTable:
    Entry* slots
    int bits
    Py_ssize_t count

cdef uint64_t LOW_BYTES[9]
LOW_BYTES[:] = [256**size - 1 for size in range(9)]  # a word's first bytes, on a little-endian CPU


cdef inline uint64_t word_at(const char* address) noexcept nogil:
    cdef uint64_t word
    memcpy(&word, address, 8)
    return word


cdef inline Py_ssize_t size_of(Entry entry) noexcept nogil:
    return entry.shape >> 2


cdef inline Entry entry_of(const char* text, size_t size, int encoding, bint roomy) noexcept nogil:
    """`encoding` is 1 to 3. `roomy`: 8 bytes can be read at `text`, however short it is."""
    cdef size_t first = min(size, <size_t>8)
    cdef uint64_t mask = LOW_BYTES[first], head
    if likely(roomy or size >= 8):
        return Entry(word_at(text) & mask, word_at(text + size - first) & mask, text, 4 * size + encoding, 0)
    head = short_word(text, size)
    return Entry(head, head, text, 4 * size + encoding, 0)


cdef inline uint64_t short_word(const char* text, size_t size) noexcept nogil:
    cdef uint64_t word = 0
    cdef uint32_t half
    cdef size_t i
    if size == 4:
        memcpy(&half, text, 4)
        return half
    for i in range(size):
        word |= <uint64_t><uint8_t>text[i] << 8 * i
    return word


cdef inline uint64_t digest_ends(Entry key) noexcept nogil:
    return (key.head + key.shape) * 0x9e3779b97f4a7c15ULL + key.tail * 0xd6e8feb86659fd94ULL


cdef inline bint same_ends(const Entry* slot, Entry key) noexcept nogil:
    return slot.head == key.head and slot.tail == key.tail and slot.shape == key.shape


cdef inline bint same_middle(const Entry* slot, Entry key) noexcept nogil:
    cdef uint64_t difference = 0
    cdef Py_ssize_t i = 8
    while i < size_of(key) - 8:
        difference |= word_at(slot.text + i) ^ word_at(key.text + i)
        i += 8
    return difference == 0


cdef inline uint64_t home_of(const TextTable* table, Entry key) noexcept nogil:
    cdef uint64_t digest = digest_ends(key)
    cdef Py_ssize_t i = 8
    while i < size_of(key) - 8:
        digest = ((digest ^ (digest >> 32)) + word_at(key.text + i)) * 0x9e3779b97f4a7c15ULL
        i += 8
    return digest >> (64 - table.bits)


cdef inline Entry* slot_of(const TextTable* table, Entry key) noexcept nogil:
    """The key's slot, or the empty one where it belongs."""
    cdef Entry* slot = table.slots + (digest_ends(key) >> (64 - table.bits))
    if likely(size_of(key) <= 16 and same_ends(slot, key)):
        return slot
    cdef uint64_t index = home_of(table, key)
    slot = table.slots + index
    while slot.shape and not (same_ends(slot, key) and same_middle(slot, key)):
        index = (index + 1) & ((<uint64_t>1 << table.bits) - 1)
        slot = table.slots + index
    return slot


cdef int resize(TextTable* table, int bits) except -1 nogil:
    cdef TextTable larger = TextTable(<Entry*>calloc(<size_t>1 << bits, sizeof(Entry)), bits, table.count)
    cdef Py_ssize_t i
    if larger.slots == NULL:
        raise MemoryError()
    for i in range(<Py_ssize_t>1 << table.bits if table.slots != NULL else 0):
        if table.slots[i].shape:
            slot_of(&larger, table.slots[i])[0] = table.slots[i]
    free(table.slots)
    table[0] = larger
    return 0


cdef int insert(TextTable* table, Entry key, int32_t code) except -1 nogil:
    """`key.text` must outlive the table."""
    # A small table is kept sparse, which makes collisions, and so mispredicted branches, rare.
    if table.count << (4 if table.bits < CACHED_BITS else 1) >= <Py_ssize_t>1 << table.bits:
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
        if not likely(table.bits <= CACHED_BITS) and texts.missing == NULL and i + AHEAD < count:
            prefetch_slot(table.slots + home_of(&table, text_at(&texts, index_size, start + i + AHEAD)))
        if not likely(texts.missing == NULL or not texts.missing[start + i]):
            codes[i] = null
            continue
        slot = slot_of(&table, text_at(&texts, index_size, start + i))
        if slot.shape == 0:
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

    cdef int32_t learn(self, Entry key, label) except? -9:
        cdef int32_t code = self.code_of(label)
        if self.table.count < MOST_REMEMBERED:
            self.remembered.append(label)
            insert(&self.table, key, code)
        return code

    cdef int find(
        self, cnp.ndarray array, const char* source, Py_ssize_t stride, Py_ssize_t count, int32_t* codes
    ) except -1:
        if cnp.PyArray_TYPE(array) == cnp.NPY_OBJECT:
            return find_objects_in(self, source, stride, count, codes)
        # Within one array, equal bytes are equal items. StringDType keeps short text in them.
        cdef Py_ssize_t itemsize = cnp.PyArray_ITEMSIZE(array), i
        cdef const Entry* slot
        cdef Entry key
        for i in range(count):
            key = entry_of(source + i * stride, itemsize, 1, False)
            slot = slot_of(&self.table, key)
            codes[i] = slot.code if slot.shape else self.learn(key, cnp.PyArray_GETITEM(array, <void*>key.text))
        return 0


cdef inline int32_t code_object(ObjectCoder coder, PyObject* item) except? -9:
    if not likely(item != NULL and is_exact_str(item) and is_compact(item)):
        return coder.code_of(None if item == NULL else <object>item)
    cdef int unit = char_size(item)
    cdef Entry key = entry_of(<const char*>characters(item), length_of(item) * unit, 1 + unit // 2, False)
    cdef const Entry* slot = slot_of(&coder.table, key)
    return slot.code if likely(slot.shape) else coder.learn(key, <object>item)


cdef int find_objects_in(
    ObjectCoder coder, const char* source, Py_ssize_t stride, Py_ssize_t count, int32_t* codes
) except -1:
    cdef PyObject* recent[RECENT]
    cdef int32_t recent_codes[RECENT]
    cdef PyObject* item
    cdef size_t place
    cdef Py_ssize_t i
    memset(recent, 255, sizeof(recent))
    for i in range(count):
        memcpy(&item, source + min(i + AHEAD, count - 1) * stride, sizeof(item))
        prefetch_slot(item)
        memcpy(&item, source + i * stride, sizeof(item))
        place = <size_t>item * 0x9e3779b97f4a7c15ULL >> 56
        if recent[place] != item:
            recent[place], recent_codes[place] = item, code_object(coder, item)
        codes[i] = recent_codes[place]
    return 0
