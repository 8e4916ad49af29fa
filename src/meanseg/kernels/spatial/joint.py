# cython: infer_types=True
# meanseg: wide vectors
"""Mean shift in position and colour, in whole numbers.

A state is a row, a column and a level for each band. A step copies the disc around the state into
one line per band, so that the rest is a long, branch-free loop over 16-bit lanes.
"""

import cython
import numpy as np
from cython.cimports.libc.stdint import int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t
from cython.cimports.libc.string import memcpy
from cython.cimports.meanseg.kernels.spatial.joint_levels import BANDWIDTH, gap_of, level_t, nearest

_RUN = cython.declare(cython.const[cython.int], 24)
_FAR = cython.declare(cython.const[int16_t], 2000)  # A squared distance outside the window.
_APART = cython.declare(cython.const[cython.int], 32)  # Padding: threads share no cache line.
_SLOT_BITS = cython.declare(cython.const[cython.int], 12)

LEVELS = BANDWIDTH
"""The bandwidth, in levels."""
RUN = _RUN
"""Levels are copied this many at a time, so the planes need that much more room on their right."""


@cython.final
@cython.cclass
class Climber:
    """One thread's window, its working space, and the steps that it has lately taken.

    `planes` are rows x bands x columns of levels, and `disc` has the window's (down, across)
    offsets in scan order. Three bands are always worked on: those that are missing stay 0.
    """

    bands: cython.Py_ssize_t
    length: cython.Py_ssize_t  # Of a state.
    size: cython.Py_ssize_t  # The disc's pixels, and dummies that fill up the last vector.
    block: cython.Py_ssize_t  # As many offsets or gaps as surely add up within 16 bits.
    held: cython.Py_ssize_t  # The place whose disc is in `lines`.
    runs: int64_t[:, ::1]  # Where each run lies from the centre, and where it goes in `lines`.
    offsets: int16_t[:, ::1]
    dummies: int16_t[::1]  # Where squared distances start: those in the window end below 0.
    so_far: int16_t[::1]
    lines: uint8_t[::1]
    totals: int64_t[::1]
    known: int32_t[:, :, ::1]  # A hash table of states, each with the state that it leads to.
    corners: int32_t[::1]  # The least row and column of a window's centre, and the greatest.

    def __init__(self, planes: np.ndarray, disc: np.ndarray) -> None:
        count, (_, bands, pitch) = len(disc), planes.shape
        size = (count + 15) // 16 * 16
        self.bands, self.length, self.size, self.held = bands, 2 + max(bands, 3), size, -1
        self.block = 32767 // max(LEVELS, int(disc.max())) // 16 * 16
        row_starts = np.searchsorted(disc[:, 0], disc[:, 0])
        firsts = np.flatnonzero((np.arange(count) - row_starts) % RUN == 0)
        band = np.arange(bands)[:, None]
        sources = (disc[firsts, 0] * bands + band) * pitch + disc[firsts, 1]
        self.runs = np.stack([sources.ravel(), (band * (size + RUN) + firsts).ravel()], axis=1)
        self.offsets = np.pad(disc.T, ((0, 0), (0, size - count))).astype(np.int16, order="C")
        self.dummies = np.where(np.arange(size) < count, -(LEVELS**2) - 1, _FAR).astype(np.int16)
        self.so_far = np.empty(size, np.int16)
        self.lines = np.zeros(max(bands, 3) * (size + RUN), planes.dtype).view(np.uint8)
        self.totals = np.empty(self.length + _APART, np.int64)
        self.known = np.full((1 << _SLOT_BITS, 2, self.length), -1, np.int32)
        self.corners = np.array([2**31 - 1, 2**31 - 1, -1, -1, *[0] * _APART], np.int32)

    def visited(self) -> tuple:
        """The top, left, bottom and right of a box round all places where it has stood."""
        return self.corners[0], self.corners[1], self.corners[2] + 1, self.corners[3] + 1


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _add_squares(
    line: cython.pointer[level_t],
    centre: int32_t,
    before: cython.pointer[int16_t],
    after: cython.pointer[int16_t],
    start: cython.Py_ssize_t,
    end: cython.Py_ssize_t,
) -> cython.void:
    far: int16_t = _FAR
    for i in range(start, end):
        gap = gap_of(line[i], centre)
        square: int16_t = before[i] + gap * gap
        after[i] = min(square, far)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _add_block(
    climber: Climber,
    lines: cython.pointer[level_t],
    colour: cython.pointer[int32_t],
    start: cython.Py_ssize_t,
    end: cython.Py_ssize_t,
) -> uint16_t:
    """Add to `totals` the offsets and gaps of these pixels that are in the window; count them."""
    room = climber.size + _RUN
    down, across = cython.address(climber.offsets[0, 0]), cython.address(climber.offsets[1, 0])
    squares, so_far = cython.address(climber.dummies[0]), cython.address(climber.so_far[0])
    square: int16_t
    band: cython.Py_ssize_t
    i: cython.Py_ssize_t
    for band in range(3, climber.bands):
        _add_squares(lines + band * room, colour[band], squares, so_far, start, end)
        squares = so_far
    # Unsigned sums wrap round in 16-bit lanes; signed ones would be widened.
    count = cython.declare(uint16_t, 0)
    sums = cython.declare(uint16_t[5], [0, 0, 0, 0, 0])
    second_line, third_line = lines + room, lines + 2 * room
    for i in range(start, end):
        first = gap_of(lines[i], colour[0])
        second = gap_of(second_line[i], colour[1])
        third = gap_of(third_line[i], colour[2])
        square = squares[i] + first * first + second * second + third * third
        mask: int16_t = square >> 15
        count -= mask
        sums[0] += down[i] & mask
        sums[1] += across[i] & mask
        sums[2] += first & mask
        sums[3] += second & mask
        sums[4] += third & mask
    for i in range(5):
        climber.totals[i] += cython.cast(int16_t, sums[i])
    # Further bands need the whole distances again; the loop above is faster without keeping them.
    for band in range(3 if climber.bands > 3 else 0):
        _add_squares(lines + band * room, colour[band], so_far, so_far, start, end)
    for band in range(3, climber.bands):
        line = lines + band * room
        total: uint16_t = 0
        for i in range(start, end):
            total += (line[i] - colour[band]) & so_far[i] >> 15
        climber.totals[2 + band] += cython.cast(int16_t, total)
    return count


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _step(
    climber: Climber,
    origin: cython.pointer[level_t],
    place: cython.Py_ssize_t,
    state: cython.pointer[int32_t],
    moved: cython.pointer[int32_t],
) -> cython.void:
    """Set `moved` to the state nearest to the mean of the window around `state`."""
    room: cython.p_void = cython.address(climber.lines[0])
    lines: cython.pointer[level_t] = cython.cast(cython.typeof(origin), room)
    runs, centre = cython.address(climber.runs[0, 0]), origin + place
    count: int64_t = 0
    start: cython.Py_ssize_t = 0
    i: cython.Py_ssize_t
    if place != climber.held:
        climber.held = place
        for i in range(2):
            climber.corners[i] = min(climber.corners[i], state[i])
            climber.corners[2 + i] = max(climber.corners[2 + i], state[i])
        for i in range(climber.runs.shape[0]):
            memcpy(lines + runs[2 * i + 1], centre + runs[2 * i], _RUN * cython.sizeof(lines[0]))
    for i in range(climber.length):
        climber.totals[i] = 0
    while start < climber.size:
        end = min(start + climber.block, climber.size)
        count += _add_block(climber, lines, state + 2, start, end)
        start = end
    share: cython.double = 1.0 / max(count, 1)
    for i in range(climber.length):
        moved[i] = state[i] + nearest(climber.totals[i] * share)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _assign(
    target: cython.pointer[int32_t], source: cython.pointer[int32_t], length: cython.Py_ssize_t
) -> cython.bint:
    """Copy a state. Returns whether that changed the target."""
    changed: cython.bint = False
    i: cython.Py_ssize_t
    for i in range(length):
        if target[i] != source[i]:
            target[i], changed = source[i], True
    return changed


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _same(
    one: cython.pointer[int32_t], other: cython.pointer[int32_t], length: cython.Py_ssize_t
) -> cython.bint:
    i: cython.Py_ssize_t
    for i in range(length):
        if one[i] != other[i]:
            return False
    return True


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _climb_one(
    climber: Climber,
    origin: cython.pointer[level_t],
    row_length: cython.Py_ssize_t,
    state: cython.pointer[int32_t],
    anchor: cython.pointer[int32_t],
    max_steps: int64_t,
) -> int64_t:
    """Move `state` to its mode. Returns the steps taken, or one more if they were too few."""
    length = climber.length
    steps: int64_t
    i: cython.Py_ssize_t
    anchor[0] = -1
    for steps in range(1, max_steps + 1):
        mixed: uint32_t = 0
        for i in range(length):
            mixed = (mixed + state[i]) * cython.cast(uint32_t, 0x61C88647)
        key = cython.address(climber.known[mixed >> (32 - _SLOT_BITS), 0, 0])
        moved = key + length
        if _assign(key, state, length):
            _step(climber, origin, state[0] * row_length + state[1], state, moved)
        if not _assign(state, moved, length) or _same(state, anchor, length):
            return steps
        if not steps & (steps - 1):  # Brent's way to notice a cycle.
            _assign(anchor, state, length)
    return max_steps + 1


def climb(
    climber: Climber, levels: level_t[:, :, :], states: int32_t[:, ::1], max_steps: int64_t
) -> int:
    """Move each of `states` to its mode.

    `levels` are the part of the climber's planes that lies within their margins. Returns the most
    steps taken, or `max_steps` + 1 if a climb was cut short.
    """
    origin = cython.address(levels[0, 0, 0])
    row_length: cython.Py_ssize_t = levels.strides[0] // cython.sizeof(origin[0])
    room: int32_t[:, ::1] = np.zeros((2, climber.length + _APART), np.int32)
    state, anchor = cython.address(room[0, 0]), cython.address(room[1, 0])
    longest: int64_t = 0
    i: cython.Py_ssize_t
    with cython.nogil:
        for i in range(states.shape[0]):
            _assign(state, cython.address(states[i, 0]), states.shape[1])
            steps = _climb_one(climber, origin, row_length, state, anchor, max_steps)
            _assign(cython.address(states[i, 0]), state, states.shape[1])
            longest = max(longest, steps)
    return longest
