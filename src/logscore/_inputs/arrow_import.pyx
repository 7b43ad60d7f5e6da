"""Takes arrays over through the Arrow C data interface, which needs no Arrow library."""
cimport cython
cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_GetPointer
from cpython.ref cimport Py_INCREF
from libc.stdint cimport int32_t, int64_t

import numpy as np

cnp.import_array()

# The layouts of these three are fixed by the interface.
cdef struct ArrowSchema:
    const char* format
    const char* name
    const char* metadata
    int64_t flags
    int64_t n_children
    ArrowSchema** children
    ArrowSchema* dictionary
    void (*release)(ArrowSchema*) noexcept nogil
    void* private_data

cdef struct ArrowArray:
    int64_t length
    int64_t null_count
    int64_t offset
    int64_t n_buffers
    int64_t n_children
    const void** buffers
    ArrowArray** children
    ArrowArray* dictionary
    void (*release)(ArrowArray*) noexcept nogil
    void* private_data

cdef struct ArrowArrayStream:
    int (*get_schema)(ArrowArrayStream*, ArrowSchema*) noexcept nogil
    int (*get_next)(ArrowArrayStream*, ArrowArray*) noexcept nogil
    const char* (*get_last_error)(ArrowArrayStream*) noexcept nogil
    void (*release)(ArrowArrayStream*) noexcept nogil
    void* private_data

ctypedef fused position:
    int32_t
    int64_t


@cython.final
cdef class Owner:
    """Gives the memory back once the last view of it is gone."""
    cdef ArrowArray array

    def __dealloc__(self):
        if self.array.release != NULL:
            self.array.release(&self.array)


@cython.final
cdef class Array:
    cdef readonly str format
    cdef readonly Py_ssize_t length, offset
    cdef readonly bint may_have_nulls
    cdef readonly list children
    cdef readonly Array dictionary
    cdef const ArrowArray* array  # NULL: an empty stream's stand-in
    cdef object owner

    cdef view(self, const void* address, cnp.dtype dtype, cnp.npy_intp count):
        if address == NULL or count == 0:
            return np.zeros(count, dtype)
        Py_INCREF(dtype)
        view = new_array(<void*>cnp.ndarray, <void*>dtype, 1, &count, NULL, <void*>address, 0, NULL)
        cnp.set_array_base(view, self.owner)
        return view

    def buffer(self, int index, cnp.dtype dtype, Py_ssize_t start, Py_ssize_t count):
        """A read-only view of `count` items."""
        if self.array == NULL or self.array.buffers[index] == NULL:
            return np.zeros(count, dtype)
        return self.view(<const char*>self.array.buffers[index] + start * dtype.itemsize, dtype, count)

    def place(self):
        """Equal for live arrays of one type only if they are the same memory."""
        if self.array == NULL or self.children:
            return object()
        return self.offset, self.length, [<size_t>self.array.buffers[i] for i in range(self.array.n_buffers)]

    def text_addresses(self):
        """Where the buffers that hold the characters begin."""
        if self.array == NULL:
            return np.zeros(1, np.uintp)
        return self.view(self.array.buffers + 2, np.dtype(np.uintp), self.array.n_buffers - 2)


cdef extern from "numpy/arrayobject.h":
    object new_array "PyArray_NewFromDescr"(void*, void*, int, cnp.npy_intp*, cnp.npy_intp*, void*, int, void*)


cdef Array wrap(const ArrowSchema* schema, const ArrowArray* array, owner):
    cdef Array wrapped = Array.__new__(Array)
    wrapped.format, wrapped.array, wrapped.owner = schema.format.decode(), array, owner
    if array != NULL:
        wrapped.length, wrapped.offset = array.length, array.offset
        wrapped.may_have_nulls = array.null_count != 0 and array.n_buffers > 0 and array.buffers[0] != NULL
    wrapped.children = [
        wrap(schema.children[i], array.children[i] if array != NULL else NULL, owner) for i in range(schema.n_children)
    ]
    if schema.dictionary != NULL:
        wrapped.dictionary = wrap(schema.dictionary, array.dictionary if array != NULL else NULL, owner)
    return wrapped


cdef int check(ArrowArrayStream* stream, int status) except -1:
    if status == 0:
        return 0
    cdef const char* cause = stream.get_last_error(stream)
    raise OSError(status, cause.decode(errors="replace") if cause != NULL else "an Arrow stream failed")


cdef list read_stream(capsule):
    cdef ArrowArrayStream* stream = <ArrowArrayStream*>PyCapsule_GetPointer(capsule, "arrow_array_stream")
    cdef ArrowSchema schema
    cdef Owner owner
    cdef int status
    cdef list arrays = []
    check(stream, stream.get_schema(stream, &schema))
    try:
        while True:
            owner = Owner.__new__(Owner)
            with nogil:  # the producer may wait for threads that need it
                status = stream.get_next(stream, &owner.array)
            check(stream, status)
            if owner.array.release == NULL:
                return arrays or [wrap(&schema, NULL, None)]
            if owner.array.length:
                arrays.append(wrap(&schema, &owner.array, owner))
    finally:
        schema.release(&schema)


def import_arrays(source):
    """The chunks of `source`: at least one."""
    if not hasattr(type(source), "__arrow_c_array__"):
        return read_stream(source.__arrow_c_stream__())
    schema, array = source.__arrow_c_array__()
    return [wrap(
        <ArrowSchema*>PyCapsule_GetPointer(schema, "arrow_schema"),
        <ArrowArray*>PyCapsule_GetPointer(array, "arrow_array"),
        array,
    )]


def evenly_spaced(const position[::1] offsets, Py_ssize_t width):
    cdef Py_ssize_t i
    cdef position uneven = 0
    with nogil:
        for i in range(offsets.shape[0] - 1):
            uneven |= (offsets[i + 1] - offsets[i]) ^ <position>width
    return uneven == 0
