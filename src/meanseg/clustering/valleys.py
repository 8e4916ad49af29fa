"""Which modes are parted by a real valley in the density, and which only by a ripple."""

from __future__ import annotations

import numpy as np

from meanseg.clustering.base import Points, Weights
from meanseg.kernels.clustering import valleys
from meanseg.measure.totals import Groups, groups_of


def join_shallow(
    points: Points, weights: Weights, classes: Groups, radius: float, depth: float
) -> Groups:
    """Join classes unless a deep valley parts them, as in ToMATo (Chazal et al., 2013).

    The density at a point is a biweight kernel's sum over the points within `radius`. Two classes
    meet where they have points that close, at a saddle as high as the lower of the two densities.
    Time follows the pairs within `radius` on the widest axis, so put dense points in cells first.

    Parameters
    ----------
    points, weights
        n x d coordinates, and what each counts for.
    classes
        Each point's class, from 0, with none empty. Each point may be a class of its own.
    radius
        The kernel's reach.
    depth
        A valley is deep if its saddle is under this share of the lower peak.

    Returns
    -------
    ndarray
        For each class, its group, from 0.

    Examples
    --------
    >>> points = np.array([[0.0], [1], [2], [9]])
    >>> join_shallow(points, np.array([9, 5, 8, 3]), np.int32([0, 0, 1, 2]), 1.5, 0.1).tolist()
    [0, 0, 1]
    """
    axes = points.T / radius
    axes = axes[np.ptp(axes, axis=1).argsort()[::-1]]
    order = axes[0].argsort(kind="stable")
    axes, classes = axes.take(order, 1), classes[order]
    density, borders = valleys.density_and_borders(axes, weights[order].astype(float), classes)
    return groups_of(valleys.join(borders, density, classes, classes.max() + 1, depth))
