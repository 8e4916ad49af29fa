"""Notices when a climb comes to a place where another has been."""

import cython
import numpy as np
from cython.cimports.libc.stdint import uint64_t
from cython.cimports.libc.string import memcpy

ROUNDER = cython.declare(cython.double, 1.5 * 2**12)
"""Adding this rounds to 2^-40, which hides the order in which a mean was summed."""
MIXER = cython.declare(uint64_t, 0x9E3779B97F4A7C15)
AHEAD = cython.declare(cython.const[cython.Py_ssize_t], 128)
MOST_NUMBERS = 2**24


@cython.final
@cython.cclass
class Trails:
    """A table of fixed size in which a new place overwrites an old one: a miss only costs time.

    Places are in units of about a bandwidth.
    """

    slots: cython.double[:, ::1]
    """A place, then the climb that came there and at which step. Step 0 marks an empty slot."""
    shift: cython.int
    touched: cython.double

    def __init__(self, climbs: int, d: int):
        bits = max(min(2 * climbs, MOST_NUMBERS // (d + 2)).bit_length() - 1, 1)
        self.slots = np.zeros((2**bits, d + 2))
        self.shift = 64 - bits

    def visit(
        self,
        places: cython.const[cython.double][:, ::1],
        climbs: cython.const[cython.int][::1],
        step: cython.int,
        since: cython.int,
        leaders: cython.int[::1],
        lags: cython.int[::1],
    ):
        """Record where `climbs` are after `step`, and return which are the first to be there.

        Each other one gets the climb that was there before, though not before step `since`,
        in `leaders`, and in `lags` how many steps earlier that was.
        """
        d: cython.Py_ssize_t = places.shape[1]
        i: cython.Py_ssize_t
        j: cython.Py_ssize_t
        bits: uint64_t = 0
        firsts: cython.Py_ssize_t[::1] = np.empty(places.shape[0], np.intp)
        count: cython.Py_ssize_t = 0
        with cython.nogil:
            for i in range(places.shape[0]):
                key: uint64_t = 0
                for j in range(d):
                    rounded: cython.double = places[i, j] + ROUNDER
                    memcpy(cython.address(bits), cython.address(rounded), 8)
                    key = (key ^ (key >> 32) ^ bits) * MIXER
                firsts[i] = key >> self.shift
            for i in range(places.shape[0]):
                if i % AHEAD == 0:  # Touching many slots in a row fetches them side by side.
                    for j in range(i, min(i + AHEAD, places.shape[0])):
                        self.touched += self.slots[firsts[j], 0] + self.slots[firsts[j], d + 1]
                slot: cython.p_double = cython.address(self.slots[firsts[i], 0])
                known: cython.bint = slot[d + 1] >= since
                for j in range(d):
                    known &= slot[j] == places[i, j] + ROUNDER
                if known:
                    leaders[climbs[i]] = cython.cast(cython.int, slot[d])
                    lags[climbs[i]] = step - cython.cast(cython.int, slot[d + 1])
                    continue
                for j in range(d):
                    slot[j] = places[i, j] + ROUNDER
                slot[d], slot[d + 1] = climbs[i], step
                firsts[count] = i
                count += 1
        return np.asarray(firsts)[:count]
