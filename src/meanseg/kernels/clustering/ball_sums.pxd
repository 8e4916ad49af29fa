# What `ball_series` extends.

from meanseg.kernels.clustering.ball_columns cimport Columns

cdef class Descent:
    cdef Columns points
    cdef double[:, ::1] queries, balls, shared, sums
    cdef int[::1] order
    cdef int[:, ::1] nodes
    cdef double shrink

    cdef void descend(self, int node, Py_ssize_t count, int depth, double sifted) noexcept nogil
    cdef Py_ssize_t sift(self, int node, Py_ssize_t count, double* total) noexcept nogil
    cdef void answer(self, int node, Py_ssize_t count, double* total) noexcept nogil
