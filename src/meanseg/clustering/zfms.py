"""Zhang's neighbourhood-consistency mean shift, reconstructed from Pooransingh et al.'s summary."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from meanseg.clustering.ball import Ball, Cloud, by_frequency
from meanseg.clustering.ball_method import BallMethod
from meanseg.clustering.base import Clustering, Points, Weights
from meanseg.clustering.fusing import renumber
from meanseg.clustering.gms import climb_cloud
from meanseg.parallel import Executor


@dataclass(frozen=True, kw_only=True)
class ZhangMeanShift(BallMethod):
    """Only the centres of small subsets climb."""

    name = "zfms"

    def find_modes(self, points: Points, weights: Weights, executor: Executor) -> Clustering:
        """Gather the points into subsets of a quarter of the bandwidth, and climb from those."""
        window = Ball.around(points, self.bandwidth, self.kernel)
        points = window.enter(points)
        cloud = Cloud(points, weights, window, executor.stage(0, 0))
        leaders = cloud.cover(
            by_frequency(weights), window.bandwidth / 4, False, executor.stage(0, 0.4)
        )
        _, subsets = renumber(leaders)
        masses = np.bincount(subsets, weights)
        sums = np.column_stack([np.bincount(subsets, weights * column) for column in points.T])
        centres = Cloud(sums / masses[:, None], masses, window, executor.stage(0.4, 0.4))
        result = climb_cloud(centres, self, executor.stage(0.4, 1))
        return replace(result, classes=result.classes.take(subsets))
