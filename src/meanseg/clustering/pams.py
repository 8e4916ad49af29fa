"""Path-assigned mean shift (Pooransingh et al., Algorithm 2)."""

from __future__ import annotations

import numpy as np

from meanseg.clustering.ball import Ball, Cloud, Indices, by_frequency, in_turns
from meanseg.clustering.fusing import Ends, fuse, renumber
from meanseg.clustering.protocol import Clustering, Points, Weights
from meanseg.parallel import Executor
from meanseg.settings import Settings


def find_modes(
    points: Points, weights: Weights, settings: Settings, executor: Executor
) -> Clustering:
    """Climb from one unassigned point after another; a path assigns all that its windows hold."""
    window = Ball.around(points, settings)
    cloud = Cloud(window.enter(points), weights, window, executor.stage(0, 0))
    rows = cloud.rows()
    turns = rows.take(_starts(weights, settings.seed))
    owners = np.full(len(rows), -1, np.intc)
    taken = np.zeros(cloud.tree.size, np.uint8)
    places = cloud.points.copy()
    steps, resting = np.zeros(len(rows), np.int64), np.zeros(len(rows), np.uint8)
    rules = window.reach, window.kernel, window.rest, settings.max_iter
    in_turns(
        lambda turn: cloud.search.follow(
            turns, turn, *rules, owners, taken, places, steps, resting
        ),
        len(turns),
        executor.stage(0, 0.95),
    )
    starts, reached = renumber(owners)
    ends = Ends(places[starts], reached.take(rows), int(steps.max()), bool(resting[starts].all()))
    return fuse(ends, cloud, settings, executor.stage(0.95, 1))


def _starts(weights: Weights, seed: int | None) -> Indices:
    """The order in which points may start a path."""
    if seed is None:
        return by_frequency(weights)
    # Whichever points are left, the first of them in this race is that of a random pixel.
    return np.argsort(np.random.default_rng(seed).exponential(size=len(weights)) / weights)
