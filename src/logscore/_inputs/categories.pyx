"""Finds the distinct values of a column by hashing, and scans arrays of Python objects."""
cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.float cimport PyFloat_AsDouble
from cpython.unicode cimport PyUnicode_AsUTF8, PyUnicode_DecodeUTF8
from libc.math cimport NAN

import numbers

import numpy as np

cnp.import_array()

include "text_table.pxi"

cdef enum:
    BLOCK = 1 << 22  # rows between looks at Ctrl-C
    TOGETHER = 6


cpdef bint is_null(value) except -1:
    if value is None or type(value).__name__ in ("NAType", "MaskedConstant"):
        return True
    return value != value


@cython.final
cdef class TextCoder:
    """Numbers Arrow text in order of first appearance, and makes a Python string only of what is new to it."""
    cdef TextTable table
    cdef readonly list keys  # by code, and then None, whose code is -1

    def __cinit__(self):
        self.forget()

    def __dealloc__(self):
        free(self.table.slots)

    cdef int forget(self) except -1:
        free(self.table.slots)
        self.table, self.keys = TextTable(NULL, 0, 0), [None]
        return resize(&self.table, 8)

    cdef int code_rows(self, const Texts* texts, Py_ssize_t done, Py_ssize_t stop, int32_t* codes) except -1:
        cdef Py_ssize_t[::1] new_rows = np.empty(stop - done, np.intp)
        cdef Py_ssize_t new = 0, i
        cdef Entry key
        with nogil:
            while done < stop:
                done += find_texts(&self.table, texts, done, stop - done, -1, codes + done)
                if done < stop:
                    insert(&self.table, text_at(texts, texts.index_size, done), self.table.count)
                    new_rows[new] = done
                    new += 1
        for i in range(new):
            key = text_at(texts, texts.index_size, new_rows[i])
            text = PyUnicode_DecodeUTF8(key.text, size_of(key), NULL)
            self.keys.insert(-1, text)
            if size_of(key) > 16:  # its slot holds only the ends, and the chunk may go
                slot_of(&self.table, key).text = PyUnicode_AsUTF8(text)
        return PyErr_CheckSignals()

    def codes(self, chunks):
        """Of a list of `chunks.Text`."""
        cdef cnp.ndarray result = np.empty(sum([len(chunk) for chunk in chunks]), np.int32)
        cdef int32_t* codes = <int32_t*>result.data
        cdef Texts texts
        try:
            for chunk in chunks:
                texts = texts_of(chunk)
                for start in range(0, len(chunk), BLOCK):
                    self.code_rows(&texts, start, min(start + BLOCK, len(chunk)), codes)
                codes += <Py_ssize_t>len(chunk)
        except BaseException:
            self.forget()
            raise
        return result


def factorize_text(chunks):
    """Codes (-1 for null) and keys of a list of `chunks.Text`."""
    coder = TextCoder()
    return coder.codes(chunks), coder.keys[: len(coder.keys) - 1]


def text_objects(chunk):
    """A `chunks.Text` as an array of strings and None. Repeats are not looked for, since a dictionary has none."""
    cdef Texts texts = texts_of(chunk)
    cdef object[::1] objects = np.empty(len(chunk), object)
    cdef Entry key
    cdef Py_ssize_t row
    for row in range(objects.shape[0]):
        if texts.missing == NULL or not texts.missing[row]:
            key = text_at(&texts, texts.index_size, row)
            objects[row] = PyUnicode_DecodeUTF8(key.text, size_of(key), NULL)
    return objects.base


cdef int code_items(
    TextTable* table, const char* source, Py_ssize_t stride, Py_ssize_t size, Py_ssize_t count, int32_t* codes
) except -1 nogil:
    cdef Py_ssize_t i
    cdef Entry key
    cdef const Entry* slot
    for i in range(count):
        if not likely(table.bits <= CACHED_BITS) and i + AHEAD < count:
            prefetch_slot(table.slots + home_of(table, entry_of(source + (i + AHEAD) * stride, size, 1, False)))
        key = entry_of(source + i * stride, size, 1, False)
        slot = slot_of(table, key)
        if slot.shape:
            codes[i] = slot.code
        else:
            codes[i] = table.count
            insert(table, key, codes[i])
    return 0


def factorize_bytes(cnp.ndarray column):
    """Codes of a 1-D array's items, told apart by their bytes, and the distinct items."""
    cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(column), stride = column.strides[0], count = column.shape[0], i
    cdef cnp.ndarray result = np.empty(count, np.int32), keys
    cdef int32_t* codes = <int32_t*>result.data
    cdef const char* source = column.data
    cdef TextTable table = TextTable(NULL, 0, 0)
    resize(&table, 8)
    try:
        for i in range(0, count, BLOCK):
            with nogil:
                code_items(&table, source + i * stride, stride, size, min(count - i, BLOCK), codes + i)
            PyErr_CheckSignals()
        keys = np.empty(table.count, column.dtype)
        for i in range(<Py_ssize_t>1 << table.bits):
            if table.slots[i].shape:
                memcpy(keys.data + table.slots[i].code * size, table.slots[i].text, size)
        return result, keys
    finally:
        free(table.slots)


@cython.final
cdef class Collector(ObjectCoder):
    cdef dict codes

    cdef int32_t code_of(self, label) except? -9:
        if type(label) is not int and type(label) is not str and is_null(label):
            return -1
        code = self.codes.get(label)
        if code is None:
            code = self.codes[label] = len(self.codes)
        return code


def factorize_objects(cnp.ndarray column):
    """Codes (-1 for null) and keys of a 1-D array's items, told apart as a dict would."""
    cdef cnp.ndarray codes = np.empty(column.shape[0], np.int32)
    cdef Collector collector = Collector()
    collector.codes = {}
    cdef Py_ssize_t count = column.shape[0], stride = column.strides[0], i
    for i in range(0, count, BLOCK):
        collector.find(column, column.data + i * stride, stride, min(count - i, BLOCK), <int32_t*>codes.data + i)
        PyErr_CheckSignals()
    return codes, list(collector.codes)


def fill_floats(cnp.ndarray objects, double[::1] floats):
    """Returns the flat position of the first object that is neither a number nor a null, or -1."""
    cdef Py_ssize_t i = 0
    for value in objects.flat:
        try:
            if type(value) is not float and isinstance(value, (str, bytes)):
                return i
            floats[i] = NAN if value is None else PyFloat_AsDouble(value)
        except TypeError:
            if isinstance(value, np.ndarray) or not is_null(value):
                return i
            floats[i] = NAN
        i += 1
    return -1


cdef tuple REALS = (float, numbers.Number)  # Decimal is no numbers.Real


def holds_soft_labels(cnp.ndarray objects):
    for label in objects.flat:
        if isinstance(label, (str, bytes)):
            return False
        if not isinstance(label, int) and isinstance(label, REALS) and 0 < PyFloat_AsDouble(label) < 1:
            return True
    return False


def first_present(cnp.ndarray objects):
    for value in objects.flat:
        if isinstance(value, np.ndarray) or not is_null(value):
            return value
    return None


cdef object LEAST_WHOLE = np.iinfo(np.int64).min, MOST_WHOLE = np.iinfo(np.uint64).max


cdef inline uint64_t digest_from(uint64_t digest, const char* text, Py_ssize_t start, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(start, size):
        digest = mixed(digest) + <uint8_t>text[i]
    return mixed(digest)


cdef inline void digest_rows(const Texts* texts, Py_ssize_t first, int count, uint64_t* found) noexcept nogil:
    """Each byte waits for the one before it, so several rows advance together."""
    cdef Entry keys[TOGETHER]
    cdef uint64_t digests[TOGETHER]
    cdef Py_ssize_t shortest = 1 << 30, i
    cdef int lane
    for lane in range(count):
        keys[lane] = text_at(texts, texts.index_size, first + lane)
        digests[lane], shortest = 2 * size_of(keys[lane]) + 2, min(shortest, size_of(keys[lane]))
    for i in range(shortest):
        for lane in range(count):
            digests[lane] = mixed(digests[lane]) + <uint8_t>keys[lane].text[i]
    for lane in range(count):
        found[first + lane] = digest_from(digests[lane], keys[lane].text, shortest, size_of(keys[lane]))


def identities(list keys):
    """Whole numbers as they are, and any other key as a 64-bit digest that is the same in every process."""
    result = np.empty(len(keys), np.uint64)
    cdef uint64_t[::1] found = result
    cdef Py_ssize_t i
    cdef bytes text
    for i, key in enumerate(keys):
        if isinstance(key, float) and key.is_integer():
            key = int(key)
        if isinstance(key, int) and LEAST_WHOLE <= key <= MOST_WHOLE:
            found[i] = key & MOST_WHOLE
            continue
        text = (key if isinstance(key, str) else repr(key)).encode("utf-8", "surrogatepass")
        found[i] = digest_from(2 * len(text) + 1 + isinstance(key, str), text, 0, len(text))
    return result.view(np.int64)


def text_identities(chunks):
    """The `identities` of a list of `chunks.Text` without nulls, which makes no Python object for a row."""
    cdef cnp.ndarray result = np.empty(sum([len(chunk) for chunk in chunks]), np.int64)
    cdef uint64_t* found = <uint64_t*>result.data
    cdef Texts texts
    cdef Py_ssize_t count, i
    for chunk in chunks:
        texts, count = texts_of(chunk), len(chunk)
        with nogil:
            for i in range(count // TOGETHER):
                digest_rows(&texts, i * TOGETHER, TOGETHER, found)
            for i in range(count // TOGETHER * TOGETHER, count):
                digest_rows(&texts, i, 1, found)
        found += count
    return result
