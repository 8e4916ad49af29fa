"""Pictures of a segmentation."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meanseg.blocks import Raster, map_blocks
from meanseg.image import ArrayImage, Labels, Window
from meanseg.measure.display import Colours, Display
from meanseg.parallel import Executor
from meanseg.samples import chunks_of, in_threads

_BORDER_COLOUR = (255, 230, 0)
_PIXELS_PER_BORDER_WIDTH = 1000


def relabel(
    labels: Raster, table: NDArray[Any], windows: list[Window], executor: Executor
) -> Raster:
    """`table[labels]`, block by block."""

    def on_block(window: Window, executor: Executor) -> tuple[NDArray[Any], None]:
        return look_up(labels[window.slices], table, executor), None

    return map_blocks(on_block, windows, replace(executor, cluster=None))[0]


def look_up(labels: NDArray[Any], table: NDArray[Any], executor: Executor) -> NDArray[Any]:
    """`table[labels]`, without the 64-bit copy of the labels that NumPy would make."""
    flat, table = labels.reshape(-1, 1), np.ascontiguousarray(table)
    result = np.empty((len(flat), *table.shape[1:]), table.dtype)

    def fill(rows: slice) -> None:
        for chunk in chunks_of(flat[rows]):
            table.take(flat[rows][chunk, 0], axis=0, out=result[rows][chunk], mode="clip")

    in_threads(fill, flat, executor)
    return result.reshape(*labels.shape, *table.shape[1:])


def overlay(image: ArrayImage, labels: Labels, display: Display) -> Colours:
    """The image with the borders between labels drawn on it."""
    shown = display.to_rgb(image.pixels)
    if image.valid is not None:
        shown[~image.valid] = 0
    # A border of one pixel would vanish when a large photo is fitted to a screen.
    reach = max(1, max(image.shape) // _PIXELS_PER_BORDER_WIDTH)
    border, back = np.zeros(labels.shape, bool), reach // 2
    for along, marks in ((labels, border), (labels.T, border.T)):
        marks[back : max(back, len(along) - reach + back)] |= along[reach:] != along[:-reach]
    shown[border] = _BORDER_COLOUR
    return shown
