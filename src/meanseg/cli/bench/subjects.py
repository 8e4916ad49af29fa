"""`meanseg bench --subjects`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from meanseg.cli import console
from meanseg.cli.bench.output import Output
from meanseg.errors import InputError
from meanseg.evaluation.bench.tables import Cell, TextTable
from meanseg.evaluation.datasets import choose, find_samples
from meanseg.evaluation.selection import GOAL, MAX_CLICKS, Scores, score_case
from meanseg.io.csv_file import write_csv

_HEADER = ("source", *Scores._fields)
_HEADINGS = ("Data set", "Images", "Unaided IoU", "Box IoU", "Clicks", "Clicks after box")


def run_subjects(
    folders: Sequence[Path],
    output: Output,
    split: str | None = None,
    limit: int | None = None,
    seed: int | None = None,
) -> bool:
    """Score, print and write. Returns whether every image was scored."""
    found = find_samples(folders, split)
    output.check(_HEADER, [path for sample in found for path in sample.images + sample.truths])
    samples, scores = choose(found, limit, seed), {}
    with console.Bar("Selecting") as bar:
        for done, sample in enumerate(samples, 1):
            try:
                scores[sample.name] = score_case(sample.load())
            except InputError as error:
                console.complain(f"{sample.name}: {error}")
            bar(done / len(samples))
    if not scores:
        raise InputError("no image could be scored")
    means = Scores(*np.mean(list(scores.values()), axis=0).tolist())
    names, failed = ", ".join(path.resolve().name for path in folders), len(samples) - len(scores)
    cells = [names, f"{len(scores):,}", *(f"{mean:.3f}" for mean in means)]
    note = f"Means. Clicks are those needed for an IoU of {GOAL}, up to {MAX_CLICKS}."
    table = TextTable("Selecting the subject", _HEADINGS, [[*map(Cell, cells)]], [note])
    output.show([table], [{"images": len(scores), "failed": failed, **means._asdict()}])
    if output.csv:
        write_csv(output.csv, _HEADER, [(name, *row) for name, row in scores.items()])
    return not failed
