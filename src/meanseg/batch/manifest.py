"""Who owns the files of a result, and replacing them so that nothing is ever lost.

A result is `NAME.json` and the files that it lists. While one is being made, the hidden file
`.NAME.meanseg` is both its lock and its journal: it names the source and every file in play, so
that whoever comes after a crash knows what is theirs to replace.
"""

from __future__ import annotations

import fcntl
import json
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import IO, Any, NamedTuple

from meanseg.errors import OutputError
from meanseg.io.files import replacing, writing
from meanseg.io.outputs import Writer
from meanseg.io.record import FORMAT, record_parts
from meanseg.measure.table import SegmentTable

RESULT_FILE = re.compile(
    r"([^/]+)\.(?:(?:labels|mean|overlay|mask\d+)\.(?:png|tif|npy)|geojson|json)", re.DOTALL
)
_RECORD_OR_JOURNAL = re.compile(r"(.+)\.json|\.(.+)\.meanseg", re.DOTALL)
_LARGEST_HASHED = 2**28


def version_of(path: Path) -> str:
    """What changes when a file does: its hash, or past 256 MiB its size and time."""
    import hashlib

    status = path.stat()
    if status.st_size > _LARGEST_HASHED:
        return f"{status.st_size} bytes at {status.st_mtime_ns}"
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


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
        has_moved = old.version == self.version and not (folder / old.path).exists()
        return old.path == self.path or has_moved


class Manifest(NamedTuple):
    """What a record or a journal says of a result: where it came from, and its files."""

    origin: Origin
    files: frozenset[str]


def read_manifest(path: Path) -> Manifest | None:
    """From a record or a journal; None if there is none, or it is another program's file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return _parse_manifest(path, status.st_ino, status.st_size, status.st_ctime_ns)


@lru_cache(maxsize=64)
def _parse_manifest(path: Path, *_version: int) -> Manifest | None:
    """A record can take seconds to parse, and a rerun asks several times."""
    try:
        stored = json.loads(path.read_bytes())
        origin = Origin(*(str(stored["origin"][name]) for name in Origin._fields))
        return Manifest(origin, frozenset(map(str, stored["files"])))
    except (OSError, ValueError, LookupError, TypeError):
        return None


def owner_of(base: Path) -> Manifest | None:
    """The manifest of the result `base`, whole or unfinished."""
    return read_manifest(_record_path(base)) or read_manifest(_journal_path(base))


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
    manifests = read_manifest(_journal_path(base)), read_manifest(_record_path(base))
    return any(each and path.name in each.files for each in manifests)


def _record_path(base: Path) -> Path:
    return base.with_name(f"{base.name}.json")


def _journal_path(base: Path) -> Path:
    return base.with_name(f".{base.name}.meanseg")


def finished(base: Path, origin: Origin) -> tuple[dict[str, Any], SegmentTable] | None:
    """The record and segments of the result `base`, if it is whole and was made from just this."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        record = json.loads(_record_path(base).read_bytes())
        is_whole = all(base.with_name(name).is_file() for name in record["files"])
        if is_whole and record["origin"] == origin._asdict() and not _journal_path(base).exists():
            return record, SegmentTable.from_rows(record.pop("segments"))
    return None


class ResultFiles:
    """The files of the result `base`, while its lock is held."""

    def __init__(
        self, base: Path, origin: Origin, journal: IO[bytes], inputs: frozenset[Path], force: bool
    ) -> None:
        self.base, self._origin, self._journal = base, origin, journal
        self._inputs, self._force = inputs, force
        whole, unfinished = read_manifest(_record_path(base)), read_manifest(_journal_path(base))
        self._owner = whole or unfinished
        listed = (name for each in (whole, unfinished) if each for name in each.files)
        own = (name for name in listed if name.startswith(f"{base.name}."))
        self._owned = set(filter(RESULT_FILE.fullmatch, own))
        self.is_unsettled = unfinished is not None
        """Whether files are on disk that only the journal accounts for."""

    @property
    def is_ours(self) -> bool:
        """Whether there are results here, and they are of the same source."""
        return bool(self._owner and self._origin.follows(self._owner.origin, self.base.parent))

    def check_owner(self) -> None:
        """Refuse to go on over the results of another source."""
        if self._owner and not self.is_ours and not self._force:
            other = os.path.normpath(self.base.parent.resolve() / self._owner.origin.path)
            raise OutputError(
                f"{_record_path(self.base)} is the result of {other}: "
                "choose another folder with `output`, or replace it with `force`"
            )

    def replace(
        self, outputs: dict[str, Writer], fields: dict[str, Any], segments: SegmentTable
    ) -> dict[str, Any]:
        """Write `NAME.suffix` for each output, and the record last. Returns its fields."""
        names = [f"{self.base.name}.{suffix}" for suffix in (*outputs, "json")]
        record = {"format": FORMAT, **fields, "files": names, "origin": self._origin._asdict()}

        def write_record(path: Path) -> None:
            with path.open("w", encoding="utf-8") as file:
                file.writelines(record_parts(record, segments))
                file.write("\n")

        self._swap(dict(zip(names, [*outputs.values(), write_record], strict=True)))
        return record

    def remove(self) -> None:
        self._swap({})

    def _swap(self, files: dict[str, Writer]) -> None:
        """Write drafts of all files, and only then put them in the place of the old ones."""
        self._announce(sorted({*files, *self._owned}))
        with ExitStack() as stack:
            # Drafts get their names as the stack unwinds, so the last file must go on it first.
            for name in reversed(files):
                stack.enter_context(replacing(self.base.with_name(name), self._draft(name)))
            for name, write in files.items():
                write(self._draft(name))
            self.is_unsettled = True
            _record_path(self.base).unlink(missing_ok=True)
            for name in self._owned.difference(files):
                self.base.with_name(name).unlink(missing_ok=True)
                self._draft(name).unlink(missing_ok=True)
        self.is_unsettled = False

    def _announce(self, names: list[str]) -> None:
        """Enter in the journal the files that are about to change, if they may."""
        for name in names:
            path = self.base.with_name(name)
            if self._inputs and Path(os.path.realpath(path)) in self._inputs:
                raise OutputError(f"{path} is an input: choose another folder with `output`")
            if name not in self._owned and not self._force and os.path.lexists(path):
                raise OutputError(f"{path} exists and is not its result: replace it with `force`")
        entry = json.dumps({"origin": self._origin._asdict(), "files": names}).encode()
        # The list only grows, and JSON ignores the blanks that cover what is left of the old entry.
        self._journal.write(entry.ljust(os.fstat(self._journal.fileno()).st_size))

    def _draft(self, name: str) -> Path:
        return self.base.with_name(f".{name}.part")


@contextmanager
def lock_result(
    base: Path, origin: Origin, inputs: frozenset[Path], *, force: bool
) -> Iterator[ResultFiles]:
    """Wait until no other thread or process works on the result `base`.

    `inputs` are real paths that must never be written; `force` allows all else to be replaced.
    """
    with writing(_record_path(base)), locked(_journal_path(base)) as journal:
        files = ResultFiles(base, origin, journal, inputs, force)
        try:
            yield files
        finally:
            if not files.is_unsettled:
                _journal_path(base).unlink()


@contextmanager
def locked(path: Path) -> Iterator[IO[bytes]]:
    """Hold the lock file `path`, which its holder may delete. A kill releases it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    while True:
        with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o666), "r+b", buffering=0) as file:  # noqa: PTH123
            fcntl.flock(file, fcntl.LOCK_EX)
            if os.fstat(file.fileno()).st_nlink:  # Else the last holder deleted it while we waited.
                yield file
                return
