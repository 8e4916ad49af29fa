"""What a method is given and what it returns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from meanseg.image import ArrayImage
from meanseg.parallel import Executor
from meanseg.settings import Settings

Points = NDArray[np.float64]
"""n x d coordinates, C-contiguous."""
Weights = NDArray[np.int64]
"""How many pixels each point stands for."""
Classes = NDArray[np.int32]


@dataclass(frozen=True)
class Clustering:
    """The classes of weighted points."""

    classes: Classes
    """Each point's class, from 0. No class is empty."""
    modes: Points
    """Where each class came to rest."""
    iterations: int
    converged: bool


class ColourMethod(Protocol):
    """A module that clusters weighted points, and never sees a pixel."""

    def find_modes(
        self, points: Points, weights: Weights, settings: Settings, executor: Executor
    ) -> Clustering:
        """Ball methods get distinct points in ascending order. `settings` are resolved."""


@dataclass(frozen=True)
class Split:
    """A picture in connected pieces, and how to group them into regions."""

    pieces: NDArray[np.int32]
    """H x W piece numbers from 1, none unused; 0 where a pixel takes no part."""
    iterations: int
    converged: bool
    cut: Callable[[Settings], Classes] | None = None
    """Gives the region, from 0, of pieces 1, 2, ... Without it each piece is a region."""


class SpatialMethod(Protocol):
    """A module that looks at where pixels are, as well as at their colours."""

    def split(self, picture: ArrayImage, settings: Settings, executor: Executor) -> Split:
        """`settings` are resolved; `picture.range` is None only for data in its own units."""
