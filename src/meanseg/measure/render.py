"""Giving each pixel the entry of a table at its label: a colour, or another label."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meanseg.blocks import Raster, map_blocks
from meanseg.image import Window
from meanseg.parallel import Executor
from meanseg.samples import chunks_of, in_threads


def relabel(
    labels: Raster, table: NDArray[Any], windows: list[Window], executor: Executor
) -> Raster:
    """`table[labels]`, block by block."""
    if isinstance(labels, np.ndarray):
        return look_up(labels, table, executor)

    def on_block(window: Window, executor: Executor) -> tuple[NDArray[Any], None]:
        return look_up(labels.read(window), table, executor), None

    return map_blocks(on_block, windows, replace(executor, cluster=None), labels.slices)[0]


def look_up(labels: NDArray[Any], table: NDArray[Any], executor: Executor) -> NDArray[Any]:
    """`table[labels]`, without the 64-bit copy of the labels that NumPy would make."""
    flat, table = labels.reshape(-1, 1), np.ascontiguousarray(table)
    result = np.empty((len(flat), *table.shape[1:]), table.dtype)

    def fill(rows: slice) -> None:
        for chunk in chunks_of(flat[rows]):
            table.take(flat[rows][chunk, 0], axis=0, out=result[rows][chunk], mode="clip")

    in_threads(fill, flat, executor)
    return result.reshape(*labels.shape, *table.shape[1:])
