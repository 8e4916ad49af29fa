"""Mean shift segmentation of images, and clustering of points.

Start with `segment`. `segment_files` does all that the command does with files and folders.
Names load on first use, so that the command's help and completion never import NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from meanseg.api import cluster as cluster
    from meanseg.api import fit_palette as fit_palette
    from meanseg.api import segment as segment
    from meanseg.batch.api import segment_files as segment_files
    from meanseg.batch.request import Report as Report
    from meanseg.blocks import TiledArray as TiledArray
    from meanseg.clustering.model import Palette as Palette
    from meanseg.errors import InputError as InputError
    from meanseg.errors import MeansegError as MeansegError
    from meanseg.errors import UsageError as UsageError
    from meanseg.io.palette_file import load_palette as load_palette
    from meanseg.io.palette_file import save_palette as save_palette
    from meanseg.measure.table import Segment as Segment
    from meanseg.measure.table import SegmentTable as SegmentTable
    from meanseg.result import Result as Result

__version__ = "0.2.0"

_HOMES = {
    "segment": "api",
    "fit_palette": "api",
    "cluster": "api",
    "segment_files": "batch.api",
    "load_palette": "io.palette_file",
    "save_palette": "io.palette_file",
    "Result": "result",
    "Report": "batch.request",
    "Palette": "clustering.model",
    "Segment": "measure.table",
    "SegmentTable": "measure.table",
    "TiledArray": "blocks",
    "MeansegError": "errors",
    "InputError": "errors",
    "UsageError": "errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
