"""One palette for a whole batch."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from operator import add
from pathlib import Path

from meanseg.batch import manifest
from meanseg.batch.job import cause_of
from meanseg.batch.request import Report, Request, Task, digest
from meanseg.core.form import Form
from meanseg.core.palette import Palette
from meanseg.core.parts import Part, Parts
from meanseg.core.source import Samples
from meanseg.errors import InputError, NoValidPixel, OutputError
from meanseg.image import ArrayImage
from meanseg.io import palette_file
from meanseg.io.files import writing
from meanseg.io.read import read_pages
from meanseg.parallel import Executor, Pool


def using(request: Request, palette: Palette) -> Request:
    """`request`, to be done with a palette's classes."""
    fingerprint = digest(palette_file.to_json(palette))
    return replace(request, settings=palette.settings, palette=palette, palette_digest=fingerprint)


def share(
    request: Request, planned: Sequence[Task | Report], path: Path, pool: Pool, executor: Executor
) -> tuple[Request, list[Task | Report]]:
    """Find the classes of all tasks together, and save them at `path`.

    Returns the request that paints them, and the plan with the tasks that failed as reports.
    """
    tasks = [task for task in planned if isinstance(task, Task)]
    parts = [(task, part) for task in tasks for part in _parts_of(task)]
    forms: dict[str, list[Form]] = {task.source: [] for task in tasks}
    failed: dict[str, str] = {}
    looks = pool.map(_look_at, [part for _, part in parts], lambda part: part.load)
    for done, ((task, _), look) in enumerate(zip(parts, looks, strict=True), 1):
        executor.progress(done / len(parts))
        if isinstance(look, str):
            failed[task.source] = look
        else:
            forms[task.source] += look
    form = _add_up({source: own for source, own in forms.items() if source not in failed}, failed)
    plan = [Report(s.source, error=failed[s.source]) if s.source in failed else s for s in planned]
    if form is None:
        return request, plan

    sources = {task.source: manifest.locate(task.path, path.parent) for task in tasks}
    used = [source for source in sources if source not in failed]
    lock = path.with_name(f".{path.name}.lock")
    with writing(path), manifest.locked(lock):
        try:
            _check_replaceable(path, sources.values(), request)
            usable = [part for task, part in parts if task.source not in failed]
            found = Parts(usable, pool, executor).fit(form, request.settings)
            palette = Palette.of(found, request.reading.bands, request.reading.range is not None)
            palette_file.save_palette(palette, path, sources=sorted(map(sources.__getitem__, used)))
        finally:
            lock.unlink()
    is_uniform = all(own.is_like(form) for source in used for own in forms[source])
    return replace(using(request, palette), painter=found.painter() if is_uniform else None), plan


def _parts_of(task: Task) -> list[Part]:
    if not task.is_streamed:
        return [Part(partial(_pages_with_pixels, task), task.load)]
    from meanseg.batch import stream
    from meanseg.io.tiles import open_tiled

    return [part for page in open_tiled(task.path, task.reading) for part in stream.parts_of(page)]


def _pages_with_pixels(task: Task) -> Iterator[ArrayImage]:
    with suppress(NoValidPixel):  # Blank pages are reported when the file is painted.
        yield from read_pages(task.path, task.reading)


def _add_up(forms: dict[str, list[Form]], failed: dict[str, str]) -> Form | None:
    """The form of the batch. Sources that do not go with its commonest kind join the `failed`."""
    kinds = {source: (own[0].channels, own[0].declared) for source, own in forms.items() if own}
    frequency, total = Counter(kinds.values()), None
    for source in sorted(kinds, key=lambda source: -frequency[kinds[source]]):
        try:
            total = reduce(add, [total, *forms[source]] if total else forms[source])
        except InputError as error:
            failed[source] = str(error)
    return total


def _look_at(part: Part) -> list[Form] | str:
    try:
        forms = (Form.of(Samples.of(picture)) for picture in part.pictures())
        return [form for form in forms if form.pixels]
    except Exception as error:
        return cause_of(error)


def _check_replaceable(path: Path, sources: Iterable[str], request: Request) -> None:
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
