"""What a batch is asked to do, what each input then needs, and what is reported of it."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from meanseg.batch import manifest
from meanseg.core.painting import Painter
from meanseg.core.palette import Palette
from meanseg.io.options import ReadOptions
from meanseg.settings import Settings, flag


@dataclass(frozen=True)
class Request:
    """The same for every input of a batch."""

    settings: Settings
    reading: ReadOptions
    save: tuple[str, ...] = ("labels", "mean")
    truth: Path | None = None
    stream: bool = False
    """Stream every input, however small."""
    force: bool = False
    skip_existing: bool = False
    palette: Palette | None = None
    palette_digest: str | None = None
    painter: Painter | None = None
    """A faster painter than the palette's, for the batch that it was found in."""
    protected: frozenset[str] = frozenset()
    """The real paths of files that the run reads, and that results might be named like."""

    @property
    def obstacle(self) -> str | None:
        """What among the options rules out streaming, if anything."""
        settings = self.settings
        needs = [f"--algo {settings.algo}"] if settings.method.family == "spatial" else []
        needs += [flag(name) for name in ("connected", "min_size") if getattr(settings, name)]
        needs += [f"--save {kind}" for kind in self.save if kind not in ("labels", "mean")]
        needs += ["--truth"] if self.truth else []
        return f"{needs[0]} needs the whole picture" if needs else None


@dataclass(frozen=True)
class Task:
    """One file, with absolute paths, so that any machine with the same storage can do it."""

    source: str
    """The path as the user gave it."""
    path: Path
    base: Path
    reading: ReadOptions
    truth: Path | None
    pages: int
    earlier_pages: frozenset[int | None]
    load: float
    is_streamed: bool
    threads: int

    def origin(self, request: Request) -> manifest.Origin:
        companions = [
            path and manifest.version_of(path) for path in (self.reading.mask, self.truth)
        ]
        reading = self.reading.bands, self.reading.range, self.reading.background
        asked = vars(request.settings), reading, sorted(request.save), self.is_streamed
        return manifest.Origin(
            manifest.locate(self.path, self.base.parent),
            manifest.version_of(self.path),
            digest([asked, companions, request.palette_digest]),
        )


class Report(NamedTuple):
    """What became of one picture or page."""

    source: str
    record: manifest.Record | None = None
    folder: Path | None = None
    error: str | None = None
    is_skipped: bool = False


def digest(value: object) -> str:
    """A short fingerprint of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
