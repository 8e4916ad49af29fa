"""Who owns the files of a result, and whether they are whole.

A result is `NAME.json` and the files that it lists. While one is being made, the hidden file
`.NAME.meanseg` is both its lock and its journal: it names the source and every file in play, so
that whoever comes after a crash knows what is theirs to replace.

Results are not synced, as waiting for the disk would take longer than segmenting. They can be made
again, so it is enough that a rerun notices what a power cut has left of them.
"""

from __future__ import annotations

import json
import math
import os
import re
import zlib
from contextlib import suppress
from functools import lru_cache
from hashlib import file_digest
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from meanseg.errors import OutputError
from meanseg.io.record import digest, pop_segments, without_segments
from meanseg.measure.table import COLUMNS, SegmentTable

RESULT_FILE = re.compile(
    r"([^/]+)\.(?:(?:labels|mean|filtered|overlay|cutout|mask\d+)\.(?:png|tif|npy)|segments\.csv|geojson|gpkg|json)",
    re.DOTALL,
)
_RECORD_OR_JOURNAL = re.compile(r"(.+)\.json|\.(.+)\.meanseg", re.DOTALL)
_LARGEST_HASHED = 2**28
_PNG_END = b"IEND\xaeB`\x82"


def version_of(path: Path) -> str:
    """What changes when a file does: its hash, or past 256 MiB its size and time."""
    status = path.stat()
    if status.st_size > _LARGEST_HASHED:
        return f"{status.st_size} bytes at {status.st_mtime_ns}"
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def locate(source: Path, folder: Path) -> str:
    """The way from a folder of results to a source, which stays true when both are moved."""
    real = Path(os.path.realpath(source.parent), source.name)
    return os.path.relpath(real, os.path.realpath(folder))


class Origin(NamedTuple):
    """What a result was made from."""

    path: str
    """See `locate`."""
    version: str
    request: str
    """A digest of every option that shapes the result."""

    def follows(self, old: Origin, folder: Path) -> bool:
        """Whether this is the source of `old`, as it was or after it was moved."""
        has_moved = old.version == self.version and not os.path.exists(folder / old.path)  # noqa: PTH110
        return old.path == self.path or has_moved


class Manifest(NamedTuple):
    """What a record or a journal says of a result: where it came from, and its files."""

    origin: Origin
    files: frozenset[str]


def read_manifest(path: Path) -> Manifest | None:
    """From a record or a journal; None if there is none, or it is another program's file."""
    try:
        status = path.stat()
        return _read_manifest(path, status.st_ino, status.st_size, status.st_ctime_ns)
    except OSError:
        return None


@lru_cache(maxsize=64)
def _read_manifest(path: Path, *_version: int) -> Manifest | None:
    """A rerun asks several times."""
    return parse_manifest(without_segments(path))


def parse_manifest(text: bytes) -> Manifest | None:
    with suppress(Exception):  # Anything can be in the file.
        stored = json.loads(text)
        origin = Origin(*(str(stored["origin"][name]) for name in Origin._fields))
        if b"\0" not in os.fsencode(origin.path):
            return Manifest(origin, frozenset(map(str, stored["files"])))
    return None


def owner_of(base: Path) -> Manifest | None:
    """The manifest of the result `base`, whole or unfinished."""
    return read_manifest(record_path(base)) or read_manifest(journal_path(base))


def check_owner(base: Path, owner: Manifest | None, origin: Origin) -> None:
    """Refuse to go on over the results of another source."""
    if owner and not origin.follows(owner.origin, base.parent):
        other = os.path.normpath(base.parent.resolve() / owner.origin.path)
        raise OutputError(
            f"{record_path(base)} is the result of {other}: "
            "choose another folder with `output`, or replace it with `force`"
        )


def names_in(folder: Path) -> list[str]:
    """The names in `folder` that may be results, whole or unfinished."""
    try:
        files = os.listdir(folder)  # noqa: PTH208
    except OSError:
        return []
    return [match[1] or match[2] for match in map(_RECORD_OR_JOURNAL.fullmatch, files) if match]


def is_result(path: Path) -> bool:
    """Whether this tool wrote the picture at `path`."""
    match = RESULT_FILE.fullmatch(path.name)
    if not match:
        return False
    base = path.with_name(match[1])
    manifests = read_manifest(journal_path(base)), read_manifest(record_path(base))
    return any(each and path.name in each.files for each in manifests)


def record_path(base: Path) -> Path:
    return base.with_name(f"{base.name}.json")


def journal_path(base: Path) -> Path:
    return base.with_name(f".{base.name}.meanseg")


def finished(base: Path, origin: Origin) -> tuple[dict[str, Any], SegmentTable] | None:
    """The record and segments of the result `base`, if it is whole and was made from just this."""
    with suppress(Exception):  # Damage of any kind.
        record = json.loads(record_path(base).read_bytes())
        segments = pop_segments(record, base.parent)
        sizes = record["origin"]["sizes"]
        files = map(base.with_name, record["files"])
        if (
            record["origin"] == origin_field(origin, sizes, record, segments)
            and math.isfinite(record["seconds"])
            and all(map(_is_whole, files, sizes))
            and not journal_path(base).exists()
        ):
            return record, segments
    return None


def origin_field(
    origin: Origin, sizes: list[int], record: dict[str, Any], segments: SegmentTable
) -> dict[str, Any]:
    """A record's `origin`, whose checksum covers all that is the same from run to run."""
    fields = {name: value for name, value in record.items() if name not in ("seconds", "origin")}
    columns = [segments.columns[name] for name in COLUMNS if name in segments.columns]
    checksum = digest([fields, sizes, *map(_summary, columns)])
    return {**origin._asdict(), "sizes": sizes, "checksum": checksum}


def _summary(column: NDArray[Any]) -> object:
    """The same for a column as it was written and as it is read back, in another type."""
    if column.dtype.kind not in "uif":
        return column.tolist()
    return column.shape, zlib.crc32(column.astype("<f8", "C").data)


def _is_whole(path: Path, size: int) -> bool:
    """A PNG is known by its end, so one that was retouched or recompressed since is kept."""
    if path.suffix != ".png":
        return path.stat().st_size >= size
    with path.open("rb") as file:
        file.seek(-len(_PNG_END), os.SEEK_END)
        return file.read() == _PNG_END
