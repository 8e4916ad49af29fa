"""Running a method against the clock."""

from __future__ import annotations

from time import perf_counter
from typing import NamedTuple

from meanseg import pipeline
from meanseg.image import ArrayImage
from meanseg.options import Method
from meanseg.parallel import Executor
from meanseg.result import Result


class Run(NamedTuple):
    """One method's result on one picture, and the time that it took."""

    result: Result
    seconds: float


def timed(picture: ArrayImage, method: Method, executor: Executor) -> Run:
    start = perf_counter()
    return Run(pipeline.segment(picture, method, executor), perf_counter() - start)
