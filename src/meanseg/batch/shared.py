"""One palette for a whole batch."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial, reduce
from operator import add
from pathlib import Path

from meanseg.batch import manifest
from meanseg.batch.job import cause_of, pages_of
from meanseg.batch.request import Report, Request, Task
from meanseg.errors import InputError, NoValidPixel, OutputError
from meanseg.image import ArrayImage
from meanseg.io import palette_file
from meanseg.io.files import writing
from meanseg.io.read import read_pages
from meanseg.palettes import fit_shared, shareable
from meanseg.parallel import Executor
from meanseg.sample_info import SampleInfo
from meanseg.samples import Loader, Samples, loaders_of


def share(
    request: Request, planned: Sequence[Task | Report], executor: Executor
) -> tuple[Request, list[Task | Report]]:
    """Find the classes of all tasks together, and save them.

    Returns the request that applies them, and the plan with the tasks that failed as reports.
    """
    tasks, path = [task for task in planned if isinstance(task, Task)], request.palette_path
    parts = [(task.source, loader) for task in tasks for loader in _loaders(task)]
    info, failed = _describe(parts, executor)
    plan = [Report(s.source, failed[s.source]) if s.source in failed else s for s in planned]
    if info is None:
        return request, plan
    sources = {task.source: manifest.locate(task.path, path.parent) for task in tasks}
    lock = path.with_name(f".{path.name}.lock")
    with writing(path), manifest.locked(lock):
        try:
            _check_replaceable(path, sources.values(), request)
            loaders = [loader for source, loader in parts if source not in failed]
            palette = fit_shared(
                loaders, info, shareable(request.method), request.reading, executor
            )
            used = sorted(sources[source] for source in sources.keys() - failed.keys())
            palette_file.save_palette(palette, path, sources=used)
        finally:
            lock.unlink()
    return request.with_palette(palette), plan


def _loaders(task: Task) -> list[Loader]:
    if not task.is_streamed:
        return [Loader(partial(_pages_with_pixels, task), task.load)]
    return [loader for image in pages_of(task) for loader in loaders_of(image)]


def _pages_with_pixels(task: Task) -> Iterator[ArrayImage]:
    with suppress(NoValidPixel):  # Blank pages are reported when the file is segmented.
        yield from read_pages(task.path, task.reading)


def _describe(
    parts: Sequence[tuple[str, Loader]], executor: Executor
) -> tuple[SampleInfo | None, dict[str, str]]:
    """The samples of the batch, and why some sources cannot be part of it.

    Those are the unreadable ones, and the ones that do not go with the commonest kind.
    """
    infos: dict[str, list[SampleInfo]] = {}
    failed: dict[str, str] = {}
    each = executor.distribute(_describe_blocks, [part[1] for part in parts], lambda x: x.load)
    for (source, _), found in zip(parts, each, strict=True):
        if isinstance(found, str):
            failed[source] = found
        elif found:
            infos.setdefault(source, []).extend(found)
    kinds = {s: (own[0].channels, own[0].declared) for s, own in infos.items() if s not in failed}
    frequency, total = Counter(kinds.values()), None
    for source in sorted(kinds, key=lambda source: -frequency[kinds[source]]):
        try:
            total = reduce(add, [total, *infos[source]] if total else infos[source])
        except InputError as error:
            failed[source] = str(error)
    return total, failed


def _describe_blocks(loader: Loader) -> list[SampleInfo] | str:
    try:
        infos = (SampleInfo.of(Samples.of(block)) for block in loader.blocks())
        return [info for info in infos if info.pixels]
    except Exception as error:
        return cause_of(error)


def _check_replaceable(path: Path, sources: Iterable[str], request: Request) -> None:
    """A palette may go if all the pictures that it was found in are here again, or gone."""
    if request.force or not path.exists():
        return
    earlier = palette_file.sources_of(path)
    if earlier is None:
        raise OutputError(f"{path} exists and is not this batch's: replace it with `force`")
    if palette_file.is_edited(path):
        raise OutputError(f"{path} was edited: apply it with `palette`, or replace it with `force`")
    for source in sorted(set(earlier).difference(sources)):
        if (path.parent / source).exists():
            raise OutputError(
                f"{path} is the palette of another batch, with {(path.parent / source).resolve()}: "
                "apply it with `palette`, choose another folder with `output`, "
                "or replace it with `force`"
            )
