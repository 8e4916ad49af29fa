"""Blurring mean shift: all points move together (Park, Algorithm 1)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from meanseg.clustering.ball import Ball, Cloud, lengths
from meanseg.clustering.ball_method import BallMethod
from meanseg.clustering.base import Clustering, Points, Weights, tolerance
from meanseg.clustering.fusing import Ends, fuse, renumber
from meanseg.kernels.clustering import ball_trails
from meanseg.options import LENGTH, Auto, option
from meanseg.parallel import Executor


@dataclass(frozen=True, kw_only=True)
class BlurringMeanShift(BallMethod):
    """The data move with the climbs."""

    name = "meanshift"

    tol: float | Auto = option("auto", LENGTH)

    def with_bandwidth(self, bandwidth: float, pixels: int, *, whole: bool = True) -> Self:
        method = super().with_bandwidth(bandwidth, pixels, whole=whole)
        return method.with_options(tol=tolerance(self.tol, bandwidth, pixels))

    def find_modes(self, points: Points, weights: Weights, executor: Executor) -> Clustering:
        """Move all points to their windows' means until a step moves less than the tolerance."""
        window = Ball.around(points, self.bandwidth, self.kernel)
        tol = window.length(float(self.tol)) or math.ulp(0)  # No step is shorter than 0.
        cloud = Cloud(window.enter(points), weights, window, executor.stage(0, 0))
        trails = ball_trails.Trails(*cloud.points.shape)
        reached = cloud.rows()
        step, share, converged = 0, 0.0, False
        while not converged and step < self.max_iter:
            step += 1
            count = len(cloud.points)
            before, share = share, share + (0.95 - share) * count / len(points) / (step + 3) ** 0.75
            means, _ = cloud.shift(cloud.points, executor.stage(before, share))
            moves = lengths(means - cloud.points)
            converged = bool((moves * cloud.weights)[moves > window.slack].sum() < tol)
            # Points that have met move as one from now on.
            rows = np.arange(count, dtype=np.intc)
            leaders = rows.copy()
            trails.visit(means, rows, step, step, leaders, np.empty_like(rows))
            distinct, merged = renumber(leaders)
            masses = np.bincount(merged, cloud.weights)
            cloud = Cloud(
                means.take(distinct, axis=0), masses, window, executor.stage(share, share)
            )
            reached = cloud.rows().take(merged).take(reached)
        return fuse(
            Ends(cloud.points, reached, step, converged), cloud, self, executor.stage(0.95, 1)
        )
