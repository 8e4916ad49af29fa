"""What a spatial method is given and what it returns."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Self

from meanseg.errors import NotStreamable
from meanseg.image import Image
from meanseg.options import Method
from meanseg.parallel import Executor
from meanseg.sample_info import SampleInfo
from meanseg.samples import SampleSource

if TYPE_CHECKING:
    from meanseg.spatial.hierarchy import Hierarchy
    from meanseg.spatial.region_map import RegionMap


class Partition(NamedTuple):
    """An image in connected regions."""

    regions: RegionMap
    iterations: int
    converged: bool
    hierarchy: Hierarchy | None = None
    """How the regions merge further. Without it they are the segments."""


@dataclass(frozen=True, kw_only=True)
class SpatialMethod(Method, ABC):
    """A method that looks at where pixels are, as well as at their colours."""

    def check_streamable(self, pixel_bytes: int) -> None:
        raise NotStreamable(f"`algo={self.name!r}` needs the whole picture")

    @abstractmethod
    def resolved(self, source: SampleSource, info: SampleInfo) -> Self:
        """The method with every option filled in that is left to the data."""

    @abstractmethod
    def partition(self, image: Image, info: SampleInfo, executor: Executor) -> Partition:
        """The method must be resolved."""

    def region_count(self, hierarchy: Hierarchy) -> int:
        """Where to cut the hierarchy of the method's partition."""
        return hierarchy.natural_count
