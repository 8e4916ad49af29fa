"""Blurring mean shift: all points move together (Park, Algorithm 1)."""

from __future__ import annotations

import numpy as np

from meanseg.clustering.ball import Ball, Cloud, lengths
from meanseg.clustering.fusing import Ends, fuse, renumber
from meanseg.clustering.protocol import Clustering, Points, Weights
from meanseg.kernels.clustering import ball_trails
from meanseg.parallel import Executor
from meanseg.settings import Settings


def find_modes(
    points: Points, weights: Weights, settings: Settings, executor: Executor
) -> Clustering:
    """Move all points to their windows' means until a step moves less than the tolerance."""
    window = Ball.around(points, settings)
    tolerance = window.length(settings.tol)
    cloud = Cloud(window.enter(points), weights, window, executor.stage(0, 0))
    trails = ball_trails.Trails(*cloud.points.shape)
    reached = cloud.rows()
    step, share, converged = 0, 0.0, False
    while not converged and step < settings.max_iter:
        step += 1
        count = len(cloud.points)
        before, share = share, share + (0.95 - share) * count / len(points) / (step + 3) ** 0.75
        means, _ = cloud.shift(cloud.points, executor.stage(before, share))
        moves = lengths(means - cloud.points)
        converged = bool((moves * cloud.weights)[moves > window.slack].sum() < tolerance)
        # Points that have met move as one from now on.
        rows = np.arange(count, dtype=np.intc)
        leaders = rows.copy()
        trails.visit(means, rows, step, step, leaders, np.empty_like(rows))
        distinct, merged = renumber(leaders)
        masses = np.bincount(merged, cloud.weights)
        cloud = Cloud(means.take(distinct, axis=0), masses, window, executor.stage(share, share))
        reached = cloud.rows().take(merged).take(reached)
    return fuse(
        Ends(cloud.points, reached, step, converged), cloud, settings, executor.stage(0.95, 1)
    )
