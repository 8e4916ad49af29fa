"""Segmenting a TIFF that is never in memory as a whole."""

from __future__ import annotations

import math
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from meanseg.batch.manifest import Claim
from meanseg.batch.request import Request
from meanseg.core.form import Form
from meanseg.core.painting import Painter, measure, spread
from meanseg.core.parts import Part, Parts
from meanseg.core.result import Outcome
from meanseg.core.segments import Segments, color_table
from meanseg.core.source import Samples
from meanseg.core.summary import Rows
from meanseg.image import ArrayImage, Window
from meanseg.io import tiles
from meanseg.io.options import ReadOptions
from meanseg.io.tiles import WindowedImage
from meanseg.io.write_tiff import TiledWriter, compress
from meanseg.parallel import Executor, Pool
from meanseg.spaces import BYTE_RANGE


def obstacle(path: Path, reading: ReadOptions, request: Request) -> str | None:
    """Why a file cannot be streamed as asked, from its header; None if it can."""
    settings = request.settings
    if reason := request.obstacle:
        return reason
    if reason := tiles.obstacle(path, reading):
        return reason
    if settings.method.family == "ball" and not request.palette:
        forms = map(_declared_form, tiles.open_tiled(path, reading))
        if not all(form.is_compact for form in forms):
            return f"{settings.algo} keeps every distinct colour, which past 24 bits have no bound"
    return None


def parts_of(tiled: WindowedImage) -> list[Part]:
    return [Part(partial(_read, tiled, window)) for window in tiled.windows]


def _read(tiled: WindowedImage, window: Window) -> list[ArrayImage]:
    return [tiled.read(window)]


def _declared_form(tiled: WindowedImage) -> Form:
    """What the header tells. For bytes of which none can be left out, that is all there is."""
    return Form(tiled.dtype, tiled.channels, tiled.range, math.prod(tiled.shape), *BYTE_RANGE)


class _Painted(NamedTuple):
    labels: list[bytes]
    mean: list[bytes]
    totals: Rows | None


def stream(
    tiled: WindowedImage, request: Request, claim: Claim, pool: Pool, executor: Executor
) -> Outcome:
    """Find the classes, unless a palette gives them, then paint and write window by window."""
    parts, palette = Parts(parts_of(tiled), pool, executor), request.palette
    is_known = tiled.dtype == np.uint8 and tiled.is_solid
    form = _declared_form(tiled) if is_known else Form.of_all(parts)
    if palette:
        painter, colours = request.painter or palette.painter(form), color_table(palette.legend)
    else:
        found = parts.fit(form, request.settings)
        painter, colours = found.painter(), found.segments.color_table()

    # If none need be transparent, the render is the labels' own tiles under a colour map.
    is_mapped = painter.dtype == np.uint8 and form.pixels == math.prod(tiled.shape)
    render = colours if "mean" in request.save and not is_mapped else None
    paint = partial(_paint, tiled, painter, render, form if palette else None, len(colours) - 1)
    totals = np.zeros((len(colours), form.columns), np.int64)
    drafts = claim.stage(f"{kind}.tif" for kind in request.save)
    with ExitStack() as stack:
        files = {}
        for kind, draft in zip(request.save, drafts, strict=True):
            as_render = kind == "mean" and not is_mapped
            files[kind] = stack.enter_context(
                TiledWriter(
                    draft,
                    (*tiled.shape, 4) if as_render else tiled.shape,
                    np.uint8 if as_render else painter.dtype,
                    palette=colours if kind == "mean" and is_mapped else None,
                    georeference=tiled.metadata.georeference,
                )
            )
        windows = tiled.windows
        for done, painted in enumerate(pool.map(paint, windows)):
            for kind, file in files.items():
                file.write(windows[done], getattr(painted, kind))
            totals += 0 if painted.totals is None else painted.totals
            executor.progress((done + 1) / len(windows))

    if palette:
        segments = Segments.of_palette(totals, form, palette.legend)
        return Outcome(palette.settings, segments, palette.iterations, palette.converged)
    return Outcome(found.settings, found.segments, found.iterations, found.converged)


def _paint(
    tiled: WindowedImage,
    painter: Painter,
    render: NDArray[np.uint8] | None,
    measured: Form | None,
    count: int,
    window: Window,
) -> _Painted:
    picture = tiled.read(window)
    samples = Samples.of(picture)
    labels = painter.label(samples.values, Executor())
    totals = measure(labels, samples, measured, count) if measured else None
    placed = spread(labels, picture)
    packed = compress(placed)
    return _Painted(packed, packed if render is None else compress(render[placed]), totals)
