"""Tables as plain text, which the terminal and the report then draw each in its own way."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from meanseg.evaluation.bench.results import FIGURES, MethodResult, Results, best_row
from meanseg.evaluation.scores import MEASURES

HEADINGS = {
    "seconds": "ms",
    "iterations": "Steps",
    "segments": "Segs",
    **{name: name.upper() for name in MEASURES},
    "covering": "Cover",
}


class Cell(NamedTuple):
    text: str
    deviation: str = ""
    is_best: bool = False


class TextTable(NamedTuple):
    """The first column names the rows; the others hold figures."""

    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = ()


def rounded(value: float) -> str:
    """Three significant digits, or a whole number."""
    decimals = 0 if value >= 99.95 else 1 if value >= 9.995 else 2
    return f"{value:.{decimals}f}"


def results_table(results: Results, title: str) -> TextTable:
    """A row for each result, with the best of each measure marked."""
    untuned = [row for rows in results.by_entry() for row in rows]
    best = {measure: best_row(untuned, [measure]) for measure in MEASURES if len(untuned) > 1}
    is_sweep = len(untuned) < len(results.rows)
    rows = []
    for row in results.rows:
        cells = [Cell(row.label), *(_cell(row, name, best.get(name) is row) for name in FIGURES)]
        if is_sweep:
            cells.append(Cell("" if row.wins is None else f"{row.wins / len(row.runs):.0%}"))
        rows.append(cells)
    headings = ["Method", *HEADINGS.values(), *["Wins"] * is_sweep]
    notes = ["Mean ± deviation over images. Higher scores are better, but for MAE and VI."]
    return TextTable(title, headings, rows, [*notes, *(_sweep_notes(results) if is_sweep else ())])


def _cell(row: MethodResult, name: str, is_best: bool) -> Cell:
    if name not in row.means:
        return Cell("–")
    mean, deviation = row.means[name], row.deviations[name]
    if name in ("ari", "ami", "fmi", "pri", "covering"):
        return Cell(f"{mean:z.3f}", f"±{deviation:.2f}", is_best)
    scale = 1000 if name == "seconds" else 1
    return Cell(rounded(mean * scale), f"±{rounded(deviation * scale)}", is_best)


def _sweep_notes(results: Results) -> Iterator[str]:
    criterion = " + ".join(HEADINGS[name] for name in results.best_by)
    yield f"Wins: the share of images on which a value is the method's best by {criterion}."
    yield "(best per image) takes those winners: it sees the truth, so no user can reach it."
    for rows in results.by_entry():
        measures = defaultdict(list)
        for row in rows:
            for name in row.best_for:
                measures[row.label].append(HEADINGS[name])
        for label, names in measures.items():
            yield f"Best common value for {', '.join(names)}: {label}"
