"""Clustering the rows of an array or a data frame."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from numpy.typing import NDArray

from meanseg import spaces
from meanseg.clustering.bandwidth import Spread
from meanseg.clustering.base import ColourMethod, Points, Weights
from meanseg.clustering.components import principal_components
from meanseg.clustering.fit import fit
from meanseg.clustering.model import ColourModel
from meanseg.errors import InputError, UsageError
from meanseg.image import ArrayImage, Labels
from meanseg.measure.table import SegmentTable
from meanseg.measure.totals import label_totals
from meanseg.methods import create_method
from meanseg.parallel import Executor, Progress
from meanseg.result import Result
from meanseg.sample_info import SampleInfo
from meanseg.samples import InMemory, Samples
from meanseg.spaces import BYTE_RANGE

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from meanseg.api import Options
    from meanseg.clustering.neighbours import Nearest
    from meanseg.clustering.stability import Cores

_MOST_WEIGHT = 2**32
"""Methods add whole weights. Fractions, and larger totals, are scaled to this total."""
_FEW_DIMENSIONS = 4
"""With more, fine classes take n² steps, so only the cores climb and the rest follow them."""
_HALVINGS = 8
_AGREEMENT = 0.97
"""A run is fine enough once its classes keep this share of the cores with their own cluster."""
_REACH = 1e9
"""In bandwidths. Strays from further off are drawn in for a run, so that cells can hold them."""


@dataclass(frozen=True, eq=False)
class Clusters(Result):
    """Clustered points: a `Result` with n labels, which can label new points too."""

    def predict(self, points: ArrayLike) -> Labels:
        """Give each new point the label of the nearest point that was clustered.

        Parameters
        ----------
        points : array-like or data frame
            m x d, with the columns in the same order.

        Returns
        -------
        ndarray
            m labels. A row with a missing value or an infinity gets 0.

        Examples
        --------
        >>> import meanseg
        >>> meanseg.cluster([1, 2, 50], bandwidth=5).predict([47, 0]).tolist()
        [2, 1]
        """
        rows = _rows(points)
        if rows.shape[1] != self.info.channels:
            raise InputError(f"points must have {self.info.channels} columns, not {rows.shape[1]}")
        nearest, known = self._known
        finite = np.isfinite(rows).all(axis=1)
        labels = np.zeros(len(rows), known.dtype)
        labels[finite] = known[nearest(self.info.convert(rows[finite], self.method.space))]
        return labels

    @cached_property
    def _known(self) -> tuple[Nearest, Labels]:
        from meanseg.clustering.neighbours import Nearest

        assert isinstance(self.image, ArrayImage)
        labels = np.asarray(self.labels)
        labels = labels if self.image.valid is None else labels[self.image.valid[:, 0]]
        return Nearest(self.info.convert(self.image.values, self.method.space)), labels


def cluster(
    points: ArrayLike,
    algo: str = "alpha",
    *,
    weights: ArrayLike | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    **options: Unpack[Options],
) -> Clusters:
    """Cluster the rows of an array, in its own units.

    Without `bandwidth`, `h` or `k`, it finds the clusters that last over the widest range of
    bandwidths. Modes that no valley parts are then joined, and strays join the nearest cluster.

    Parameters
    ----------
    points : array-like or data frame
        n x d. A row with a missing value or an infinity takes no part, and gets label 0.
    algo : str, default "alpha"
        Any colour method.
    weights : array-like, optional
        What each row counts for, 0 or more. Whole numbers act as repeated rows. A row of
        weight 0 is labelled as by `Clusters.predict`.
    threads, progress, **options
        As for `segment`.

    Returns
    -------
    Clusters
        With n labels, from 1 by falling size. A segment's ``pixels`` is its total weight.

    Examples
    --------
    >>> import numpy as np, meanseg
    >>> points = np.random.default_rng(0).normal([[0, 0]] * 50 + [[9, 9]] * 30)
    >>> meanseg.cluster(points).segments.pixels.tolist()
    [50, 30]
    >>> meanseg.cluster([[0, 0], [0, 1], [9, 9]], bandwidth=3, weights=[1, 1, 5]).labels.tolist()
    [2, 2, 1]
    """
    method, executor = create_method(algo, **options), Executor.of(threads, progress)
    if not isinstance(method, ColourMethod) or method.connected or method.min_size:
        raise UsageError("points have no neighbours in a picture: use segment() for regions")
    rows = _rows(points)
    given = checked_weights(weights, len(rows))
    finite = np.isfinite(rows).all(axis=1)
    valid = finite & (given > 0)
    if not valid.any():
        raise InputError("no row has finite values and a weight above 0")
    image = ArrayImage(rows[:, None], None if valid.all() else valid[:, None], BYTE_RANGE)
    counts, unit = whole_weights(given[valid])
    samples = Samples(image.values, BYTE_RANGE, counts)
    info = _info(samples)
    if method.is_automatic and not method.k:
        observations = counts.astype(float) * (1 if unit == 1 else len(counts) / info.pixels)
        model, groups = _stable_clusters(samples, observations, method, executor)
        totals = label_totals(groups, samples, info, groups.max())
        table, ranks = SegmentTable.ranked(totals, info)
        labels = ranks[groups]
    else:
        model, labels = _fit(samples, method, executor)
        table = model.classes
    if unit != 1:
        table = table.with_columns(pixels=table.pixels * unit)
    labels = image.place(labels)[:, 0]
    result = Clusters(labels, table, model.method, model.iterations, model.converged, image, info)
    if (weightless := finite & ~valid).any():
        labels[weightless] = result.predict(rows[weightless])
    return result


def whole_weights(weights: NDArray[np.float64]) -> tuple[Weights, float]:
    """Weights above 0 as whole numbers, and what 1 then stands for."""
    largest = weights.max()
    unit = largest * ((weights / largest).sum() / _MOST_WEIGHT)
    if unit <= 1 and (weights == np.rint(weights)).all():
        return weights.astype(np.int64), 1
    return np.rint(weights / unit).clip(1).astype(np.int64), float(unit)


def _numbers(given: Any, name: str) -> NDArray[np.float64]:
    """A copy in floating point, with NaN for whatever is missing."""
    if hasattr(given, "iloc"):  # Only pandas itself can turn its NA into NaN.
        kinds = {dtype.kind for dtype in (given.dtypes if given.ndim == 2 else [given.dtype])}
        given = given.to_numpy(float, na_value=np.nan) if kinds <= set("biuf") else given
    array = np.asarray(given)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must be numbers only, not {array.dtype}")
    numbers = np.array(array, np.float64, order="C")
    if isinstance(given, np.ma.MaskedArray):
        numbers[np.ma.getmaskarray(given)] = np.nan
    return numbers


def _rows(points: ArrayLike) -> Points:
    rows = _numbers(points, "points")
    if rows.ndim not in (1, 2) or not rows.size:
        raise InputError(f"points must be n x d numbers, not of shape {rows.shape}")
    return rows.reshape(len(rows), -1)


def checked_weights(weights: ArrayLike | None, count: int) -> NDArray[np.float64]:
    """The weights of `count` rows as a caller gives them; None means 1 for each."""
    numbers = np.ones(count) if weights is None else _numbers(weights, "weights")
    if numbers.shape != (count,) or not (np.isfinite(numbers) & (numbers >= 0)).all():
        raise InputError(f"weights must be {count:,} finite numbers of 0 or more, one for each row")
    if not numbers.any():
        raise InputError("the weights are all zero")
    return numbers


def _info(samples: Samples) -> SampleInfo:
    assert samples.weights is not None
    return replace(SampleInfo.of(samples), pixels=int(samples.weights.sum()))


def _fit(samples: Samples, method: ColourMethod, executor: Executor) -> tuple[ColourModel, Labels]:
    info = _info(samples)
    model = fit(InMemory(samples, executor), info, method, executor, whole=False)
    return model, model.predict(samples.values, info, executor)


def _space(samples: Samples, method: ColourMethod, executor: Executor) -> spaces.Space:
    """The space, or the principal components, in which `fit` clusters the samples."""
    source, info = InMemory(samples, executor), _info(samples)
    spaces.check_channels(method.space, info.channels)
    if (method.components or info.channels) >= info.channels:
        return method.space
    spread = Spread.of(source, info, method.space, trims=False)
    return principal_components(source, info, spread, method.components)


def _stable_clusters(
    samples: Samples, observations: NDArray[np.float64], method: ColourMethod, executor: Executor
) -> tuple[ColourModel, Labels]:
    """The method's model, and each sample's cluster from 0: its classes, joined by stable cores."""
    from meanseg.clustering.neighbours import Nearest
    from meanseg.clustering.stability import stable_cores

    space = _space(samples, method, executor)
    points = spaces.convert(samples.values, space, None)
    least_share = method.min_share if isinstance(method.min_share, float) else 0
    cores = stable_cores(points, observations, least_share, executor.stage(0, 0.5))
    is_few = points.shape[1] <= _FEW_DIMENSIONS
    nearest, core_rows = Nearest(points[cores.rows]), cores.rows if is_few else slice(None)
    climbing = samples if is_few else samples[cores.rows]
    model, classes, votes = _fine_classes(climbing, core_rows, cores, method, executor)
    clusters, coreless = votes.argmax(axis=1), ~votes.any(axis=1)
    means = spaces.convert(model.classes.means[coreless], space, None)
    clusters[coreless] = cores.clusters[nearest(means)]
    clusters = np.unique(clusters, return_inverse=True)[1].astype(np.uint32)[classes]
    executor.progress(1)
    return model, clusters if is_few else clusters[nearest(points)]


def _fine_classes(
    samples: Samples, core_rows: Any, cores: Cores, method: ColourMethod, executor: Executor
) -> tuple[ColourModel, Labels, NDArray[np.float64]]:
    """Halve the bandwidth until the method's classes keep the clusters of the cores apart.

    Gives its model, each sample's class from 0, and each class's core weight by cluster.
    """
    middle, reach = np.median(samples.values[core_rows], axis=0), _REACH * cores.bandwidth
    samples = replace(samples, values=samples.values.clip(middle - reach, middle + reach))
    for share in 0.5 ** np.arange(1, _HALVINGS + 1):
        finer = replace(method, bandwidth=float(share * cores.bandwidth), min_share=0.0)
        model, labels = _fit(samples, finer, executor.stage(1 - share, 1 - share / 2))
        votes = np.zeros((len(model.classes), cores.clusters.max() + 1))
        np.add.at(votes, (labels[core_rows] - 1, cores.clusters), cores.weights)
        won = np.bincount(votes.argmax(axis=1), votes.max(axis=1), votes.shape[1])
        if won.all() and won.sum() >= _AGREEMENT * votes.sum():
            break
    return model, labels - 1, votes
