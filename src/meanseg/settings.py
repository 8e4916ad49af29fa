"""A method's settings: checked as given, then resolved against the data."""

from __future__ import annotations

import math
import sys
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple

from meanseg.errors import UsageError
from meanseg.methods import METHODS, Method

SPACES = ("rgb", "yuv", "uv", "lab")
KERNELS = ("flat", "gaussian", "epanechnikov")
FOR_ALL = frozenset({"connected", "min_size"})
"""The options that every method takes."""


class _Limits(NamedTuple):
    """The numbers that an option accepts."""

    low: float
    high: float = math.inf
    above: bool = False
    whole: bool = False
    auto: bool = False

    def allow(self, value: object) -> bool:
        if isinstance(value, bool) or not isinstance(value, Integral if self.whole else Real):
            return False
        number: Any = value
        high = min(self.high, sys.maxsize if self.whole else sys.float_info.max)
        return bool(self.low <= number <= high and not (self.above and number == self.low))

    def __str__(self) -> str:
        text = "a whole number" if self.whole else "a finite number"
        if self.high < math.inf:
            text += f" from {self.low:,} to {self.high:,}"
        else:
            text += f" above {self.low}" if self.above else f" of {self.low} or more"
        return text + (", or auto" if self.auto else "")


_LIMITS = {
    "bandwidth": _Limits(0, above=True, auto=True),
    "h": _Limits(0, above=True),
    "r": _Limits(1, 1000, whole=True),
    "kappa": _Limits(0, 100, auto=True),
    "gamma": _Limits(0, above=True),
    "tol": _Limits(0, above=True),
    "max_iter": _Limits(1, 10**9, whole=True),
    "fuse": _Limits(0),
    "seed": _Limits(0, whole=True),
    "spatial": _Limits(1, 1000),
    "detail": _Limits(0, 1),
    "k": _Limits(1, 10**12, whole=True),
    "min_size": _Limits(1, 10**12, whole=True),
}
_CHOICES = {"space": SPACES, "kernel": KERNELS}
RIVALS = (("h", "bandwidth"), ("k", "detail"))
"""Pairs of options that set one thing in two ways."""


def flag(name: str) -> str:
    """The command-line spelling of a keyword."""
    return "--" + name.replace("_", "-")


def find_method(algo: str) -> Method:
    """The table row of `algo`, or an error that lists the choices."""
    if algo not in METHODS:
        raise UsageError(f"unknown method {algo!r}: choose one of {', '.join(METHODS)}")
    return METHODS[algo]


def check_taken(options: Iterable[str], algos: Collection[str]) -> None:
    """For options that go to several methods at once: refuse one that none of them takes."""
    taken = FOR_ALL.union(*(find_method(algo).options for algo in algos)) if algos else set()
    for name in options:
        if name not in taken:
            raise UsageError(f"no chosen method takes {flag(name)}: add one with --algo")


def check_one_h(algos: Iterable[str]) -> None:
    """Refuse one h for methods in which it means different things."""
    if {"grid", "ball"} <= {find_method(algo).family for algo in algos}:
        raise UsageError(
            "--h is a cell side for grid methods but a radius for ball methods: give --bandwidth"
        )


def _checked(name: str, value: Any) -> Any:
    """One option's value as a plain Python object."""
    if name in _CHOICES:
        if value not in _CHOICES[name]:
            raise UsageError(f"unknown {name} {value!r}: choose one of {', '.join(_CHOICES[name])}")
        return value
    if name not in _LIMITS:
        return bool(value)
    limits = _LIMITS[name]
    if limits.auto and isinstance(value, str) and value == "auto":
        return value
    if not limits.allow(value):
        raise UsageError(f"{flag(name)} must be {limits}, not {value!r}")
    return int(value) if limits.whole else float(value)


@dataclass(frozen=True)
class Settings:
    """Make these with `checked`. Values that follow from the data are 0 until resolved."""

    algo: str = "alpha"
    space: str = "rgb"
    bandwidth: float = 0
    h: float = 0
    r: int = 1
    kappa: float | Literal["auto"] = 1.0
    gamma: float = 1.0
    tol: float = 0
    max_iter: int = 100_000
    kernel: str = "flat"
    fuse: float | None = None
    seed: int | None = None
    spatial: float = 10.0
    detail: float = 0.5
    k: int | None = None
    connected: bool = False
    min_size: int | None = None
    """0 leaves it to the picture's size."""

    @classmethod
    def checked(cls, algo: str = "alpha", **options: Any) -> Settings:
        """Check options as a user gives them; None means not given."""
        method = find_method(algo)
        takes = method.options | FOR_ALL
        given = {name: value for name, value in options.items() if value is not None}
        if name := min(given.keys() - takes, default=None):
            users = [other for other, row in METHODS.items() if name in row.options]
            remedy = f"leave it out, or use {', '.join(users)}" if users else "no method does"
            raise UsageError(f"{algo} does not take {flag(name)}: {remedy}")
        for one, other in RIVALS:
            if one in given and other in given:
                raise UsageError(f"give {flag(one)} or {flag(other)}, not both")
        values = {name: _checked(name, value) for name, value in given.items()}
        if values.get("bandwidth") == "auto":
            del values["bandwidth"]
        return cls(algo, **{**method.defaults, **values})

    @property
    def method(self) -> Method:
        return METHODS[self.algo]

    @property
    def needs_bandwidth(self) -> bool:
        """Whether the bandwidth is left to the data."""
        return "bandwidth" in self.method.options and not (self.h or self.bandwidth)

    def check_shareable(self) -> None:
        """Refuse settings under which a label could not mean the same in every picture."""
        if self.method.family == "spatial" or self.connected:
            culprit = "--connected" if self.connected else f"--algo {self.algo}"
            raise UsageError(f"a palette holds colour classes, but {culprit} makes regions")

    def resolved(self, pixels: int, auto_bandwidth: float, whole_h: bool) -> Settings:
        """Fill in every length. `whole_h` rounds a derived cell side up, as images want."""
        cells_per_bandwidth = self.r + 0.5 if self.method.family == "grid" else 1
        given = self.h * cells_per_bandwidth or self.bandwidth
        bandwidth = given or auto_bandwidth * self.method.widening
        h = self.h or bandwidth / cells_per_bandwidth
        if whole_h and not self.h and self.method.family == "grid" and h > 1:
            h = float(math.ceil(h - 1e-9))
        # Park's tolerance of 20 is for 154,401 pixels at a bandwidth of 30.
        tol = self.tol or 20 * (pixels / 154_401) * (bandwidth / 30)
        fuse = bandwidth if self.fuse is None else self.fuse
        min_size = max(1, min(100, pixels // 500)) if self.min_size == 0 else self.min_size
        return replace(self, bandwidth=bandwidth, h=h, tol=tol, fuse=fuse, min_size=min_size)

    def scaled(self, factor: float) -> Settings:
        """These resolved settings with every length multiplied."""
        lengths = {name: factor * getattr(self, name) for name in ("bandwidth", "h", "tol", "fuse")}
        return replace(self, **lengths)

    def parameters(self) -> dict[str, Any]:
        """The values of the options that the method takes."""
        takes = self.method.options | FOR_ALL
        return {name: value for name, value in vars(self).items() if name in takes}
