"""At most k classes, by DeMenthon's hierarchical mean shift."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from meanseg.clustering.base import Clustering, ColourMethod, Weights
from meanseg.clustering.histogram import Histogram
from meanseg.parallel import Executor

_GROWTH = 1.2
_FINEST_GROWTH = 1.0005
_HALVINGS = 6


class Attempt(NamedTuple):
    """A resolved method's run."""

    method: ColourMethod
    histogram: Histogram
    clustering: Clustering


def narrowed(
    first: Attempt, given: ColourMethod, attempt: Callable[[ColourMethod], Attempt]
) -> Attempt:
    """The hierarchy only merges, so an automatic bandwidth first shrinks until it leaves k."""
    best = first
    for halving in range(1, _HALVINGS + 1):
        if len(best.clustering.modes) >= (given.k or 0):
            break
        trial = attempt(replace(given, bandwidth=float(first.method.bandwidth) / 2**halving))
        best = max(best, trial, key=lambda tried: len(tried.clustering.modes))
    return best


def coarsen(
    found: Clustering, weights: Weights, k: int, method: ColourMethod, executor: Executor
) -> Clustering:
    """Cluster the modes again, at a growing bandwidth, until k remain.

    A bandwidth that leaves fewer than k is taken back and approached more slowly. Classes that
    only merge all at once can still leave fewer; then the most that was seen is returned.
    """
    lengths = {n: v for n, v in method.parameters.items() if n in ("bandwidth", "h", "tol", "fuse")}
    best: Clustering | None = None
    scale, growth = 1.0, _GROWTH
    while len(found.modes) > k:
        wider = replace(method, **{name: scale * growth * v for name, v in lengths.items()})
        masses = np.bincount(found.classes, weights).astype(np.int64)
        level = wider.cluster(found.modes, masses, executor)
        level = replace(found, classes=level.classes[found.classes], modes=level.modes)
        if len(level.modes) >= k:
            found, scale = level, scale * growth
            continue
        if best is None or len(level.modes) > len(best.modes):
            best = level
        growth = math.sqrt(growth)
        if growth < _FINEST_GROWTH:
            return best
    return found
