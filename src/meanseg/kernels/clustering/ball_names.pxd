# Constants of the ball kernels.

cdef enum:  # The columns of `Tree.nodes`.
    FIRST, END, CHILD

cdef enum:  # The kernels, in the order in which the methods list them.
    FLAT, GAUSSIAN, EPANECHNIKOV

cdef enum:  # Runs of `Columns` are multiples of this.
    LANES = 8
