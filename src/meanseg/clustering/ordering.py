"""Sorting rows by one column after another."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meanseg.clustering.base import Points
from meanseg.measure.totals import Groups
from meanseg.parallel import Executor


def ascending(
    columns: Iterable[NDArray[Any]], executor: Executor
) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """The stable order of the rows, and whether each row in it equals the next.

    Unlike in `np.lexsort`, a column sorts only the runs that are still tied. Many bands then cost
    little, and the work can be stopped between them.
    """
    columns = iter(columns)
    keys = next(columns)
    order = keys.argsort(kind="stable")
    tied = keys[order[1:]] == keys[order[:-1]]
    for keys in columns:
        if not tied.any():
            break
        executor.progress(0)
        runs = np.append(0, np.cumsum(~tied))
        places = np.flatnonzero(np.append(tied, False) | np.append(False, tied))
        members = order[places]
        order[places] = members[np.lexsort((keys[members], runs[places]))]
        tied &= keys[order[1:]] == keys[order[:-1]]
    return order, tied


def distinct(points: Points, executor: Executor) -> tuple[Points, Groups]:
    """The distinct points in ascending order, and where each point is among them."""
    if points.shape[1] <= 6 and (points.clip(0, 255).astype(np.uint8) == points).all():
        keys = points @ 256.0 ** np.arange(points.shape[1])[::-1]  # One key sorts far faster.
        order = keys.argsort()
        tied = np.diff(keys[order]) == 0
    else:
        order, tied = ascending(points.T, executor)
    index = np.zeros(len(points), np.int32)
    index[order[1:]] = np.cumsum(~tied)
    return points.take(order[np.append(True, ~tied)], axis=0), index
