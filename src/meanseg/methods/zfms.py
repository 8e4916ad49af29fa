"""Zhang's neighbourhood-consistency mean shift, reconstructed from Pooransingh et al.'s summary."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from meanseg.crew import Crew
from meanseg.methods.ball import Cloud, Window, by_frequency
from meanseg.methods.fusing import renumber
from meanseg.methods.gms import climb_cloud
from meanseg.methods.protocol import Climb, Points, Weights
from meanseg.settings import Settings


def climb(points: Points, weights: Weights, settings: Settings, crew: Crew) -> Climb:
    """Gather the points into subsets of a quarter of the bandwidth, and let their centres climb."""
    window = Window.around(points, settings)
    points = window.enter(points)
    cloud = Cloud(points, weights, window, crew.stage(0, 0))
    leaders = cloud.cover(by_frequency(weights), window.bandwidth / 4, False, crew.stage(0, 0.4))
    _, subsets = renumber(leaders)
    masses = np.bincount(subsets, weights)
    sums = np.column_stack([np.bincount(subsets, weights * column) for column in points.T])
    centres = Cloud(sums / masses[:, None], masses, window, crew.stage(0.4, 0.4))
    result = climb_cloud(centres, settings, crew.stage(0.4, 1))
    return replace(result, classes=result.classes.take(subsets))
