# Prepares the lookup of labels that are not class indices.
# Needs text_table.

cdef void find_objects(
    PyObject* context, const char* source, Py_ssize_t stride, Py_ssize_t count, int32_t* codes
) noexcept nogil:
    cdef Py_ssize_t i
    with gil:
        try:
            (<LabelCoding>context).find((<LabelCoding>context).y, source, stride, count, codes)
        except BaseException as error:  # it cannot be raised through the kernels
            (<LabelCoding>context).error = error
            for i in range(count):
                codes[i] = UNKNOWN


@cython.final
cdef class LabelCoding(ObjectCoder):
    """Owns the memory behind a LabelTable."""
    cdef dict codes
    cdef cnp.ndarray y
    cdef cnp.ndarray keys
    cdef Slot* slots
    cdef object error  # that stopped a lookup, such as Ctrl-C in a label's __hash__
    cdef TextTable texts
    cdef object categories, classes  # the last that were looked up

    def __dealloc__(self):
        free(self.slots)
        free(self.texts.slots)

    cdef int prepare(self, LabelTable* table, cnp.ndarray y, dict codes) except -1:
        self.codes, self.y = codes, y
        table.slots, table.context, table.find_objects = NULL, <PyObject*>self, find_objects
        if y.dtype.kind not in "biufUSmM" or y.dtype.char == "g":  # their bytes are pointers, or include padding
            return 0
        self.keys, kept = _labels.stored_keys(codes, y.dtype)
        # A sparse table makes collisions, and so mispredicted branches, rare.
        cdef int bits = max(10, (4 * len(kept)).bit_length())
        cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(y), i
        cdef unsigned char byte
        free(self.slots)
        self.slots = <Slot*>malloc(sizeof(Slot) << bits)
        if self.slots == NULL:
            raise MemoryError()
        for i in range(<Py_ssize_t>1 << bits):
            self.slots[i].code = UNKNOWN
        table.slots, table.shift, table.keys = self.slots, 64 - bits, self.keys.data
        for i, code in enumerate(kept):
            slot_for(table, table.keys + i * size, size)[0] = Slot(digest_of(table.keys + i * size, size), code, i)
        if y.dtype.kind == "b" and True in codes:  # True may be stored as any other byte too
            for i in range(2, 256):
                byte = i
                slot_for(table, <char*>&byte, 1)[0] = Slot(digest_of(<char*>&byte, 1), codes[True], 0)
        return 0

    cdef int32_t code_of(self, label) except? -9:
        try:
            return self.codes.get(label, UNKNOWN)
        except Exception:  # unhashable, or like pandas.NA neither equal nor unequal
            return UNKNOWN

    cdef const TextTable* text_table(self) except NULL:
        """For labels stored as UTF-8."""
        cdef bytes text
        if self.texts.slots == NULL:
            resize(&self.texts, 8)
            for label, code in self.codes.items():
                if isinstance(label, str):
                    text = label.encode(errors="surrogatepass")
                    self.remembered.append(text)
                    insert(&self.texts, entry_of(text, len(text), 1, False), code)
        return &self.texts

    cdef cnp.ndarray classes_of(self, categories):
        """Each category's code, and then a null's."""
        if categories is not self.categories:
            keys = _chunks.keys_of(categories)
            self.classes = np.array([self.code_of(key) for key in keys] + [UNKNOWN], np.int32)
            self.categories = categories
        return self.classes
