"""The methods by name. Each is imported on first use, so that help and completion stay light."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from functools import cache
from importlib import import_module
from typing import Any

from meanseg.errors import UsageError
from meanseg.options import Method

DEFAULT = "alpha"
METHODS = {
    "alpha": ("meanseg.clustering.grid", "AlphaMeanShiftPP"),
    "mspp": ("meanseg.clustering.grid", "MeanShiftPP"),
    "meanshift": ("meanseg.clustering.meanshift", "BlurringMeanShift"),
    "gms": ("meanseg.clustering.gms", "GeneralMeanShift"),
    "pams": ("meanseg.clustering.pams", "PathAssignedMeanShift"),
    "zfms": ("meanseg.clustering.zfms", "ZhangMeanShift"),
    "joint": ("meanseg.spatial.joint", "JointMeanShift"),
    "regions": ("meanseg.spatial.regions", "Regions"),
}


@cache
def method_class(algo: str) -> type[Method]:
    """The class of a method, or an error that lists the choices."""
    if algo not in METHODS:
        raise UsageError(f"unknown method {algo!r}: choose one of {', '.join(METHODS)}")
    module, name = METHODS[algo]
    found: type[Method] = getattr(import_module(module), name)
    return found


def create_method(algo: str = DEFAULT, /, **options: Any) -> Method:
    """A method with its options as a user gives them; None means not given."""
    chosen = method_class(algo)
    given = {name for name, value in options.items() if value is not None}
    if name := min(given.difference(chosen.options()), default=None):
        users = [other for other in METHODS if name in method_class(other).options()]
        remedy = f"leave it out, or use {', '.join(users)}" if users else "no method does"
        raise UsageError(f"{algo} does not take `{name}`: {remedy}")
    return chosen.checked(**options)


def check_taken(options: Iterable[str], algos: Collection[str]) -> None:
    """For options that go to several methods at once: refuse one that none of them takes."""
    taken = {name for algo in algos for name in method_class(algo).options()}
    for name in options:
        if name not in taken:
            raise UsageError(f"no chosen method takes `{name}`: add one with `algo`")


def check_one_h(algos: Iterable[str]) -> None:
    """Refuse one h for methods in which it means different things."""
    taken = [method_class(algo).options() for algo in algos]
    if any("r" in options for options in taken) and any("kernel" in options for options in taken):
        raise UsageError(
            "`h` is a cell side for grid methods but a radius for ball methods: give `bandwidth`"
        )
