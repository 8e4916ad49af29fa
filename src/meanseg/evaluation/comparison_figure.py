"""Renders side by side, above maps of the pixels that each method mislabels."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import imageio.v3 as iio
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from meanseg.evaluation.comparison import Entry
from meanseg.image import read_whole
from meanseg.io.files import figure_exif, replacing

_SIDE, _GAP, _LINE = 480, 12, 26
_WRONG = (220, 30, 40)


def panel(title: str, entries: Sequence[Entry]) -> Image.Image:
    """One picture's part of the figure. The original goes below the reference."""
    reference = entries[0].run.result
    rows, columns = (_spread(side, max(reference.labels.shape)) for side in reference.labels.shape)
    grid = np.ix_(rows, columns)
    left_out = np.asarray(reference.labels)[grid] == 0
    original = reference.display.to_rgb(read_whole(reference.image).pixels[grid])
    faded = (160 + original.mean(axis=2, keepdims=True) / 3).astype(np.uint8)

    width, height = _SIDE + _GAP, len(rows) + _LINE + _GAP
    canvas = Image.new("RGB", (len(entries) * width + _GAP, _LINE + _GAP + 2 * height), "white")
    draw, font = ImageDraw.Draw(canvas), ImageFont.load_default(16)
    draw.text((_GAP, _GAP), title, "black", font)

    def place(column: int, row: int, caption: str, pixels: NDArray[Any]) -> None:
        x, y = _GAP + column * width, _LINE + _GAP + row * height
        draw.text((x, y + 3), caption, "black", font)
        shown = np.where(left_out[..., None], 255, pixels).astype(np.uint8)
        canvas.paste(Image.fromarray(shown), (x, y + _LINE))

    place(0, 1, "original", original)
    for column, entry in enumerate(entries):
        result = entry.run.result
        render = result.segments.colour_map()[np.asarray(result.labels)[grid], :3]
        place(column, 0, f"{entry.algo}, classes: {entry.run.classes:,}", render)
        if column:
            caption = f"{entry.algo}, mislabelled: {entry.rates.pixels:.1f}% of pixels"
            place(column, 1, caption, np.where(entry.wrong[grid][..., None], _WRONG, faded))
    return canvas


def save(path: Path, panels: Sequence[Image.Image]) -> None:
    """Write the panels one below another."""
    with replacing(path) as draft:
        sheet = np.vstack([np.asarray(one) for one in panels])
        iio.imwrite(draft, sheet, plugin="pillow", exif=figure_exif())


def _spread(side: int, longest: int) -> NDArray[np.intp]:
    """The rows or columns to show, so that the longest side fills a tile."""
    count = max(1, round(side * _SIDE / longest))
    return ((np.arange(count) + 0.5) * side / count).astype(np.intp)
