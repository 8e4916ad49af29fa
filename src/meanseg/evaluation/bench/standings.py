"""Trials gathered by contender: means, deviations, and which value of a sweep did best."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from statistics import fmean, pstdev
from typing import Any

from meanseg.evaluation.bench.contenders import Contender
from meanseg.evaluation.bench.trials import Trial
from meanseg.evaluation.scores import LOWER_IS_BETTER, MEASURES, Scores, pooled

FIGURES = ("seconds", "iterations", "segments", *MEASURES)
CSV_HEADER = ("source", "algo", "label", "tuned_by_truth", "chosen", *FIGURES)


@dataclass(frozen=True)
class Standing:
    """One contender's trials, an image each."""

    contender: Contender
    trials: Sequence[Trial]
    wins: int | None = None
    """In a sweep, the images on which these values were the method's best."""
    best_for: tuple[str, ...] = ()
    """In a sweep, the measures for which these values are the best for all images together."""
    tuned_by_truth: bool = False
    """Each image has the trial that scored best on it, which no user could choose."""

    @property
    def label(self) -> str:
        return self.contender.label + (" (best per image)" if self.tuned_by_truth else "")

    @cached_property
    def _columns(self) -> dict[str, list[float]]:
        rows = [trial.figures() for trial in self.trials]
        columns = {name: [x for row in rows if (x := row[name]) is not None] for name in FIGURES}
        return {name: values for name, values in columns.items() if values}

    @cached_property
    def means(self) -> dict[str, float]:
        """By figure; a baseline has no iterations. Covering is pooled by area."""
        means = {name: fmean(values) for name, values in self._columns.items()}
        return means | self.scores.measures()

    @cached_property
    def deviations(self) -> dict[str, float]:
        return {name: pstdev(values) for name, values in self._columns.items()}

    @cached_property
    def scores(self) -> Scores:
        return pooled([trial.scores for trial in self.trials])

    def record(self) -> dict[str, Any]:
        """The row as JSON."""
        return {
            "algo": self.contender.algo,
            "label": self.label,
            "options": dict(self.contender.options),
            "images": len(self.trials),
            **{name: self.means.get(name) for name in FIGURES},
            "std": {name: self.deviations.get(name) for name in FIGURES},
            "swept": dict(self.contender.swept),
            "wins": self.wins,
            "best_for": list(self.best_for),
            "tuned_by_truth": self.tuned_by_truth,
        }


@dataclass(frozen=True)
class Standings:
    """The outcome of a whole run."""

    rows: Sequence[Standing]
    sources: Sequence[str]
    """The names of the images, in the order of every row's trials."""
    best_by: Sequence[str]
    """The measures whose sum says which of two trials is better."""

    @classmethod
    def of(
        cls,
        contenders: Sequence[Contender],
        sources: Sequence[str],
        by_image: Sequence[Sequence[Trial]],
        best_by: Sequence[str],
    ) -> Standings:
        """`by_image` has, for each source, a trial of each contender."""
        plain = map(Standing, contenders, zip(*by_image, strict=True))
        rows = []
        for _, group in groupby(plain, lambda row: row.contender.entry):
            sweep = list(group)
            rows += _judged(sweep, best_by) if len(sweep) > 1 else sweep
        return cls(rows, sources, best_by)

    def by_entry(self) -> Iterator[list[Standing]]:
        """The rows of each `--algo`, without any that is tuned by the truth."""
        honest = (row for row in self.rows if not row.tuned_by_truth)
        return (list(group) for _, group in groupby(honest, lambda row: row.contender.entry))

    def csv_rows(self) -> Iterator[list[object]]:
        """A line for each image and row, under `CSV_HEADER`."""
        for index, source in enumerate(self.sources):
            for row in self.rows:
                trial = row.trials[index]
                names = source, row.contender.algo, row.label, int(row.tuned_by_truth), trial.label
                yield [*names, *trial.figures().values()]


def merit(scores: Scores, measures: Sequence[str]) -> float:
    """The sum of some measures, each signed so that more is better."""
    return float(sum(getattr(scores, m) * (-1 if m in LOWER_IS_BETTER else 1) for m in measures))


def leader(rows: Sequence[Standing], measures: Sequence[str]) -> Standing:
    """The row with the best means; of equals, the first."""
    return max(rows, key=lambda row: merit(row.scores, measures))


def _judged(sweep: Sequence[Standing], best_by: Sequence[str]) -> list[Standing]:
    """The rows of one method's sweep with their wins, and a row of each image's best trial."""
    best = [
        max(trials, key=lambda trial: merit(trial.scores, best_by))
        for trials in zip(*(row.trials for row in sweep), strict=True)
    ]
    wins = Counter(trial.label for trial in best)
    leaders = {measure: leader(sweep, [measure]) for measure in MEASURES}
    rows = [
        replace(row, wins=wins[row.label], best_for=tuple(m for m in MEASURES if leaders[m] is row))
        for row in sweep
    ]
    first = sweep[0].contender
    fixed = {name: value for name, value in first.options.items() if name not in first.swept}
    return [*rows, Standing(replace(first, swept={}, options=fixed), best, tuned_by_truth=True)]
