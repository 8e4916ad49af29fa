"""The Python interface. Keywords are named like the command's options."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

import numpy as np

from meanseg.core.engine import apply_palette, segment_picture
from meanseg.core.form import Form
from meanseg.core.palette import Palette
from meanseg.core.parts import Part, Parts
from meanseg.core.result import Result
from meanseg.errors import InputError, UsageError
from meanseg.image import ArrayImage, Range
from meanseg.io.options import MAX_PIXELS, ReadOptions, StrPath
from meanseg.io.palette_file import load_palette, reading_for, save_palette
from meanseg.io.read import is_path, read_image, read_pages
from meanseg.parallel import Executor, Progress
from meanseg.settings import Settings
from meanseg.spaces import BYTE_RANGE

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

__all__ = ["Palette", "Result", "cluster", "fit_palette", "load_palette", "save_palette", "segment"]


class Options(TypedDict, total=False):
    """The settings of the methods. None, or leaving one out, gives its default."""

    space: str | None
    bandwidth: float | Literal["auto"] | None
    h: float | None
    r: int | None
    kappa: float | Literal["auto"] | None
    gamma: float | None
    tol: float | None
    max_iter: int | None
    kernel: str | None
    fuse: float | None
    seed: int | None
    spatial: float | None
    detail: float | None
    k: int | None
    connected: bool | None
    min_size: int | None


def segment(
    image: Any,
    algo: str = "alpha",
    *,
    mask: Any = None,
    bands: tuple[int, ...] | None = None,
    range: Range | None = None,
    background: str | None = None,
    max_pixels: int = MAX_PIXELS,
    page: int | None = None,
    palette: Palette | StrPath | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    **options: Unpack[Options],
) -> Result:
    """Segment a picture: a path, a PIL image, or an H x W or H x W x C array.

    A larger `bandwidth` or `h` gives fewer classes; a larger `detail` gives more regions.
    `threads` defaults to all cores and never changes the result. `progress` is called with the
    share of a long climb that is done. A `palette`, or the path of one, supplies the classes.

    Raises `UsageError` for wrong options and `InputError` for a picture that cannot be used.
    """
    settings, executor = Settings.checked(algo, **options), Executor.of(threads, progress)
    reading = ReadOptions(mask, bands, range, background, max_pixels)
    if palette is None:
        return segment_picture(read_image(image, reading, page=page), settings, executor)
    known = palette if isinstance(palette, Palette) else load_palette(palette)
    picture = read_image(image, reading_for(known, reading), page=page)
    return apply_palette(picture, known.with_options(algo, **options), executor)


def fit_palette(
    images: Iterable[Any],
    algo: str = "alpha",
    *,
    bands: tuple[int, ...] | None = None,
    range: Range | None = None,
    background: str | None = None,
    max_pixels: int = MAX_PIXELS,
    threads: int | None = None,
    progress: Progress | None = None,
    **options: Unpack[Options],
) -> Palette:
    """Find one set of colour classes in many pictures, for `segment(image, palette=...)`.

    Files are read a few at a time, so there can be any number of them.
    """
    settings, executor = Settings.checked(algo, **options), Executor.of(threads, progress)
    settings.check_shareable()
    if is_path(images) or (isinstance(images, np.ndarray) and images.ndim < 4):
        raise UsageError("fit_palette takes a list of pictures: put a single one in [brackets]")
    reading = ReadOptions(None, bands, range, background, max_pixels)
    parts = Parts(
        [Part(partial(_pictures, image, reading)) for image in images], executor, executor
    )
    if not parts.parts:
        raise UsageError("a palette needs at least one picture")
    return Palette.of(parts.fit(Form.of_all(parts), settings), reading.bands, range is not None)


def _pictures(image: Any, reading: ReadOptions) -> Iterable[ArrayImage]:
    if not is_path(image):
        yield read_image(image, reading)
        return
    try:
        yield from read_pages(image, reading)
    except InputError as error:
        raise InputError(f"{image}: {error}") from error


def cluster(
    points: ArrayLike,
    algo: str = "alpha",
    *,
    threads: int | None = None,
    progress: Progress | None = None,
    **options: Unpack[Options],
) -> Result:
    """Cluster the rows of an n x d array, in its own units, with any colour method.

    The result has n labels, from 1 by falling size; a row with a NaN or an infinity gets 0.
    """
    settings = Settings.checked(algo, **options)
    if settings.method.family == "spatial" or settings.connected or settings.min_size:
        raise UsageError("points have no neighbours in a picture: use segment() for regions")
    given = np.asarray(points)
    if given.dtype.kind not in "biuf" or given.ndim not in (1, 2) or not given.size:
        raise InputError(f"points must be n x d numbers, not {given.dtype} of shape {given.shape}")
    rows = np.ascontiguousarray(given, np.float64).reshape(len(given), 1, -1)
    if isinstance(points, np.ma.MaskedArray):
        rows = np.where(np.ma.getmaskarray(points).reshape(rows.shape), np.nan, rows)
    valid = np.asarray(np.isfinite(rows).all(axis=2))
    picture = ArrayImage(rows, None if valid.all() else valid, BYTE_RANGE)
    result = segment_picture(picture, settings, Executor.of(threads, progress), is_image=False)
    return replace(result, labels=result.labels[:, 0])
