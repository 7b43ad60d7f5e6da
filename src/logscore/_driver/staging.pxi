# Lets the kernels read an array that lies in pieces. Before each task its thread points the operand at the chunk that
# holds the task's samples, or else copies them into a buffer that stays in the cache. The tasks are those of a whole
# array, so chunks cannot change a result.
# Needs operands, text_table, label_coding.

cdef enum:
    MOST_STAGED = 5  # arguments of one call
    MOST_LANES = 16  # a kernel reads up to a whole number of its lanes

cdef struct Piece:
    Py_ssize_t start  # samples
    Py_ssize_t stop
    const char* data
    Py_ssize_t stride
    Texts texts  # of strings
    Dtype code_dtype  # of a categorical
    const int32_t* classes  # each category's
    size_t categories
    int32_t pair[2]  # the only categories that are known, or -1 if there are more

cdef struct Source:
    Py_ssize_t operand  # its place in a Job, in bytes
    const Piece* pieces
    const Py_ssize_t* firsts  # each column's first piece, and the end of the last
    Py_ssize_t columns
    Py_ssize_t sample_size  # bytes in one column
    Py_ssize_t pitch  # between columns in the buffer
    Py_ssize_t buffer  # its place in a thread's memory
    const TextTable* texts  # NULL: numbers or a categorical

cdef struct Stage:
    Source sources[MOST_STAGED]
    int count
    char* memory  # for each thread, a Job and then the buffers
    Py_ssize_t thread_size

ctypedef fused code_type:
    int8_t
    uint8_t
    int16_t
    uint16_t
    int32_t
    int64_t


cdef inline void look_up(const code_type* codes, const Piece* piece, Py_ssize_t count, int32_t* found) noexcept nogil:
    cdef const int32_t* classes = piece.classes
    cdef size_t null = piece.categories
    cdef int32_t first = piece.pair[0], second = piece.pair[1], first_class, second_class, code
    cdef Py_ssize_t i
    if first < 0:
        for i in range(count):
            found[i] = classes[min(<size_t>codes[i], null)]
        return
    first_class, second_class = classes[first] ^ UNKNOWN, classes[second] ^ UNKNOWN
    for i in range(count):  # this form vectorises
        code = <int32_t>codes[i]
        found[i] = UNKNOWN ^ (first_class & -(code == first) | second_class & -(code == second))


cdef void code_categories(const Piece* piece, const char* codes, Py_ssize_t count, int32_t* found) noexcept nogil:
    if piece.code_dtype == INT8:
        look_up(<const int8_t*>codes, piece, count, found)
    elif piece.code_dtype == UINT8:
        look_up(<const uint8_t*>codes, piece, count, found)
    elif piece.code_dtype == INT16:
        look_up(<const int16_t*>codes, piece, count, found)
    elif piece.code_dtype == UINT16:
        look_up(<const uint16_t*>codes, piece, count, found)
    elif piece.stride == 4:
        look_up(<const int32_t*>codes, piece, count, found)
    else:
        look_up(<const int64_t*>codes, piece, count, found)


cdef void copy_piece(
    const Source* source, const Piece* piece, Py_ssize_t first, Py_ssize_t count, char* place
) noexcept nogil:
    cdef const char* data = piece.data + first * piece.stride
    cdef Py_ssize_t size = source.sample_size, stride = piece.stride, i = 0
    if source.texts != NULL:
        while i < count:
            i += find_texts(source.texts, &piece.texts, first + i, count - i, UNKNOWN, <int32_t*>place + i)
            if i < count:
                (<int32_t*>place)[i] = UNKNOWN
                i += 1
    elif piece.classes != NULL:
        code_categories(piece, data, count, <int32_t*>place)
    elif stride == size:
        memcpy(place, data, count * size)
    elif size == 8:
        for i in range(count):
            memcpy(place + i * 8, data + i * stride, 8)
    else:
        for i in range(count):
            memcpy(place + i * size, data + i * stride, size)


cdef inline const Piece* piece_at(const Source* source, Py_ssize_t column, Py_ssize_t sample) noexcept nogil:
    cdef Py_ssize_t low = source.firsts[column], high = source.firsts[column + 1] - 1, middle
    while low < high:
        middle = (low + high) // 2
        if source.pieces[middle].stop <= sample:
            low = middle + 1
        else:
            high = middle
    return source.pieces + low


cdef bint point_at_pieces(const Source* source, Operand* operand, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Succeeds if the samples of each column lie in one chunk, and those are evenly spaced, as any two are."""
    cdef Py_ssize_t size = source.sample_size, spacing = 0, column
    cdef const Piece* piece = NULL
    cdef char* origin = NULL
    if source.columns > 1:
        stop += MOST_LANES  # operand.end cannot keep the kernels out of the gaps between columns
    for column in range(source.columns):
        piece = piece_at(source, column, start)
        if piece.stop < stop or piece.stride != size or piece.classes != NULL or source.texts != NULL:
            return False
        origin = <char*>piece.data - piece.start * size
        if column == 0:
            operand.data = origin
        elif column == 1:
            operand.class_stride = spacing = origin - operand.data
        elif origin != operand.data + column * spacing:
            return False
    operand.end = max(origin, operand.data) + (stop if source.columns > 1 else piece.stop) * size
    return True


cdef void copy_pieces(
    const Source* source, Operand* operand, Py_ssize_t start, Py_ssize_t stop, char* buffer
) noexcept nogil:
    cdef const Piece* piece
    cdef Py_ssize_t size = source.sample_size, column, sample, count
    for column in range(source.columns):
        piece, sample = piece_at(source, column, start), start
        while sample < stop:
            count = min(stop, piece.stop) - sample
            copy_piece(
                source, piece, sample - piece.start, count, buffer + column * source.pitch + (sample - start) * size
            )
            sample += count
            piece += 1
    operand.data, operand.end = buffer - start * size, buffer + source.columns * source.pitch
    if source.columns > 1:
        operand.class_stride = source.pitch


cdef const Job* stage_task(const Stage* stage, int thread, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef char* job = stage.memory + thread * stage.thread_size
    cdef const Source* source
    cdef int i
    for i in range(stage.count):
        source = stage.sources + i
        if not point_at_pieces(source, <Operand*>(job + source.operand), start, stop):
            copy_pieces(source, <Operand*>(job + source.operand), start, stop, job + source.buffer)
    return <const Job*>job


cdef inline Py_ssize_t whole_lines(Py_ssize_t size) noexcept:
    return (size + 63) // 64 * 64


@cython.final
cdef class Staging:
    """Owns the memory behind a Stage."""
    cdef Stage stage
    cdef list kept

    def __cinit__(self):
        self.kept = []

    cdef char* allocate(self, Py_ssize_t size) except NULL:
        cdef cnp.ndarray memory = np.empty(size + 63, np.uint8)
        self.kept.append(memory)
        return memory.data + (-<size_t>memory.data) % 64

    cdef int add(self, Job* job, Operand* operand, list columns, Py_ssize_t width, LabelCoding coding) except -1:
        """`width`: a sample's values in one column. `coding`: for chunks that are no arrays."""
        cdef Source* source = self.stage.sources + self.stage.count
        cdef Py_ssize_t total = sum(map(len, columns)), count = 0, start, column
        cdef Piece* pieces = <Piece*>self.allocate(total * sizeof(Piece))
        cdef Py_ssize_t* firsts = <Py_ssize_t*>self.allocate((len(columns) + 1) * sizeof(Py_ssize_t))
        cdef Piece* piece
        cdef cnp.ndarray array, classes
        self.stage.count += 1
        self.kept.append(columns)
        memset(pieces, 0, total * sizeof(Piece))
        if coding is not None:
            operand.dtype, operand.itemsize, job.has_ignored, job.ignore_index = INT32, 4, True, IGNORED
        source[0] = Source(
            <char*>operand - <char*>job, pieces, firsts, len(columns), width * operand.itemsize, 0, 0, NULL
        )
        for column in range(len(columns)):
            firsts[column], start = count, 0
            for chunk in columns[column]:
                piece = pieces + count
                if type(chunk) is _chunks.Text:
                    source.texts, piece.texts = coding.text_table(), texts_of(chunk)
                    piece.stop = len(chunk)
                elif type(chunk) is _chunks.Coded:
                    array, classes = np.ascontiguousarray(chunk.codes), coding.classes_of(chunk.keys)
                    self.kept += array, classes
                    piece.data, piece.stride, piece.stop = array.data, cnp.PyArray_ITEMSIZE(array), array.shape[0]
                    piece.code_dtype, piece.classes = dtype_of(array), <const int32_t*>classes.data
                    piece.categories = classes.shape[0] - 1
                    known = np.flatnonzero(classes != UNKNOWN)
                    piece.pair[0], piece.pair[1] = known if len(known) == 2 else (-1, -1)
                else:
                    array = chunk
                    piece.data, piece.stop = array.data, cnp.PyArray_SIZE(array) // width
                    piece.stride = array.strides[0] if array.ndim == 1 else source.sample_size
                piece.start, piece.stop = start, start + piece.stop
                start = piece.stop
                count += 1
        firsts[len(columns)] = count
        operand.ndim, operand.shape[0], operand.strides[0] = 1, job.samples, source.sample_size
        # The plan sees a frame as an array in Fortran order.
        operand.class_stride = operand.itemsize if source.columns == 1 else job.samples * operand.itemsize
        return 0

    cdef const Stage* prepare(self, const Job* job, Py_ssize_t task_size, int threads) except NULL:
        cdef Stage* stage = &self.stage
        cdef Source* source
        cdef int i
        stage.thread_size = whole_lines(sizeof(Job))
        for i in range(stage.count):
            source = stage.sources + i
            # An odd number of lines spreads the columns over the cache.
            source.pitch = whole_lines(min(task_size, job.samples) * source.sample_size) | 64
            source.buffer = stage.thread_size
            stage.thread_size += source.columns * source.pitch
        stage.memory = self.allocate(threads * stage.thread_size)
        for i in range(threads):
            memcpy(stage.memory + i * stage.thread_size, job, sizeof(Job))
        return stage
