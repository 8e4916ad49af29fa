"""Pixels that are loaded part by part: the windows of a large file, or the pictures of a batch."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeVar

from meanseg.core.fit import Fit, fit
from meanseg.core.form import Form
from meanseg.core.source import Samples
from meanseg.image import ArrayImage
from meanseg.parallel import Executor, Pool
from meanseg.settings import Settings

T = TypeVar("T")


class Part(NamedTuple):
    """Pictures that can be loaded anywhere, as often as needed."""

    pictures: Callable[[], Iterable[ArrayImage]]
    load: float = 0
    """The share of the memory allowance that working on one of them takes."""


@dataclass(frozen=True)
class Parts:
    """A source that holds no pixels itself, so its size is not limited by memory."""

    parts: Sequence[Part]
    pool: Pool
    executor: Executor
    form: Form | None = None
    """What the parts are made to conform to."""

    def map(self, work: Callable[[Samples], T]) -> Iterator[T]:
        each = self.pool.map(partial(_work_on, work, self.form), self.parts, lambda part: part.load)
        for done, results in enumerate(each, 1):
            self.executor.progress(done / len(self.parts))
            yield from results

    def fit(self, form: Form, settings: Settings) -> Fit:
        """One set of classes for all parts, which add up to `form`."""
        return fit(replace(self, form=form), form, settings, self.executor)


def _work_on(work: Callable[[Samples], T], form: Form | None, part: Part) -> list[T]:
    each = map(Samples.of, part.pictures())
    return [work(form.conform(samples) if form else samples) for samples in each]
