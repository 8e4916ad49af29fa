"""The merges of a picture's superpixels, in order, and the regions at any point of that order."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from meanseg.clustering.protocol import Classes
from meanseg.settings import Settings


@dataclass(frozen=True)
class Tree:
    """Each merge gives a region, named by one of its superpixels, to another."""

    superpixels: int
    merges: NDArray[np.int32]
    """m x 2: the region that is kept and the one that joins it, from first to last."""
    natural: int
    """The number of regions at the scale where people draw them."""

    @classmethod
    def of(cls, superpixels: int, merges: NDArray[np.int32], heights: NDArray[np.float32]) -> Tree:
        """No merge is lower than those that it builds on; the natural scale is height 0."""
        natural = superpixels - int(np.count_nonzero(heights < 0))
        return cls(superpixels, merges[np.argsort(heights, kind="stable")], natural)

    def cut(self, settings: Settings) -> Classes:
        """The region, from 0, of each superpixel."""
        kept, gone = self.merges[: max(self.superpixels - self._count(settings), 0)].T
        hosts = np.arange(self.superpixels, dtype=np.int32)
        hosts[gone] = kept
        while not np.array_equal(hosts, further := hosts[hosts]):
            hosts = further
        numbers = (hosts == np.arange(self.superpixels)).cumsum(dtype=np.int32) - 1
        regions: Classes = numbers[hosts]
        return regions

    def _count(self, settings: Settings) -> int:
        """Detail goes by equal ratios from two regions to the natural scale, and on to all."""
        if settings.k:
            return settings.k
        islands = self.superpixels - len(self.merges) - 1
        natural, finest = self.natural - islands, self.superpixels - islands
        levels = np.log([min(2, natural), natural, finest])
        return islands + round(float(np.exp(np.interp(settings.detail, (0, 0.5, 1), levels))))
