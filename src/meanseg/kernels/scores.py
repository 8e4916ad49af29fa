# cython: infer_types=True
"""The pixel passes behind the scores, and the mutual information that chance gives."""

import cython
import numpy as np
from cython.cimports.libc.math import log
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t, uint16_t

Sample = cython.fused_type(uint8_t, uint16_t, cython.float, cython.double)

# Overlaps this much rarer than the likeliest cannot change a sum in double precision.
NEGLIGIBLE = cython.declare(cython.double, 1e-18)


def overlaps(
    first: cython.const[int32_t][::1],
    second: cython.const[int32_t][::1],
    rows: cython.Py_ssize_t,
    columns: cython.Py_ssize_t,
) -> np.ndarray:
    """How often each pair of numbers occurs: rows x columns."""
    counts = np.zeros((rows, columns), np.int64)
    count: int64_t[:, ::1] = counts
    i: cython.Py_ssize_t
    with cython.nogil:
        for i in range(first.shape[0]):
            count[first[i], second[i]] += 1
    return counts


def sums(
    numbers: cython.const[int32_t][::1],
    samples: cython.const[Sample][:, ::1],
    classes: cython.Py_ssize_t,
) -> np.ndarray:
    """The sum of the n x C samples that carry each number: classes x C."""
    totals = np.zeros((classes, samples.shape[1]))
    total: cython.double[:, ::1] = totals
    i: cython.Py_ssize_t
    k: cython.Py_ssize_t
    with cython.nogil:
        for i in range(numbers.shape[0]):
            for k in range(samples.shape[1]):
                total[numbers[i], k] += samples[i, k]
    return totals


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _expected_term(a: cython.double, b: cython.double, n: cython.double) -> cython.double:
    """The mean of k log(k n / (a b)) over the hypergeometric overlap k of classes of a and b.

    It walks both ways from the likeliest k by the ratios of neighbouring probabilities, so it
    needs no factorials, and takes steps in proportion to the deviation of k, not to its range.
    """
    per_expected: cython.double = n / (a * b)
    likeliest: cython.double = cython.cast(int64_t, (a + 1) * (b + 1) / (n + 2))
    mass: cython.double = 0
    total: cython.double = 0
    k: cython.double = likeliest
    weight: cython.double = 1
    while weight > NEGLIGIBLE:
        mass += weight
        total += weight * k * log(max(k, 1) * per_expected)
        weight *= (a - k) * (b - k) / ((k + 1) * (n - a - b + k + 1))
        k += 1
    k, weight = likeliest, 1
    while weight > NEGLIGIBLE:
        weight *= k * (n - a - b + k) / ((a - k + 1) * (b - k + 1))
        k -= 1
        mass += weight
        total += weight * k * log(max(k, 1) * per_expected)
    return total / mass


def expected_information(
    row_sizes: cython.const[int64_t][::1],
    row_repeats: cython.const[int64_t][::1],
    column_sizes: cython.const[int64_t][::1],
    column_repeats: cython.const[int64_t][::1],
    n: cython.double,
) -> float:
    """The mean mutual information, in nats, of random partitions with classes of these sizes."""
    total: cython.double = 0
    i: cython.Py_ssize_t
    j: cython.Py_ssize_t
    with cython.nogil:
        for i in range(row_sizes.shape[0]):
            for j in range(column_sizes.shape[0]):
                term = _expected_term(row_sizes[i], column_sizes[j], n)
                total += term * row_repeats[i] * column_repeats[j]
    return total / n
