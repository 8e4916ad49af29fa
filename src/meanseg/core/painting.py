"""The last pass: a label for every pixel, and totals for every label."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meanseg.core.bins import Labels, Paint, pixel_totals
from meanseg.core.form import Form
from meanseg.core.source import Samples, chunks_of, in_threads
from meanseg.core.summary import Rows
from meanseg.image import ArrayImage
from meanseg.kernels.clustering import levels
from meanseg.kernels.clustering.rows import add_rows
from meanseg.parallel import Executor


@dataclass(frozen=True)
class Painter:
    """Labels samples by their colour alone, so it serves any part of any picture alike."""

    paint: Paint
    dtype: np.dtype[Any]

    def label(self, values: NDArray[Any], executor: Executor) -> Labels:
        """The labels of n x C samples."""
        labels = np.empty(len(values), self.dtype)
        in_threads(lambda rows: self.paint(values[rows], labels[rows]), values, executor)
        return labels


def spread(labels: Labels, picture: ArrayImage) -> Labels:
    """The labels of a picture's valid pixels in their places: H x W, with 0 elsewhere."""
    if picture.valid is None:
        return labels.reshape(picture.shape)
    placed = np.zeros(picture.shape, labels.dtype)
    placed[picture.valid] = labels
    return placed


def measure(labels: NDArray[np.integer[Any]], samples: Samples, form: Form, count: int) -> Rows:
    """The pixel count and fixed-point sums of labels 0 to `count`, given one for each sample."""
    totals = np.zeros((count + 1, form.columns), np.int64)
    if form.dtype == np.uint8:
        levels.total_by_label(samples.values, labels, totals)
        return totals
    for chunk in chunks_of(samples.values):
        add_rows(totals, labels[chunk].astype(np.int32), pixel_totals(samples[chunk], form))
    return totals


def recolour(
    labels: NDArray[np.integer[Any]], table: NDArray[Any], executor: Executor
) -> NDArray[Any]:
    """`table[labels]` for H x W labels, without the 64-bit copy of them that NumPy would make."""
    flat, table = labels.reshape(-1, 1), np.ascontiguousarray(table)
    result = np.empty((len(flat), *table.shape[1:]), table.dtype)

    def fill(rows: slice) -> None:
        for chunk in chunks_of(flat[rows]):
            table.take(flat[rows][chunk, 0], axis=0, out=result[rows][chunk], mode="clip")

    in_threads(fill, flat, executor)
    return result.reshape(*labels.shape, *table.shape[1:])
