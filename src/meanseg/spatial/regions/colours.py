"""The colour model: mean shift finds a picture's colours, and counting finds which go together.

A zebra is black and white, and grass is many greens. Classes that often lie a few pixels apart
belong to one surface, however unlike they are.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from meanseg.clustering import grid
from meanseg.kernels.spatial import region_colours
from meanseg.parallel import Executor
from meanseg.settings import Settings
from meanseg.spatial.regions.view import Mask, sample_places

Table = NDArray[np.float32]

COLOURS = 32
GRADES = 3
"""Each colour comes in three classes: smooth, middling and rough."""
CLASSES = COLOURS * GRADES

_SAMPLE = 4000
# A few steps draw the sample into modes. More would drain the even slopes of skies and shadows.
_CLIMB = Settings("mspp", h=3.0, kappa=0.0, tol=1e-3, max_iter=5)
_PRIOR = 0.02
"""The count that every pair of classes starts with."""


@dataclass(frozen=True)
class ColourModel:
    """Each pixel's class, from which its colour is `class // GRADES`."""

    classes: NDArray[np.uint8]
    valid: Mask
    steps: int
    spread: float
    """The standard deviation of the picture's chroma: 0 if it is grey."""

    @classmethod
    def of(cls, lab: Table, roughness: Table, valid: Mask) -> ColourModel:
        """For 3 x H x W colours, and their roughness at half that size."""
        rows, columns = np.divmod(sample_places(valid, valid.size, _SAMPLE), valid.shape[1])
        points = np.ascontiguousarray(lab[:, rows, columns].T, np.float64)
        climb = grid.find_modes(points, np.ones(len(points), np.int64), _CLIMB, Executor())
        picks = region_colours.spread_out(climb.modes, np.bincount(climb.classes), COLOURS)
        modes = np.ascontiguousarray(climb.modes[picks].T, np.float32)
        ranked = np.sort(roughness[rows // 2, columns // 2])
        grades = np.zeros(roughness.shape, np.uint8)
        for grade in range(1, GRADES):
            grades += roughness > ranked[len(ranked) * grade // GRADES]
        classes = region_colours.classify(lab, modes, grades, GRADES)
        spread = float(np.hypot(points[:, 1].std(), points[:, 2].std()))
        return cls(classes, valid, climb.iterations, spread)

    def pairs(self, reach: int) -> Table:
        """How often each two classes lie `reach` pixels apart."""
        counts = region_colours.count_pairs(self.classes, self.valid.view(np.uint8), CLASSES, reach)
        table: Table = np.add(counts, _PRIOR, dtype=np.float32)
        return table


def by_colour(counts: Table) -> Table:
    """Add up the grades of each colour in a table with a column for each class."""
    total: Table = reduce(np.add, (counts[:, grade::GRADES] for grade in range(GRADES)))
    return total


def colour_pairs(pairs: Table) -> Table:
    """Pairs of classes as pairs of colours."""
    return np.ascontiguousarray(by_colour(by_colour(pairs).T))


def add_company(counts: Table, pairs: Table, company: Table) -> None:
    """Add to `company` what is usually found near the pixels that each row of `counts` has."""
    region_colours.diffuse(counts, pairs / pairs.sum(axis=1, keepdims=True), company)


def surprise(pairs: Table) -> Table:
    """For each two classes: high if their colours meet less often than chance would have it."""
    together = colour_pairs(pairs)
    totals = together.sum(axis=0)
    by_chance = np.outer(totals, totals) / totals.sum()
    table: Table = np.log1p(5 * by_chance / together).repeat(GRADES, 0).repeat(GRADES, 1)
    return table
