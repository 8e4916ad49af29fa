"""The Python interface for files and folders."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from meanseg.batch.request import Report, Request
from meanseg.batch.run import Batch
from meanseg.io.options import StrPath, is_path
from meanseg.parallel import Executor, Progress


def segment_files(
    inputs: StrPath | Iterable[StrPath],
    algo: str = "alpha",
    *,
    threads: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> list[Report]:
    """Segment files and folders, and write their results, as ``meanseg segment`` does.

    Large TIFFs are streamed. An input that fails is reported, and stops no other.

    Parameters
    ----------
    inputs : path or iterable of paths
        Pictures, and folders to walk.
    algo, threads, progress, **options
        As for `segment`, but for `page`. A `mask` is a file, or a folder that mirrors the inputs.

    Other Parameters
    ----------------
    output : path, default "meanseg-out"
        The folder for results.
    save : str or sequence of str, default ("labels", "mean")
        The kinds of file to write beside each record.
    csv : path, optional
        Write a row for each segment of the batch.
    truth : path, optional
        Score against ground truth: a file, or a folder that mirrors the inputs.
    shared : bool, default False
        Find one set of classes for all inputs, and save it as ``palette.json``.
    stream : bool, default False
        Stream small TIFFs too.
    skip_existing : bool, default False
        Do only what is missing or out of date.
    force : bool, default False
        Replace files that are not earlier results of the same source.
    scheduler : str, optional
        The address of a Dask scheduler whose workers share the storage.

    Returns
    -------
    list of Report
        One for each picture or page, in input order.

    Examples
    --------
    >>> import meanseg
    >>> from PIL import Image
    >>> Image.new("RGB", (4, 3), "teal").save("teal.png")
    >>> (report,) = meanseg.segment_files("teal.png", output="results")
    >>> report.segments[0].color, report.record["files"]
    ('#008080', ['teal.labels.png', 'teal.mean.png', 'teal.json'])
    """
    given: Any = [inputs] if is_path(inputs) else inputs
    for name in ("output", "csv", "truth", "mask"):
        options[name] = options.get(name) and Path(options[name])
    request = Request.checked(algo, **options)
    return list(Batch(map(Path, given), request, Executor.of(threads, progress)))
