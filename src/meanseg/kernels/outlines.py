# cython: infer_types=True
"""Following the edges of connected components. GDAL's tracer would triple the time of a run."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _at(components: cython.const[int32_t][:, ::1], x: int64_t, y: int64_t) -> int32_t:
    """The component of a pixel, and -1 outside the picture."""
    inside: cython.bint = 0 <= y < components.shape[0] and 0 <= x < components.shape[1]
    return components[y, x] if inside else -1


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _follow(
    components: cython.const[int32_t][:, ::1],
    left: int64_t,
    top: int64_t,
    step: int64_t,
    seen: uint8_t[:, ::1],
    points: int32_t[:, ::1],
    count: int64_t,
) -> int64_t:
    """Add the ring along the top of a pixel to the first `count` points, and return the new count.

    It keeps the component on its right. Where two of its pixels meet at a corner, it crosses from
    one to the other, so that no ring touches itself.
    """
    own: int32_t = components[top, left]
    first: int64_t = count
    x: int64_t = left
    y: int64_t = top
    dx: int64_t = 1
    dy: int64_t = 0
    neighbour: int32_t = _at(components, left, top - 1)
    while True:
        if dx == 1:
            seen[y, x] = True
        x, y = x + dx, y + dy
        ahead_left = _at(components, x + (dx + dy - 1 >> 1), y + (dy - dx - 1 >> 1))
        ahead_right = _at(components, x + (dx - dy - 1 >> 1), y + (dy + dx - 1 >> 1))
        is_kept: cython.bint = True
        if ahead_left == own:
            dx, dy = dy, -dx
        elif ahead_right != own:
            dx, dy = -dy, dx
        else:
            is_kept = step > 0 and (ahead_left != neighbour or (x if dx else y) % step == 0)
        neighbour = _at(components, x + (dx + dy - 1 >> 1), y + (dy - dx - 1 >> 1))
        if is_kept:
            points[count, 0], points[count, 1] = x, y
            count += 1
        if x == left and y == top and dx == 1:
            points[count, 0], points[count, 1] = points[first, 0], points[first, 1]
            return count + 1


def rings(components: cython.const[int32_t][:, ::1], edges: int64_t, step: int64_t) -> tuple:
    """The closed rings around components above 0, which have at most `edges` pixel edges in all.

    A component's outer ring comes before its holes. A ring has its corners and, unless `step` is 0,
    a point on every `step`-th grid line and wherever its neighbour changes.
    Returns all points' x and y, where each ring ends among them, and each ring's component.
    """
    points = np.empty((edges + edges // 4, 2), np.int32)  # Unused pages cost no memory.
    ends, owners = np.empty(edges // 4, np.int64), np.empty(edges // 4, np.int32)
    point: int32_t[:, ::1] = points
    end: int64_t[::1] = ends
    owner: int32_t[::1] = owners
    seen: uint8_t[:, ::1] = np.zeros((components.shape[0], components.shape[1]), np.uint8)
    count: int64_t = 0
    ring: int64_t = 0
    x: int64_t
    y: int64_t
    with cython.nogil:
        for y in range(components.shape[0]):
            for x in range(components.shape[1]):
                own = components[y, x]
                if own and (y == 0 or components[y - 1, x] != own) and not seen[y, x]:
                    count = _follow(components, x, y, step, seen, point, count)
                    end[ring], owner[ring] = count, own
                    ring += 1
    return points[:count], ends[:ring], owners[:ring]
