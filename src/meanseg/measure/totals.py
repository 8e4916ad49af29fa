"""Totals: rows of a pixel count and fixed-point sums. As integers, they add in any order."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from meanseg.kernels.clustering import levels, rows
from meanseg.sample_info import SampleInfo
from meanseg.samples import Samples, chunks_of

Rows = NDArray[np.int64]
Groups = NDArray[np.int32]
"""For each row of some table, the number of the group that it belongs to."""


def groups_of(keys: NDArray[np.integer[Any]]) -> Groups:
    """Number small keys, none negative, from 0 without gaps and in their order."""
    groups: Groups = ((np.bincount(keys) > 0).cumsum(dtype=np.int32) - 1)[keys]
    return groups


def pixel_totals(samples: Samples, info: SampleInfo, *more: Rows) -> Rows:
    """For each sample: its pixel count, then its fixed-point channels and `more`, times that."""
    totals: Rows = rows.weigh([*info.fixed(samples.values), *more], samples.weights)
    return totals


def label_totals(
    labels: NDArray[np.integer[Any]], samples: Samples, info: SampleInfo, count: int
) -> Rows:
    """The totals of labels 0 to `count`, given one for each sample."""
    totals = np.zeros((count + 1, info.columns), np.int64)
    if info.dtype == np.uint8:
        levels.total_by_label(samples.values, labels, totals)
        return totals
    for chunk in chunks_of(samples.values):
        rows.add_rows(totals, labels[chunk].astype(np.int32), pixel_totals(samples[chunk], info))
    return totals


def group_totals(groups: Groups, totals: Rows, count: int) -> Rows:
    """The sums of the rows of `totals` in each of `count` groups."""
    result = np.zeros((count, totals.shape[1]), np.int64)
    rows.add_rows(result, groups, totals)
    return result
