# What `ball_sums` shares with the kernels that extend it.

cdef class Descent:
    cdef double[:, ::1] points, queries, balls, shared, sums
    cdef double[::1] weights
    cdef int[::1] rows, order
    cdef int[:, ::1] nodes
    cdef Py_ssize_t d
    cdef double reach, shrink
    cdef int kernel

    cdef void descend(self, int node, Py_ssize_t count, int depth, double sifted) noexcept nogil
    cdef Py_ssize_t sift(self, int node, Py_ssize_t count, double* total) noexcept nogil
    cdef void answer(self, int first, int size, Py_ssize_t count, double* total) noexcept nogil
