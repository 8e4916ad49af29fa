# What other kernels use of `ball_columns`.

cdef double bell(double u) noexcept nogil

cdef class Columns:
    cdef double[:, ::1] table
    cdef double[::1] squares
    cdef unsigned char[::1] marks
    cdef int[::1] misplaced
    cdef Py_ssize_t d, count
    cdef double reach
    cdef int kernel

    cdef Py_ssize_t keep(self, double* centre, Py_ssize_t count, double low, double high) noexcept nogil
    cdef void add(self, double* query, Py_ssize_t start, Py_ssize_t stop, double* total) noexcept nogil
