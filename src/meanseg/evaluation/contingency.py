"""The table of overlaps between two labellings, from which every score follows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from meanseg.errors import InputError
from meanseg.kernels import scores as kernels

Counts = NDArray[np.int64]

_SMALL_TABLE = 1 << 16
_SUMMED_AS_THEY_ARE = (np.uint8, np.uint16, np.float32, np.float64)


class Numbered(NamedTuple):
    """A labelling as numbers below `bound`, some of which may be unused."""

    numbers: NDArray[np.int32]
    bound: int

    @classmethod
    def of(cls, labels: NDArray[Any], valid: NDArray[np.bool_] | None = None) -> Numbered:
        """Number the valid integer labels, flat, keeping their order."""
        labels = labels.ravel() if valid is None else labels[valid]
        if not labels.size:
            raise InputError("no pixel can be scored: all are void or masked")
        top = int(labels.max())
        if labels.min() >= 0 and top < max(len(labels), _SMALL_TABLE):
            return cls(np.ascontiguousarray(labels, np.int32), top + 1)
        values, numbers = np.unique(labels, return_inverse=True)
        return cls(numbers.astype(np.int32), len(values))

    def sums(self, samples: NDArray[Any]) -> NDArray[np.float64]:
        """The sum of the n x C samples that carry each number."""
        kind = samples.dtype if samples.dtype in _SUMMED_AS_THEY_ARE else np.float64
        return np.asarray(
            kernels.sums(self.numbers, np.ascontiguousarray(samples, kind), self.bound)
        )


@dataclass(frozen=True)
class Contingency:
    """The pairs of classes that overlap. Classes are numbered from 0 by label; none is empty."""

    rows: Counts
    """Each pair's class in the first labelling."""
    columns: Counts
    """Its class in the second."""
    counts: Counts
    """The pixels that the two share."""
    row_sizes: Counts
    column_sizes: Counts
    row_numbers: Counts
    """The number that each row has in its `Numbered`."""
    column_numbers: Counts

    @classmethod
    def of(cls, first: Numbered, second: Numbered) -> Contingency:
        """Memory follows the pixels, however many classes there are."""
        if first.bound * second.bound <= max(len(first.numbers), _SMALL_TABLE):
            table = kernels.overlaps(first.numbers, second.numbers, first.bound, second.bound)
            pairs = np.flatnonzero(table)
            counts = table.ravel()[pairs]
        else:
            codes = first.numbers.astype(np.int64) * second.bound + second.numbers
            pairs, counts = np.unique(codes, return_counts=True)
        rows, row_sizes, row_numbers = _margin(pairs // second.bound, counts)
        columns, column_sizes, column_numbers = _margin(pairs % second.bound, counts)
        return cls(rows, columns, counts, row_sizes, column_sizes, row_numbers, column_numbers)

    @property
    def pixels(self) -> int:
        return int(self.row_sizes.sum())

    @property
    def agrees(self) -> bool:
        """Whether the two labellings are the same partition."""
        return len(self.counts) == len(self.row_sizes) == len(self.column_sizes)


def _margin(numbers: Counts, counts: Counts) -> tuple[Counts, Counts, Counts]:
    """Each pair's class without gaps, the classes' sizes, and their former numbers."""
    sizes = np.bincount(numbers, counts).astype(np.int64)
    used = np.flatnonzero(sizes)
    return (np.cumsum(sizes > 0) - 1)[numbers], sizes[used], used
