"""One file from start to finish: claim its names, segment its pages, write their results."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from meanseg.batch import manifest
from meanseg.batch.naming import page_base
from meanseg.batch.request import Report, Request, Task
from meanseg.core.engine import apply_palette, segment_picture
from meanseg.core.result import Outcome
from meanseg.errors import MeansegError, NoValidPixel, OutputError
from meanseg.image import ArrayImage
from meanseg.io.outputs import writers
from meanseg.io.read import read_pages
from meanseg.parallel import Executor, Pool

if TYPE_CHECKING:
    from meanseg.io.tiles import WindowedImage

MAX_SEGMENTS = 4_000_000
"""Each takes about a kilobyte of memory while its record is written."""


def cause_of(error: Exception) -> str:
    """Why an input failed, in words. Even a fault of ours must not stop the other inputs."""
    if isinstance(error, MeansegError):
        return str(error)
    if isinstance(error, MemoryError):
        return "there is not enough memory"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return f"unexpected {type(error).__name__}: {error}"


def run_task(request: Request, task: Task, executor: Executor, pool: Pool) -> list[Report]:
    """A report for each page, and a last one if something failed. `pool` does streamed windows."""
    reports: list[Report] = []
    try:
        reports.extend(_Job(request, task, executor, pool).run())
    except Exception as error:
        reports.append(Report(task.source, error=cause_of(error)))
    return reports


class _Job:
    def __init__(self, request: Request, task: Task, executor: Executor, pool: Pool) -> None:
        self.request, self.task, self.executor, self.pool = request, task, executor, pool
        self.origin = task.origin(request)

    def run(self) -> Iterator[Report]:
        task = self.task
        numbers: list[int | None] = [None] if task.pages == 1 else [*range(1, task.pages + 1)]
        done = {number: report for number in numbers if (report := self._finished(number))}
        kept: set[int | None] = set()
        for report in done.values() if len(done) == len(numbers) else self._do_pages(done):
            if report.record:
                kept.add(report.record["page"])
            yield report
        # An earlier version of the source may have had other pages.
        for number in task.earlier_pages - kept if kept else ():
            with self._claim(number) as claim:
                if claim.is_ours:
                    claim.retire()

    def _do_pages(self, done: dict[int | None, Report]) -> Iterator[Report]:
        try:
            for page in self._pages():
                yield done.get(page.metadata.page) or self._try(page)
                del page  # It must not outlive the decoding of the next.
        except NoValidPixel as error:
            yield Report(self.task.source, error=str(error))

    def _try(self, page: ArrayImage | WindowedImage) -> Report:
        """A streamed page only turns out to be blank once it has been read."""
        try:
            return self._segment(page)
        except NoValidPixel as error:
            cause = (
                f"no valid pixel on page {page.metadata.page}" if page.metadata.page else str(error)
            )
            return Report(self.task.source, error=cause)

    def _pages(self) -> Iterator[ArrayImage | WindowedImage]:
        if not self.task.is_streamed:
            return read_pages(self.task.path, self.task.reading)
        from meanseg.io.tiles import open_tiled

        return iter(open_tiled(self.task.path, self.task.reading))

    @contextmanager
    def _claim(self, page: int | None) -> Iterator[manifest.Claim]:
        request = self.request
        base = page_base(self.task.base, page)
        with manifest.claim(base, self.origin, request.protected, force=request.force) as claim:
            yield claim

    def _finished(self, page: int | None) -> Report | None:
        base = page_base(self.task.base, page)
        record = self.request.skip_existing and manifest.finished(base, self.origin)
        return Report(self.task.source, record, base.parent, is_skipped=True) if record else None

    def _segment(self, page: ArrayImage | WindowedImage) -> Report:
        with self._claim(page.metadata.page) as claim:
            claim.check()
            if isinstance(page, ArrayImage):
                record = self._in_memory(page, claim)
            else:
                from meanseg.batch.stream import stream

                start = time.perf_counter()
                outcome = stream(page, self.request, claim, self.pool, self.executor)
                record = self._record(page, outcome, time.perf_counter() - start)
            return Report(self.task.source, claim.commit(record), claim.base.parent)

    def _in_memory(self, picture: ArrayImage, claim: manifest.Claim) -> manifest.Record:
        request, start = self.request, time.perf_counter()
        if request.palette:
            result = apply_palette(picture, request.palette, self.executor, request.painter)
        else:
            result = segment_picture(picture, request.settings, self.executor)
        record = self._record(picture, result, time.perf_counter() - start)
        if self.task.truth:
            from meanseg.evaluation.scores import score_file

            record["scores"] = score_file(result, self.task.truth)
        files = writers(result, request.save, self.executor)
        for write, draft in zip(files.values(), claim.stage(files), strict=True):
            self.executor.progress(1)
            write(draft)
        return record

    def _record(
        self, picture: ArrayImage | WindowedImage, outcome: Outcome, seconds: float
    ) -> dict[str, Any]:
        if len(outcome.segments) > MAX_SEGMENTS:
            raise OutputError(
                f"{len(outcome.segments):,} segments are too many for a record, which lists up to "
                f"{MAX_SEGMENTS:,}: absorb the small ones with --min-size"
            )
        reading = self.task.reading
        mask = reading.mask and manifest.locate(reading.mask, self.task.base.parent)
        how = {"bands": reading.bands, "mask": mask, "background": reading.background}
        return {
            "source": self.task.source,
            "page": picture.metadata.page,
            "width": picture.shape[1],
            "height": picture.shape[0],
            "bands": list(picture.metadata.bands),
            "alpha_band": picture.metadata.alpha_band,
            "algo": outcome.settings.algo,
            "space": outcome.settings.space,
            "parameters": {**outcome.parameters, **how},
            "palette": self.request.palette_digest,
            "iterations": outcome.iterations,
            "converged": outcome.converged,
            "seconds": round(seconds, 6),
            "segments": outcome.segments.as_json(),
        }
