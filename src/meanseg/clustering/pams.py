"""Path-assigned mean shift (Pooransingh et al., Algorithm 2)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from meanseg.clustering.ball import Ball, Cloud, Indices, by_frequency, in_turns
from meanseg.clustering.ball_method import BallMethod
from meanseg.clustering.base import Clustering, Points, Weights
from meanseg.clustering.fusing import Ends, fuse, renumber
from meanseg.options import Interval, option
from meanseg.parallel import Executor


@dataclass(frozen=True, kw_only=True)
class PathAssignedMeanShift(BallMethod):
    """A climb takes along every point that its windows hold."""

    name = "pams"

    seed: int | None = option(None, Interval(0, whole=True))

    def find_modes(self, points: Points, weights: Weights, executor: Executor) -> Clustering:
        """Climb from one unassigned point after another."""
        window = Ball.around(points, self.bandwidth, self.kernel)
        cloud = Cloud(window.enter(points), weights, window, executor.stage(0, 0))
        rows = cloud.rows()
        turns = rows.take(_starts(weights, self.seed))
        owners = np.full(len(rows), -1, np.intc)
        taken = np.zeros(cloud.tree.size, np.uint8)
        places = cloud.points.copy()
        steps, resting = np.zeros(len(rows), np.int64), np.zeros(len(rows), np.uint8)
        rules = window.reach, window.kernel, window.rest, self.max_iter
        in_turns(
            lambda turn: cloud.search.follow(
                turns, turn, *rules, owners, taken, places, steps, resting
            ),
            len(turns),
            executor.stage(0, 0.95),
        )
        starts, reached = renumber(owners)
        ends = Ends(
            places[starts], reached.take(rows), int(steps.max()), bool(resting[starts].all())
        )
        return fuse(ends, cloud, self, executor.stage(0.95, 1))


def _starts(weights: Weights, seed: int | None) -> Indices:
    """The order in which points may start a path."""
    if seed is None:
        return by_frequency(weights)
    # Whichever points are left, the first of them in this race is that of a random pixel.
    return np.argsort(np.random.default_rng(seed).exponential(size=len(weights)) / weights)
