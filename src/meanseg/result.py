"""What a segmentation gives back."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from meanseg.blocks import Raster
from meanseg.errors import UsageError
from meanseg.image import Image, read_whole
from meanseg.measure import render
from meanseg.measure.display import Colours, Display
from meanseg.measure.table import SegmentTable
from meanseg.options import Method
from meanseg.parallel import Executor
from meanseg.sample_info import SampleInfo
from meanseg.spatial.base import SpatialMethod

if TYPE_CHECKING:
    from meanseg.spatial.merging import RegionTree

_DISPLAY_SAMPLE = 50_000


@dataclass(frozen=True, eq=False)
class Result:
    """A segmented image, or clustered points. It can be pickled.

    Attributes
    ----------
    labels : ndarray or TiledArray
        H x W, or Z x H x W, of the smallest unsigned type that fits. Labels run from 1 by falling
        area, and 0 marks pixels that took no part. A streamed image gives a `TiledArray`.
    segments : SegmentTable
        A row for each label that occurs.
    iterations : int
        The steps of mean shift that were taken.
    converged : bool
        Whether they ended by themselves, and not at `max_iter`.
    parameters : dict
        Every option as resolved, and the `range` of samples that counted as 0 to 255. Passed to
        `segment` as keywords, they repeat the run.
    """

    labels: Raster = field(repr=False)
    segments: SegmentTable = field(repr=False)
    method: Method
    iterations: int
    converged: bool
    image: Image = field(repr=False)
    info: SampleInfo = field(repr=False)
    tree: RegionTree | None = field(default=None, repr=False)

    @property
    def parameters(self) -> dict[str, Any]:
        return {**self.method.parameters, "range": self.info.range and list(self.info.range)}

    @property
    def is_solid(self) -> bool:
        """Whether every pixel took part."""
        return self.info.pixels == self.image.shape[0] * self.image.shape[1]

    @property
    def display(self) -> Display:
        """How the image's pixels are shown, which spread further than the segments' means."""
        display = Display.fitting(self.segments.means, self.segments.pixels, self.info)
        if not display.is_stretched:
            return display
        values = read_whole(self.image).values
        sample = values[np.random.default_rng(0).integers(len(values), size=_DISPLAY_SAMPLE)]
        return Display.stretching(sample, np.ones(len(sample)), self.info)

    def render(self, *, threads: int | None = 1) -> Raster:
        """Show each segment in its mean colour.

        Parameters
        ----------
        threads : int or None, default 1
            None uses all cores.

        Returns
        -------
        ndarray or TiledArray
            The labels' shape x 3 bytes, or x 4 if some pixels took no part and are transparent.

        Examples
        --------
        >>> import meanseg
        >>> meanseg.segment([[10, 12, 200]], h=20).render()[0].tolist()
        [[11, 11, 11], [11, 11, 11], [200, 200, 200]]
        """
        colours = self.segments.colour_map()[:, : 3 if self.is_solid else 4]
        return render.relabel(self.labels, colours, self.image.windows, Executor.of(threads))

    def overlay(self) -> Colours:
        """Show the image with each segment tinted and outlined, and the large ones numbered.

        Returns
        -------
        ndarray
            H x W x 3 bytes. A streamed image is loaded whole for it.

        Examples
        --------
        >>> import meanseg
        >>> meanseg.segment([[10, 12, 200]]).overlay().shape
        (1, 3, 3)
        """
        from meanseg.measure.overlay import overlay

        if self.image.metadata.slices:
            raise UsageError("a volume has no overlay: use render()")
        whole = read_whole(self.image)
        labels = np.asarray(self.labels).reshape(whole.shape)
        return overlay(self.display.to_rgb(whole.pixels), labels, self.segments)

    def filtered(self, *, threads: int | None = None) -> Raster:
        """Smooth the image and keep its edges: give each pixel its mode under ``algo="joint"``.

        Parameters
        ----------
        threads : int, optional
            All cores by default.

        Returns
        -------
        ndarray or TiledArray
            H x W, or H x W x C, of the image's own sample type. Pixels that took no part are NaN,
            or the type's least value.

        Examples
        --------
        >>> import meanseg
        >>> meanseg.segment([[10, 14, 200]], "joint", h=20).filtered().tolist()
        [[12, 12, 200]]
        """
        from meanseg.spatial.joint import JointMeanShift

        if not isinstance(self.method, JointMeanShift):
            raise UsageError(f"{self.method.name} filters no picture: use `algo='joint'`")
        return self.method.filtered(self.image, self.info, Executor.of(threads))

    def cutout(self) -> Colours:
        """Show the pixels that took part, and nothing of the others. It can serve as a `mask`.

        Returns
        -------
        ndarray
            H x W x 4 bytes, the last of them opacity.

        Examples
        --------
        >>> import meanseg
        >>> import numpy as np
        >>> meanseg.segment(np.uint8([[10, 200]]), mask=[[0, 1]]).cutout().tolist()
        [[[0, 0, 0, 0], [200, 200, 200, 255]]]
        """
        if self.image.metadata.slices:
            raise UsageError("a volume has no cut-out: use render()")
        whole = read_whole(self.image)
        rgba = np.full((*whole.shape, 4), 255, np.uint8)
        is_picture = whole.dtype == np.uint8 and whole.channels in (1, 3)
        rgba[..., :3] = whole.pixels if is_picture else self.display.to_rgb(whole.pixels)
        words = rgba.view(np.uint32)[..., 0]
        if whole.valid is not None:
            words *= whole.valid
        else:  # In a mask with no transparency, pure black means left out.
            rgba[~rgba[..., :3].any(axis=2), :3] = 1
        return rgba

    def cut(self, *, detail: float | None = None, k: int | None = None) -> Result:
        """Cut the hierarchy that ``algo="regions"`` built elsewhere, at almost no cost.

        Parameters
        ----------
        detail : float, optional
            From 0, coarse, to 1, fine.
        k : int, optional
            The number of regions. Not with `detail`.

        Returns
        -------
        Result

        Examples
        --------
        >>> import meanseg
        >>> from skimage.data import coffee
        >>> len(meanseg.segment(coffee(), "regions").cut(k=3).segments)
        3
        """
        if not (self.tree and isinstance(self.method, SpatialMethod)):
            raise UsageError(f"{self.method.name} builds no tree to cut: use `algo='regions'`")
        method = self.method.checked(**{**self.method.parameters, "detail": detail, "k": k})
        labels, segments = self.tree.cut(method, Executor())
        result = replace(self, labels=labels, segments=segments, method=method).with_area(
            Executor()
        )
        return result.measured(Executor()) if "std" in self.segments.columns else result

    def with_area(self, executor: Executor) -> Result:
        """The result with each segment's `area`, or its `volume`, if the image is calibrated."""
        size, is_volume = self.image.metadata.calibration, self.image.metadata.slices
        if size and size.depth and is_volume:
            volume = self.segments.pixels * float(size.width * size.height * size.depth)
            return replace(self, segments=self.segments.with_columns(volume=volume))
        if not size or is_volume:
            return self
        from meanseg.measure.properties import areas

        area = areas(self.segments, self.labels, self.image, executor)
        return replace(self, segments=self.segments.with_columns(area=area))

    def measured(self, executor: Executor) -> Result:
        """The result with the columns that `measure` adds."""
        from meanseg.measure.properties import region_properties

        columns = region_properties(self.segments, self.labels, self.image, executor)
        return replace(self, segments=self.segments.with_columns(**columns))
