"""The pixels that take part, without their places: from an array, a file's blocks or many files."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from meanseg.image import ArrayImage, Image, Range, StreamedVolume, Window
from meanseg.parallel import Executor

T = TypeVar("T")

CHUNK_VALUES = 3 * 2**14
"""Work in floating point goes by chunks of this many samples, which stay in the cache."""
THREAD_VALUES = 3 * 2**18
"""Fewer samples than this are not worth a thread."""


@dataclass(frozen=True)
class Samples:
    """Pixels as rows."""

    values: NDArray[Any]
    """n x C, in the image's own type."""
    range: Range | None
    weights: NDArray[np.int64] | None = None
    """How many pixels each row stands for; None means one."""
    is_scene: bool = False
    """Whether they are of a georeferenced image, whose bands need not be colours."""

    @classmethod
    def of(cls, image: ArrayImage) -> Samples:
        return cls(image.values, image.range, None, bool(image.metadata.georeference))

    def __getitem__(self, rows: slice | NDArray[Any]) -> Samples:
        weights = None if self.weights is None else self.weights[rows]
        return Samples(self.values[rows], self.range, weights, self.is_scene)

    def chunks(self) -> Iterator[Samples]:
        return (self[rows] for rows in chunks_of(self.values))


def chunks_of(values: NDArray[Any]) -> Iterator[slice]:
    """Slices that cut n x C values into cache-sized runs."""
    step = max(256, CHUNK_VALUES // values.shape[1])
    return (slice(start, start + step) for start in range(0, len(values), step))


def in_threads(work: Callable[[slice], T], values: NDArray[Any], executor: Executor) -> list[T]:
    """Run `work` on a slice of the rows per thread, if there are enough for several."""
    return executor.split(work, len(values), THREAD_VALUES // values.shape[1])


class SampleSource(Protocol):
    """Samples that can be gone through in parts, any number of times."""

    def map(self, work: Callable[[Samples], T]) -> Iterable[T]:
        """The result of `work` for each part. Parts may be empty, and `work` must pickle."""


@dataclass(frozen=True)
class InMemory:
    """Samples at hand, in a part per thread."""

    samples: Samples
    executor: Executor

    def map(self, work: Callable[[Samples], T]) -> Iterable[T]:
        return in_threads(lambda rows: work(self.samples[rows]), self.samples.values, self.executor)


class Loader(NamedTuple):
    """Blocks that can be loaded anywhere, as often as needed: a window, or a file's pages."""

    blocks: Callable[[], Iterable[ArrayImage]]
    load: float = 0
    """The share of the memory allowance that working on one of them takes."""


@dataclass(frozen=True)
class OnDemand:
    """Samples that are loaded for each pass, so that memory does not limit their number."""

    loaders: Sequence[Loader]
    executor: Executor
    conform: Callable[[Samples], Samples] | None = None
    """Gives blocks of different files one type and one unit."""

    def map(self, work: Callable[[Samples], T]) -> Iterator[T]:
        on_loader = partial(_on_blocks, work, self.conform)
        for results in self.executor.distribute(on_loader, self.loaders, lambda each: each.load):
            yield from results


def samples_of(image: Image, executor: Executor) -> SampleSource:
    """The valid pixels of any image."""
    if isinstance(image, ArrayImage):
        return InMemory(Samples.of(image), executor)
    return OnDemand(loaders_of(image), executor)


def loaders_of(image: Image) -> list[Loader]:
    planes = image.slices if isinstance(image, StreamedVolume) else [image]
    return [Loader(partial(_read, plane, window)) for plane in planes for window in plane.windows]


def _read(image: Image, window: Window) -> list[ArrayImage]:
    return [image.read(window)]


def _on_blocks(
    work: Callable[[Samples], T], conform: Callable[[Samples], Samples] | None, loader: Loader
) -> list[T]:
    each = map(Samples.of, loader.blocks())
    return [work(conform(samples) if conform else samples) for samples in each]
