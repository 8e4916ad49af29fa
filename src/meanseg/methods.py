"""The table of methods. It imports none of them, so that help and completion stay light.

A colour method's module has `find_modes` and a spatial method's has `split`: see `protocol`.
"""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

Family = Literal["grid", "ball", "spatial"]


class Method(NamedTuple):
    """One row of the table."""

    family: Family
    module: str
    options: frozenset[str]
    """The settings that the method takes, beyond those that all take."""
    defaults: Mapping[str, Any] = MappingProxyType({})
    """Where its settings differ from the usual defaults."""
    widening: float = 1
    """The factor on the automatic bandwidth."""

    def load(self) -> Any:
        """Import the method's module."""
        return import_module(
            f"meanseg.{'spatial' if self.family == 'spatial' else 'clustering'}.{self.module}"
        )


_COLOUR = frozenset({"space", "bandwidth", "h", "max_iter", "k"})
_GRID = _COLOUR | {"r", "tol"}
_BALL = _COLOUR | {"kernel", "fuse"}
_JOINT = _COLOUR - {"k"} | {"spatial"}

METHODS: dict[str, Method] = {
    "alpha": Method("grid", "grid", _GRID | {"kappa", "gamma"}),
    "mspp": Method("grid", "grid", _GRID, {"kappa": 0.0}),
    "meanshift": Method("ball", "meanshift", _BALL | {"tol"}),
    "gms": Method("ball", "gms", _BALL),
    "pams": Method("ball", "pams", _BALL | {"seed"}),
    "zfms": Method("ball", "zfms", _BALL),
    "joint": Method("spatial", "joint", _JOINT, {"min_size": 0}, 1.3),
    "regions": Method("spatial", "regions", frozenset({"detail", "k"})),
}
