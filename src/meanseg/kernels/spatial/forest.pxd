from libc.stdint cimport int32_t


cdef inline int32_t root_of(int32_t* parents, int32_t node) noexcept nogil:
    """The root of a node in a union-find forest. It halves the path on its way."""
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node
