"""Runs gathered by method: means, deviations, and which value of a sweep did best."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from statistics import fmean, pstdev
from typing import Any

from meanseg.evaluation.bench.methods import MethodSpec
from meanseg.evaluation.bench.runs import ScoredRun
from meanseg.evaluation.scores import LOWER_IS_BETTER, MEASURES, Scores, pooled

FIGURES = ("seconds", "iterations", "segments", *MEASURES)
CSV_HEADER = ("source", "algo", "label", "tuned_by_truth", "chosen", *FIGURES)


@dataclass(frozen=True)
class MethodResult:
    """One method's runs, an image each."""

    spec: MethodSpec
    runs: Sequence[ScoredRun]
    wins: int | None = None
    """In a sweep, the images on which these values were the method's best."""
    best_for: tuple[str, ...] = ()
    """In a sweep, the measures for which these values are the best for all images together."""
    tuned_by_truth: bool = False
    """Each image has the run that scored best on it, which no user could choose."""

    @property
    def label(self) -> str:
        return self.spec.label + (" (best per image)" if self.tuned_by_truth else "")

    @cached_property
    def _columns(self) -> dict[str, list[float]]:
        rows = [run.figures() for run in self.runs]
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
        return pooled([run.scores for run in self.runs])

    def record(self) -> dict[str, Any]:
        """The row as JSON."""
        return {
            "algo": self.spec.algo,
            "label": self.label,
            "options": dict(self.spec.options),
            "images": len(self.runs),
            **{name: self.means.get(name) for name in FIGURES},
            "std": {name: self.deviations.get(name) for name in FIGURES},
            "swept": dict(self.spec.swept),
            "wins": self.wins,
            "best_for": list(self.best_for),
            "tuned_by_truth": self.tuned_by_truth,
        }


@dataclass(frozen=True)
class Results:
    """The results of all methods on all images."""

    rows: Sequence[MethodResult]
    sources: Sequence[str]
    """The names of the images, in the order of every row's runs."""
    best_by: Sequence[str]
    """The measures whose sum says which of two runs is better."""

    @classmethod
    def of(
        cls,
        methods: Sequence[MethodSpec],
        sources: Sequence[str],
        by_image: Sequence[Sequence[ScoredRun]],
        best_by: Sequence[str],
    ) -> Results:
        """`by_image` has, for each source, a run of each method."""
        plain = map(MethodResult, methods, zip(*by_image, strict=True))
        rows = []
        for _, group in groupby(plain, lambda row: row.spec.entry):
            sweep = list(group)
            rows += _with_wins(sweep, best_by) if len(sweep) > 1 else sweep
        return cls(rows, sources, best_by)

    def by_entry(self) -> Iterator[list[MethodResult]]:
        """The rows of each `algo`, without any that is tuned by the truth."""
        untuned = (row for row in self.rows if not row.tuned_by_truth)
        return (list(group) for _, group in groupby(untuned, lambda row: row.spec.entry))

    def csv_rows(self) -> Iterator[list[object]]:
        """A line for each image and row, under `CSV_HEADER`."""
        for index, source in enumerate(self.sources):
            for row in self.rows:
                run = row.runs[index]
                names = source, row.spec.algo, row.label, int(row.tuned_by_truth), run.label
                yield [*names, *run.figures().values()]


def signed_sum(scores: Scores, measures: Sequence[str]) -> float:
    """The sum of some measures, each signed so that more is better."""
    return float(sum(getattr(scores, m) * (-1 if m in LOWER_IS_BETTER else 1) for m in measures))


def best_row(rows: Sequence[MethodResult], measures: Sequence[str]) -> MethodResult:
    """The row with the best means; of equals, the first."""
    return max(rows, key=lambda row: signed_sum(row.scores, measures))


def _with_wins(sweep: Sequence[MethodResult], best_by: Sequence[str]) -> list[MethodResult]:
    """The rows of one method's sweep with their wins, and a row of each image's best run."""
    best = [
        max(runs, key=lambda run: signed_sum(run.scores, best_by))
        for runs in zip(*(row.runs for row in sweep), strict=True)
    ]
    wins = Counter(run.label for run in best)
    best_rows = {measure: best_row(sweep, [measure]) for measure in MEASURES}
    rows = [
        replace(
            row, wins=wins[row.label], best_for=tuple(m for m in MEASURES if best_rows[m] is row)
        )
        for row in sweep
    ]
    first = sweep[0].spec
    fixed = {name: value for name, value in first.options.items() if name not in first.swept}
    return [*rows, MethodResult(replace(first, swept={}, options=fixed), best, tuned_by_truth=True)]
