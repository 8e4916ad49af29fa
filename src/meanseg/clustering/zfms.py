"""Zhang's neighbourhood-consistency mean shift, reconstructed from Pooransingh et al.'s summary."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from meanseg.clustering.ball import Ball, Cloud, by_frequency
from meanseg.clustering.fusing import renumber
from meanseg.clustering.gms import climb_cloud
from meanseg.clustering.protocol import Clustering, Points, Weights
from meanseg.parallel import Executor
from meanseg.settings import Settings


def find_modes(
    points: Points, weights: Weights, settings: Settings, executor: Executor
) -> Clustering:
    """Gather the points into subsets of a quarter of the bandwidth, and let their centres climb."""
    window = Ball.around(points, settings)
    points = window.enter(points)
    cloud = Cloud(points, weights, window, executor.stage(0, 0))
    leaders = cloud.cover(
        by_frequency(weights), window.bandwidth / 4, False, executor.stage(0, 0.4)
    )
    _, subsets = renumber(leaders)
    masses = np.bincount(subsets, weights)
    sums = np.column_stack([np.bincount(subsets, weights * column) for column in points.T])
    centres = Cloud(sums / masses[:, None], masses, window, executor.stage(0.4, 0.4))
    result = climb_cloud(centres, settings, executor.stage(0.4, 1))
    return replace(result, classes=result.classes.take(subsets))
