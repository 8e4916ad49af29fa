"""How far a method's classes stray from a reference's (Pooransingh et al., section 6.2)."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from meanseg.evaluation.contingency import Contingency, Numbered


class Rates(NamedTuple):
    """In percent. A reference class's rate is the share of it that is not in its matched class."""

    amr: float
    """The average over the reference's classes."""
    max: float
    min: float
    pixels: float
    """The share of all pixels that are mislabelled."""


def mislabelling(reference: NDArray[Any], labels: NDArray[Any]) -> tuple[Rates, NDArray[np.bool_]]:
    """The rates, and which pixels are mislabelled. Those of reference label 0 take no part."""
    valid = reference != 0
    truth, found = Numbered.of(reference, valid), Numbered.of(labels, valid)
    table = Contingency.of(truth, found)
    matched = _match(table)[table.rows] == table.columns
    right = np.bincount(table.rows, table.counts * matched)
    rates = 100 * (table.row_sizes - right) / table.row_sizes
    share = 100 * (table.pixels - right.sum()) / table.pixels

    partners = np.full(truth.bound, -1, np.int32)
    partners[table.row_numbers[table.rows[matched]]] = table.column_numbers[table.columns[matched]]
    wrong = np.zeros(valid.shape, bool)
    wrong[valid] = partners[truth.numbers] != found.numbers
    return Rates(float(rates.mean()), float(rates.max()), float(rates.min()), float(share)), wrong


def _match(table: Contingency) -> NDArray[np.int32]:
    """Each row's column in the one-to-one matching with the largest total overlap.

    The solver must match every row, so each has a spare column of its own, past the real ones.
    """
    height, width = len(table.row_sizes), len(table.column_sizes)
    rows = np.concatenate([table.rows, np.arange(height)], dtype=np.int32)
    columns = np.concatenate([table.columns, width + np.arange(height)], dtype=np.int32)
    gains = np.concatenate([table.counts + 1.0, np.ones(height)])
    matches: NDArray[np.int32]
    _, matches = min_weight_full_bipartite_matching(csr_array((gains, (rows, columns))), True)
    return matches
