"""One CSV row for each segment of a batch."""

from __future__ import annotations

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from meanseg.batch.request import Report
from meanseg.io.files import writing
from meanseg.io.table import write_csv
from meanseg.measure.table import SegmentTable


def tabulated(reports: Iterable[Report], path: Path) -> Iterator[Report]:
    """Pass the reports on, and after the last write their segments to `path`.

    The columns depend on every picture, so the tables wait in a temporary file.
    """
    widest: dict[str, tuple[str, ...]] = {}
    count = 0
    with tempfile.TemporaryFile() as waiting:
        for report in reports:
            if segments := report.segments:
                if report.classes:  # Without its zeros, a class's average share would be too high.
                    segments = segments.with_absent(report.classes)
                for name, parts in segments.scalar_names().items():
                    widest[name] = max(widest.get(name, ()), parts, key=len)
                with writing(path):
                    pickle.dump((report.source, report.record["page"], segments), waiting)
                count += 1
            yield report
        if count:  # With no picture done, an earlier table is worth more than a bare header.
            waiting.seek(0)
            names = [part for parts in widest.values() for part in parts]
            rows = (row for _ in range(count) for row in _rows(names, *pickle.load(waiting)))
            write_csv(path, ["source", "page", *names], rows)


def _rows(
    names: list[str], source: str, page: int | None, segments: SegmentTable
) -> Iterator[tuple[Any, ...]]:
    for chunk in segments.chunks():
        columns = segments.scalars(chunk)
        blank = [None] * len(columns["label"])
        for row in zip(*(columns.get(name, blank) for name in names), strict=True):
            yield source, page, *row
