"""How a method declares its options, and the values that each one accepts."""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass, field, fields
from functools import cache
from numbers import Integral, Real
from typing import Any, ClassVar, Literal, NamedTuple, Self, TypeVar

from meanseg.errors import UsageError

T = TypeVar("T")
Auto = Literal["auto"]
"""The value of an option that is left to the data. A resolved method has none."""

SPACES = ("rgb", "yuv", "uv", "lab")
KERNELS = ("flat", "gaussian", "epanechnikov")


class Interval(NamedTuple):
    """The finite numbers from `low`, or from just `above` it, to `high`."""

    low: float
    high: float = math.inf
    above: bool = False
    whole: bool = False
    auto: bool = False

    def check(self, name: str, value: Any) -> Any:
        """The value as a plain Python object."""
        if self.auto and isinstance(value, str) and value == "auto":
            return value
        is_number = isinstance(value, Integral if self.whole else Real)
        if not is_number or isinstance(value, bool) or not self._holds(value):
            raise UsageError(f"`{name}` must be {self}, not {value!r}")
        return int(value) if self.whole else float(value)

    def _holds(self, number: Any) -> bool:
        high = min(self.high, sys.maxsize if self.whole else sys.float_info.max)
        return bool(self.low <= number <= high and not (self.above and number == self.low))

    def __str__(self) -> str:
        text = "a whole number" if self.whole else "a finite number"
        if self.high < math.inf:
            text += f" from {self.low:,} to {self.high:,}"
        else:
            text += f" above {self.low}" if self.above else f" of {self.low} or more"
        return text + (", or auto" if self.auto else "")


class Choice(NamedTuple):
    """One of a few names."""

    names: tuple[str, ...]

    def check(self, name: str, value: Any) -> Any:
        if value not in self.names:
            raise UsageError(f"unknown {name} {value!r}: choose one of {', '.join(self.names)}")
        return value


class Switch:
    """On or off."""

    def check(self, name: str, value: Any) -> bool:
        if value not in (True, False):
            raise UsageError(f"`{name}` must be true or false, not {value!r}")
        return bool(value)


Constraint = Interval | Choice | Switch
LENGTH = Interval(0, above=True, auto=True)
COUNT = Interval(1, 10**12, whole=True)


def option(default: T, constraint: Constraint) -> T:
    """A field of a `Method` that users can set."""
    return field(default=default, metadata={"constraint": constraint})


@dataclass(frozen=True, kw_only=True)
class Method:
    """A way to segment, with the values of its options. Subclasses add their own."""

    name: ClassVar[str]
    """As in `algo`."""

    space: str = "rgb"
    connected: bool = option(False, Switch())
    min_size: int | Auto | None = option(None, COUNT)

    @classmethod
    @cache
    def options(cls) -> dict[str, Constraint]:
        """The options that the method takes."""
        return {each.name: each.metadata["constraint"] for each in fields(cls) if each.metadata}

    @classmethod
    def checked(cls, **options: Any) -> Self:
        """The method with some of its options as a user gives them; None means not given."""
        constraints = cls.options()
        given = {name: value for name, value in options.items() if value is not None}
        values: dict[str, Any] = {
            name: constraints[name].check(name, given[name]) for name in given
        }
        method = cls(**values)
        method.check()
        return method

    def check(self) -> None:
        """Refuse options that contradict each other."""

    def with_options(self, **options: Any) -> Self:
        """As `dataclasses.replace`, which would take a twentieth of a small picture's run."""
        method = object.__new__(type(self))
        vars(method).update(vars(self), **options)
        return method

    def check_streamable(self, pixel_bytes: int) -> None:
        """Raise `NotStreamable` if the method needs the whole of an image with such pixels."""

    @property
    def least_size(self) -> int:
        """The resolved `min_size`, or 0 if no region is too small."""
        return int(self.min_size or 0)

    @property
    def parameters(self) -> dict[str, Any]:
        """The value of each option."""
        return {name: getattr(self, name) for name in self.options()}
