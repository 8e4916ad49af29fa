"""Running contenders on one picture, against the clock."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from math import ceil
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from meanseg import pipeline
from meanseg.errors import InputError
from meanseg.evaluation.bench.baselines import BASELINES
from meanseg.evaluation.bench.contenders import Contender
from meanseg.evaluation.bench.resize import nearest, smooth
from meanseg.evaluation.bench.scenes import Scene
from meanseg.evaluation.datasets import Case
from meanseg.evaluation.scores import Scores, score
from meanseg.image import ArrayImage
from meanseg.options import Method
from meanseg.parallel import Executor
from meanseg.result import Result
from meanseg.sample_info import SampleInfo
from meanseg.samples import Samples


class Run(NamedTuple):
    """What a contender made of a picture."""

    labels: NDArray[Any]
    seconds: float
    iterations: int | None
    """None for the baselines, which do not tell."""
    segments: int


class Trial(NamedTuple):
    """A run, scored."""

    label: str
    """The contender's."""
    seconds: float
    iterations: int | None
    segments: int
    scores: Scores

    def figures(self) -> dict[str, float | None]:
        counts = {"iterations": self.iterations, "segments": self.segments}
        return {"seconds": self.seconds, **counts, **self.scores.measures()}


def warm_up(contenders: Sequence[Contender]) -> None:
    """Run each method once, so that no time includes an import."""
    picture = Scene(1, shape=(24, 32)).load().picture
    for contender in {contender.entry: contender for contender in contenders}.values():
        with suppress(InputError):
            Runner(picture, Executor()).run(contender)


def trials(case: Case, contenders: Sequence[Contender], executor: Executor) -> Iterator[Trial]:
    """Each contender's trial on one picture. An `InputError` names the one that failed."""
    runner = Runner(case.picture, executor)
    for contender in contenders:
        try:
            run = runner.run(contender)
        except InputError as error:
            raise InputError(f"{contender.label}: {error}") from error
        scores = score(run.labels, case.picture, case.truths)
        yield Trial(contender.label, run.seconds, run.iterations, run.segments, scores)


class Runner:
    """Runs contenders on a picture. Those that only cut a tree elsewhere share the last one."""

    def __init__(self, picture: ArrayImage, executor: Executor) -> None:
        self._picture, self._executor = picture, executor
        self._last: tuple[object, Result, float] | None = None

    def run(self, contender: Contender) -> Run:
        if contender.algo in BASELINES:
            return self._baseline(contender)
        result, seconds = self._ours(contender.method)
        return Run(np.asarray(result.labels), seconds, result.iterations, len(result.segments))

    def _ours(self, method: Method) -> tuple[Result, float]:
        """A further cut is given the time of the whole run that built its tree."""
        others = method.parameters
        cut = {name: others.pop(name, None) for name in ("detail", "k")}
        tree = method.name, others
        if self._last and self._last[0] == tree and self._last[1].tree:
            _, built, seconds = self._last
            return built.cut(**cut), seconds
        self._last = None
        start = perf_counter()
        result = pipeline.segment(self._picture, method, self._executor)
        self._last = tree, result, perf_counter() - start
        return self._last[1:]

    def _baseline(self, contender: Contender) -> Run:
        from skimage import segmentation

        segment, colours = getattr(segmentation, contender.algo), as_rgb(self._picture)
        options, (height, width) = dict(contender.options), self._picture.shape
        shrink = options.pop("shrink", 1)
        start = perf_counter()
        if shrink == 1:
            labels = segment(colours, **options)
        else:
            small = smooth(colours, (ceil(height / shrink), ceil(width / shrink)))
            labels = nearest(segment(small, **options), (height, width))
        seconds = perf_counter() - start
        valid = self._picture.valid
        return Run(
            labels, seconds, None, len(np.unique(labels if valid is None else labels[valid]))
        )


def as_rgb(picture: ArrayImage) -> NDArray[np.float64]:
    """H x W x 3 from 0 to 1, as scikit-image wants: the first bands, black where masked."""
    form = SampleInfo.of(Samples.of(picture))
    low, high = form.range or (form.low, form.high)
    bands = picture.pixels.take(np.arange(3) % picture.channels, axis=2).astype(float)
    colours: NDArray[np.float64] = ((bands - low) / (high - low or 1)).clip(0, 1)
    return colours if picture.valid is None else np.where(picture.valid[..., None], colours, 0)
