"""Channel histograms, and what follows from them: the automatic bandwidth and κ."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from meanseg import spaces
from meanseg.kernels.clustering import levels, points
from meanseg.sample_info import SampleInfo
from meanseg.samples import Samples, SampleSource

BANDWIDTH_PER_SIGMA = 0.35
LEAST_STEPS = 3
WIDE_FLAT_ENTROPY = 5.3

_BINS = np.arange(256.0)


@dataclass(frozen=True)
class ChannelHistograms:
    """256 bins a channel: one a level for 8-bit data, else over the channel's span."""

    counts: NDArray[np.int64]
    widths: NDArray[np.float64]

    @classmethod
    def of(cls, source: SampleSource, info: SampleInfo, space: str = "rgb") -> ChannelHistograms:
        axes = spaces.axes(space, info.channels)
        if info.dtype == np.uint8 and space == "rgb":
            return cls(np.add.reduce([*source.map(_count_levels)]), np.array([info.unit]))
        if info.is_plain_bytes and space != "lab":
            low, widths = np.zeros(axes), np.ones(axes)
        else:
            limits = np.concatenate([*source.map(partial(_spans, info, space))], axis=None)
            low, high = points.span(limits.reshape(-1, axes))
            widths = (high - low) / 256
        counts = sum(source.map(partial(_count_bins, info, space, low, widths)))
        return cls(np.asarray(counts), widths)

    @property
    def sigma(self) -> float:
        """The channels' typical spread. Counts are replaced by their roots, so that a plain
        backdrop does not decide it."""
        shares = np.sqrt(self.counts)
        shares /= shares.sum(axis=1, keepdims=True)
        variances = (shares * (_BINS - (shares @ _BINS)[:, None]) ** 2).sum(axis=1)
        return math.hypot(*np.sqrt(variances / len(variances)) * self.widths)

    @property
    def entropy(self) -> list[float]:
        """Each channel's entropy, in nats."""
        shares = self.counts / self.counts.sum(axis=1, keepdims=True)
        return [float(row[row > 0] @ np.log(1 / row[row > 0])) for row in shares]

    @property
    def wide_flat(self) -> bool:
        return min(self.entropy) > WIDE_FLAT_ENTROPY

    @property
    def kappa(self) -> float:
        """Park's advice: overshoot less where the histograms have no clear peaks."""
        return 0.5 if self.wide_flat else 1.0

    def bandwidth(self, info: SampleInfo) -> float:
        """The automatic bandwidth; never 0."""
        least = 0 if info.dtype.kind == "f" else LEAST_STEPS * info.unit
        # Identical points info one class at any bandwidth, so it need only suit their size.
        return max(BANDWIDTH_PER_SIGMA * self.sigma, least) or max(1, -info.low, info.high)


def _count_levels(samples: Samples) -> NDArray[np.int64]:
    counts: NDArray[np.int64]
    if samples.weights is None:
        counts = levels.count_levels(samples.values)
    else:
        channels = samples.values.T
        counts = np.array([np.bincount(c, samples.weights, 256) for c in channels], np.int64)
    return counts


def _spans(info: SampleInfo, space: str, samples: Samples) -> NDArray[np.float64]:
    return np.array([points.span(info.convert(chunk.values, space)) for chunk in samples.chunks()])


def _count_bins(
    info: SampleInfo,
    space: str,
    low: NDArray[np.float64],
    widths: NDArray[np.float64],
    samples: Samples,
) -> NDArray[np.int64]:
    counts = np.zeros((len(low), 256), np.int64)
    for chunk in samples.chunks():
        counts += points.histogram(info.convert(chunk.values, space), chunk.weights, low, widths)
    return counts
