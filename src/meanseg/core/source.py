"""Where pixels come from: an array, the tiles of a file, or many files."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from meanseg.image import ArrayImage, Range
from meanseg.parallel import Executor

T = TypeVar("T")

CHUNK_VALUES = 3 * 2**14
"""Work in floating point goes by chunks of this many samples, which stay in the cache."""
THREAD_VALUES = 3 * 2**18
"""Fewer samples than this are not worth a thread."""


@dataclass(frozen=True)
class Samples:
    """Pixels that take part, without their places."""

    values: NDArray[Any]
    """n x C, in the picture's own type."""
    range: Range | None
    weights: NDArray[np.int64] | None = None
    """How many pixels each row stands for; None means one."""

    @classmethod
    def of(cls, picture: ArrayImage) -> Samples:
        values = picture.pixels.reshape(-1, picture.channels)
        if picture.valid is not None:
            values = values.compress(picture.valid.reshape(-1), axis=0)
        return cls(values, picture.range)

    def __getitem__(self, rows: slice) -> Samples:
        weights = None if self.weights is None else self.weights[rows]
        return Samples(self.values[rows], self.range, weights)

    def chunks(self) -> Iterator[Samples]:
        return (self[rows] for rows in chunks_of(self.values))


def chunks_of(values: NDArray[Any]) -> Iterator[slice]:
    """Slices that cut n x C values into cache-sized runs."""
    step = max(256, CHUNK_VALUES // values.shape[1])
    return (slice(start, start + step) for start in range(0, len(values), step))


def in_threads(work: Callable[[slice], T], values: NDArray[Any], executor: Executor) -> list[T]:
    """Run `work` on a slice of the rows per thread, if there are enough for several."""
    return executor.split(work, len(values), THREAD_VALUES // values.shape[1])


class Source(Protocol):
    """Pixels that can be gone through in parts, any number of times."""

    def map(self, work: Callable[[Samples], T]) -> Iterable[T]:
        """The result of `work` for each part. Parts may be empty, and `work` must pickle."""


@dataclass(frozen=True)
class InMemory:
    """Samples at hand, in a part per thread."""

    samples: Samples
    executor: Executor

    def map(self, work: Callable[[Samples], T]) -> Iterable[T]:
        return in_threads(lambda rows: work(self.samples[rows]), self.samples.values, self.executor)
