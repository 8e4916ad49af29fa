"""One CSV row for each segment of a batch."""

from __future__ import annotations

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from meanseg.batch.request import Report
from meanseg.io.csv_file import csv_line, csv_rows
from meanseg.io.files import replacing, writing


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
            with replacing(path) as draft, draft.open("wb") as file:
                file.write(csv_line(["source", "page", *names]))
                for _ in range(count):
                    source, page, segments = pickle.load(waiting)
                    file.writelines(csv_rows(segments, names, (source, page)))
