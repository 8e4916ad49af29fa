"""One palette for a whole batch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import add
from pathlib import Path

from meanseg.batch import ledger
from meanseg.batch.job import cause_of
from meanseg.batch.request import Report, Request, Task, digest
from meanseg.core.form import Form
from meanseg.core.palette import Palette
from meanseg.core.parts import Part, Parts
from meanseg.core.source import Samples
from meanseg.crew import Crew, Pool
from meanseg.errors import OutputError
from meanseg.io import palette_file
from meanseg.io.files import writing
from meanseg.io.read import read_pages


def using(request: Request, palette: Palette) -> Request:
    """`request`, to be done with a palette's classes."""
    fingerprint = digest(palette_file.to_json(palette))
    return replace(request, settings=palette.settings, palette=palette, palette_digest=fingerprint)


def share(
    request: Request, planned: Sequence[Task | Report], path: Path, pool: Pool, crew: Crew
) -> tuple[Request, list[Task | Report]]:
    """Find the classes of all tasks together, and save them at `path`.

    Returns the request that paints them, and the plan with the tasks that failed as reports.
    """
    tasks = [task for task in planned if isinstance(task, Task)]
    parts = [(task, part) for task in tasks for part in _parts_of(task, request)]
    forms: list[tuple[Task, Form]] = []
    failed: dict[str, Report] = {}
    looks = pool.map(_look_at, [part for _, part in parts], lambda part: part.load)
    for done, ((task, _), look) in enumerate(zip(parts, looks, strict=True), 1):
        crew.progress(done / len(parts))
        if isinstance(look, str):
            failed[task.source] = Report(task.source, error=look)
        else:
            forms += [(task, form) for form in look if form.pixels]
    plan = [failed.get(step.source, step) for step in planned]
    kept = [form for task, form in forms if task.source not in failed]
    if not kept:
        return request, plan

    sources = sorted(ledger.locate(task.path, path.parent) for task in tasks)
    lock = path.with_name(f".{path.name}.lock")
    with writing(path), ledger.locked(lock):
        try:
            _check_replaceable(path, sources, request)
            usable = [part for task, part in parts if task.source not in failed]
            found = Parts(usable, pool, crew).fit(reduce(add, kept), request.settings)
            palette = Palette.of(found, request.reading.bands, request.reading.range is not None)
            palette_file.save_palette(palette, path, sources=sources)
        finally:
            lock.unlink()
    is_uniform = all(form.is_like(found.form) for form in kept)
    return replace(using(request, palette), painter=found.painter() if is_uniform else None), plan


def _parts_of(task: Task, request: Request) -> list[Part]:
    if not task.is_streamed:
        return [Part(partial(read_pages, task.path, task.reading), task.load)]
    from meanseg.batch import stream
    from meanseg.io.tiles import open_tiled

    return [part for page in open_tiled(task.path, task.reading) for part in stream.parts_of(page)]


def _look_at(part: Part) -> list[Form] | str:
    try:
        return [Form.of(Samples.of(picture)) for picture in part.pictures()]
    except Exception as error:
        return cause_of(error)


def _check_replaceable(path: Path, sources: list[str], request: Request) -> None:
    """A palette may go if all the pictures that it was found in are here again, or gone."""
    if request.force or not path.exists():
        return
    earlier = palette_file.sources_of(path)
    if earlier is None:
        raise OutputError(f"{path} exists and is not this batch's: replace it with --force")
    for source in sorted(set(earlier).difference(sources)):
        if (path.parent / source).exists():
            raise OutputError(
                f"{path} is the palette of another batch, with {(path.parent / source).resolve()}: "
                "apply it with --palette, choose another folder with -o, or replace it with --force"
            )
