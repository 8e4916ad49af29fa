"""A whole batch: plan each input, share the work out, and report in input order."""

from __future__ import annotations

import itertools
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from meanseg.batch import manifest, naming
from meanseg.batch.inputs import Input
from meanseg.batch.job import cause_of, run_task
from meanseg.batch.request import Report, Request, Task
from meanseg.errors import InputError
from meanseg.io.formats import sniff
from meanseg.io.options import ReadOptions
from meanseg.io.read import Header, peek
from meanseg.parallel import Executor, Pool

STREAM_BYTES = 2**28
"""A TIFF that decodes to more than this is streamed, if it can be."""
ALLOWANCE_BYTES = 2**28
"""The pictures in work at one time decode to no more than this together, unless one is alone."""


class _Stopped(BaseException):
    """Ends the work in a thread once nobody waits for it."""


@dataclass
class Batch:
    """Iterating over it does the work."""

    inputs: Sequence[Input]
    request: Request
    folder: Path | None
    executor: Executor
    shared: bool
    scheduler: str | None
    notify: Callable[[str], None]
    _shares: dict[str, float] = field(default_factory=dict, init=False)
    _done: int = field(default=0, init=False)
    _stop: threading.Event = field(default_factory=threading.Event, init=False)

    @property
    def out(self) -> Path:
        return self.folder or naming.DEFAULT_FOLDER

    @property
    def palette_path(self) -> Path:
        return self.out / f"{naming.PALETTE}.json"

    def __iter__(self) -> Iterator[Report]:
        places = naming.places(self.inputs, self.folder, [naming.PALETTE] * self.shared)
        plan: Iterable[Task | Report] = map(self._plan, self.inputs, places)
        request = replace(self.request, protected=self.request.protected | self._protected())
        try:
            with self._pool() as pool:
                if self.shared:
                    from meanseg.batch.shared import share

                    request, plan = share(request, [*plan], self.palette_path, pool, self.executor)
                for reports in self._work(request, plan, pool):
                    self._done += 1
                    self._advance(reports[0].source, None)
                    yield from reports
        finally:
            self._stop.set()

    def _pool(self) -> AbstractContextManager[Pool]:
        if not self.scheduler:
            return nullcontext(self.executor)
        from meanseg.batch.cluster import connect

        return connect(self.scheduler)

    def _protected(self) -> frozenset[str]:
        given = [self.request.reading.mask, self.request.truth, *(i.path for i in self.inputs)]
        real = (os.path.realpath(path) for path in given if path)
        return frozenset(path for path in real if manifest.RESULT_FILE.fullmatch(Path(path).name))

    def _plan(self, item: Input, place: naming.Place) -> Task | Report:
        """Look at the header, to find what the input needs."""
        try:
            reading, header = item.reading(self.request.reading), peek(item.path)
            truth = self.request.truth and item.companion(self.request.truth, "truth").absolute()
            is_large = header.nbytes > STREAM_BYTES and _is_tiff(item.path)
            is_streamed = (is_large or self.request.stream) and self._streams(item, reading, header)
        except Exception as error:
            return Report(str(item.path), error=cause_of(error))
        load = min(header.nbytes / ALLOWANCE_BYTES, 1)
        # A picture that keeps others waiting, or has none beside it, gets their threads.
        threads = max(1, round(self.executor.threads * max(load, 1 / len(self.inputs))))
        return Task(
            source=str(item.path),
            path=item.path.absolute(),
            base=place.base.absolute(),
            reading=replace(reading, mask=reading.mask.absolute()) if reading.mask else reading,
            truth=truth,
            pages=header.pages,
            earlier_pages=place.pages,
            load=load,
            is_streamed=is_streamed,
            threads=threads,
        )

    def _streams(self, item: Input, reading: ReadOptions, header: Header) -> bool:
        from meanseg.batch.stream import obstacle

        reason = obstacle(item.path, reading, self.request)
        if reason and (self.request.stream or header.width * header.height > reading.max_pixels):
            remedy = "" if self.request.stream else "; to load it whole, raise --max-pixels"
            raise InputError(f"cannot be streamed: {reason}{remedy}")
        if reason:
            self.notify(f"{item.path}: loading it whole, as it cannot be streamed: {reason}")
        return not reason

    def _work(
        self, request: Request, plan: Iterable[Task | Report], pool: Pool
    ) -> Iterator[list[Report]]:
        """Files go to the pool one each, but a streamed one has the whole pool for its windows."""
        here = partial(_do, request, self._advance)
        for is_streamed, steps in itertools.groupby(
            plan, lambda s: getattr(s, "is_streamed", False)
        ):
            if is_streamed:
                yield from (here(step, pool) for step in steps)
            elif self.scheduler:
                yield from pool.map(partial(_do, request, None), steps)
            elif len(self.inputs) == 1:
                yield from map(here, steps)
            else:
                yield from pool.map(here, steps, lambda step: getattr(step, "load", 0))

    def _advance(self, source: str, share: float | None) -> None:
        """Note how far one input is, or with None that it is finished."""
        if self._stop.is_set():
            raise _Stopped
        if share is None:
            self._shares.pop(source, None)
        else:
            self._shares[source] = share
        self.executor.progress((self._done + sum([*self._shares.values()])) / len(self.inputs))


def _is_tiff(path: Path) -> bool:
    with path.open("rb") as file:
        return sniff(file) == "TIFF"


def _do(
    request: Request,
    advance: Callable[[str, float], None] | None,
    step: Task | Report,
    pool: Pool | None = None,
) -> list[Report]:
    if isinstance(step, Report):
        return [step]
    executor = Executor(step.threads, partial(advance, step.source)) if advance else Executor()
    return run_task(request, step, executor, pool or executor)
