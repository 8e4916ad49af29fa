"""`regions`: cut a picture into small superpixels, then merge neighbours into objects.

`view` makes 8-bit RGB of any picture and `sizing` bounds its size. `graph` finds superpixels and
measures them, with the textons of `colours`. `costs` merges them, by the constants in
`weights`, and `tree` keeps the merges so that any number of regions can be cut from them.
"""

from __future__ import annotations

import numpy as np

from meanseg.clustering.protocol import Split
from meanseg.image import ArrayImage
from meanseg.parallel import Executor
from meanseg.settings import Settings
from meanseg.spatial.regions import sizing
from meanseg.spatial.regions.graph import SuperpixelGraph, analyse
from meanseg.spatial.regions.tree import Tree
from meanseg.spatial.regions.view import Mask, Rgb, as_rgb
from meanseg.spatial.regions.weights import FITTED


def split(picture: ArrayImage, settings: Settings, executor: Executor) -> Split:
    """Find the superpixels and all their merges; the settings only matter to a cut."""
    rgb, valid, margins = _cropped(as_rgb(picture, executor), picture.valid)
    small, small_valid = sizing.shrink(rgb, valid, executor)
    superpixels, graph, steps = analyse(small, small_valid)
    if small.shape == rgb.shape:
        tree = Tree.of(len(graph.moments), *FITTED.merge(graph))
    else:
        placed = sizing.place(superpixels, small, rgb, valid, executor)
        superpixels, tree = placed.superpixels, _placed_tree(graph, placed)
    if superpixels.shape != picture.shape:
        superpixels = np.pad(superpixels, margins)
    return Split(superpixels, steps, True, tree.cut)


def _cropped(rgb: Rgb, valid: Mask | None) -> tuple[Rgb, Mask | None, list[tuple[int, int]]]:
    """The box round the valid pixels, and the margins that it leaves on each axis."""
    if valid is None:
        return rgb, None, []
    rows, columns = np.flatnonzero(valid.any(axis=1)), np.flatnonzero(valid.any(axis=0))
    box = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    spans = zip(box, valid.shape, strict=True)
    margins = [(int(span.start), int(side - span.stop)) for span, side in spans]
    return np.ascontiguousarray(rgb[box]), np.ascontiguousarray(valid[box]), margins


def _placed_tree(graph: SuperpixelGraph, placed: sizing.Placed) -> Tree:
    """Merge by what was measured small, but only superpixels that touch at full size."""
    # A mask can leave any number of islands. They never merge, so they stay out of the graph.
    linked, numbers = np.unique(placed.ends, return_inverse=True)
    ends = numbers.reshape(-1, 2).astype(np.int32)
    merges, heights = FITTED.merge(
        graph.subdivided(placed.sources[linked], placed.areas[linked], ends)
    )
    return Tree.of(len(placed.sources), linked[merges], heights)
