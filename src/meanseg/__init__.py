"""Mean shift segmentation of pictures, and clustering of points.

Names load on first use, so that the command's help and completion never import NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from meanseg.errors import InputError, MeansegError, UsageError

if TYPE_CHECKING:
    from meanseg.api import (
        Palette,
        Result,
        cluster,
        fit_palette,
        load_palette,
        save_palette,
        segment,
    )

__version__ = "0.1.0"
__all__ = [
    "InputError",
    "MeansegError",
    "Palette",
    "Result",
    "UsageError",
    "cluster",
    "fit_palette",
    "load_palette",
    "save_palette",
    "segment",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = value = getattr(import_module("meanseg.api"), name)
    return value


def __dir__() -> list[str]:
    return __all__
