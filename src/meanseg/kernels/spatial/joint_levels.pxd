# What the kernels of mean shift in position and colour share.

from libc.math cimport copysign
from libc.stdint cimport int16_t, int32_t

ctypedef fused level_t:
    int16_t
    int32_t

cdef enum:
    BANDWIDTH = 32  # In levels.


cdef inline int16_t gap_of(level_t level, int32_t centre) noexcept nogil:
    """The difference, capped well outside the window so that squares fit in 16 bits."""
    cdef level_t high = 2 * BANDWIDTH, low = -2 * BANDWIDTH, gap = level - centre
    gap = min(gap, high)
    return <int16_t>max(gap, low)


cdef inline int32_t nearest(double shift) noexcept nogil:
    """The nearest whole number. Halves go to the shorter move, which favours no direction."""
    return <int32_t>(shift + copysign(0.5 - 1e-9, shift))
