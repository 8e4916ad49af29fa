"""The last step of every ball method: modes that lie close together become one class."""

from __future__ import annotations

from itertools import chain
from typing import NamedTuple

import numpy as np

from meanseg.clustering.ball import Cloud, Indices, Reals
from meanseg.clustering.ball_method import BallMethod
from meanseg.clustering.base import Clustering, Points
from meanseg.clustering.ordering import ascending
from meanseg.parallel import Executor

_BITS = 34
"""Weights and coordinates are compared to this many bits, so that rounding breaks no tie."""


class Ends(NamedTuple):
    """Where climbs came to rest."""

    modes: Points
    reached: Indices
    """Each point's row of `modes`."""
    iterations: int
    converged: bool


def fuse(ends: Ends, cloud: Cloud, method: BallMethod, executor: Executor) -> Clustering:
    """By falling window weight in `cloud`, keep each mode or join it to the nearest one kept."""
    window = cloud.window
    _, weights = cloud.shift(ends.modes, executor.stage(0, 0.5))
    radius = window.length(float(method.fuse))
    executor = executor.stage(0.5, 1)
    turns = ranking(ends.modes / window.bandwidth, weights, executor)
    leaders = Cloud(ends.modes, weights, window, executor).cover(turns, radius, True, executor)
    kept = turns[leaders[turns] == turns]
    numbers = np.empty(len(leaders), np.int32)
    numbers[kept] = np.arange(len(kept))
    classes = numbers.take(leaders).take(ends.reached)
    return Clustering(classes, window.leave(ends.modes[kept]), ends.iterations, ends.converged)


def ranking(modes: Points, weights: Reals, executor: Executor) -> Indices:
    """Indices by falling weight, and then by ascending coordinates."""
    fractions, exponents = np.frexp(weights)
    heaviest_first = -np.ldexp(np.rint(fractions * 2**_BITS), exponents)
    coordinates = (np.rint(column * 2**_BITS) for column in modes.T)
    return ascending(chain([heaviest_first], coordinates), executor)[0]


def renumber(leaders: Indices) -> tuple[Indices, Indices]:
    """The points that lead themselves, and the place among those of each point's leader."""
    leading = leaders == np.arange(len(leaders))
    return np.flatnonzero(leading), (np.cumsum(leading) - 1).take(leaders)
