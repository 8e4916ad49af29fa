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
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from meanseg.errors import OutputError
from meanseg.io.files import writing

Record = dict[str, Any]

FORMAT = 1
RESULT_FILE = re.compile(
    r"([^/]+)\.(?:(?:labels|mean|overlay|mask\d+)\.(?:png|tif|npy)|geojson|json)", re.DOTALL
)
_RECORD_OR_JOURNAL = re.compile(r"(.+)\.json|\.(.+)\.meanseg", re.DOTALL)
_LARGEST_HASHED = 2**28
_ROWS_AT_A_TIME = 20_000
_SEGMENTS = ', "segments": ['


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


def read_record(path: Path) -> Record | None:
    """The record or journal at `path`; None if there is none, or it is another program's file.

    Segments that come last, as they do unless another tool has reordered the file, are left out.
    """
    try:
        head, start, rest = path.read_bytes().partition(_SEGMENTS.encode())
        record = json.loads(head + b"}" if start and b'"origin"' in head else head + start + rest)
        if isinstance(record["origin"]["path"], str) and isinstance(record["files"], list):
            return dict(record)
    except (OSError, ValueError, LookupError, TypeError):
        pass
    return None


def owner_of(base: Path) -> Record | None:
    """The record of the result `base`, or failing that the journal of an unfinished one."""
    return read_record(_record_path(base)) or read_record(_journal_path(base))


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
    records = read_record(_journal_path(base)), read_record(_record_path(base))
    return any(record and path.name in record["files"] for record in records)


def _record_path(base: Path) -> Path:
    return base.with_name(f"{base.name}.json")


def _journal_path(base: Path) -> Path:
    return base.with_name(f".{base.name}.meanseg")


@dataclass(frozen=True)
class Origin:
    """What a result was made from."""

    path: str
    """See `locate`."""
    version: str
    request: str
    """A digest of every option that shapes the result."""

    def is_source_of(self, record: Record, folder: Path) -> bool:
        """Whether `record` is of this source, as it was or after it was moved."""
        old = record["origin"]
        has_moved = old.get("version") == self.version and not (folder / old["path"]).exists()
        return bool(old["path"] == self.path or has_moved)


def finished(base: Path, origin: Origin) -> Record | None:
    """The record of the result `base`, if that is whole and was made from just this."""
    record = read_record(_record_path(base))
    if not record or record["origin"] != vars(origin) or _journal_path(base).exists():
        return None
    with suppress(ValueError):
        if all(base.with_name(name).is_file() for name in _files_of(record, base)):
            return dict(json.loads(_record_path(base).read_bytes()))
    return None


def _files_of(record: Record | None, base: Path) -> set[str]:
    """The files that a record lists, if they can be this result's at all."""
    matches = (RESULT_FILE.fullmatch(str(name)) for name in record["files"]) if record else ()
    return {match[0] for match in matches if match and match[0].startswith(f"{base.name}.")}


def _in_pieces(record: Record) -> Iterator[str]:
    """A line of JSON. One call on millions of segments would hold up Ctrl-C for seconds."""
    rows = record["segments"]
    head = {name: value for name, value in record.items() if name != "segments"}
    yield json.dumps(head, allow_nan=False).removesuffix("}") + _SEGMENTS
    for start in range(0, len(rows), _ROWS_AT_A_TIME):
        text = json.dumps(rows[start : start + _ROWS_AT_A_TIME], allow_nan=False)[1:-1]
        yield f", {text}" if start else text
    yield "]}\n"


class Claim:
    """The sole right to the result `base`, held from before the work until after the JSON."""

    def __init__(
        self, base: Path, origin: Origin, journal: IO[bytes], inputs: frozenset[str], force: bool
    ) -> None:
        self.base, self._origin, self._journal = base, origin, journal
        self._inputs, self._force = inputs, force
        record, unfinished = read_record(_record_path(base)), read_record(_journal_path(base))
        self._owner = record or unfinished
        self._owned = _files_of(record, base) | _files_of(unfinished, base)
        self._staged: list[str] = []
        self.is_unsettled = unfinished is not None
        """Whether files are on disk that only the journal accounts for."""

    @property
    def is_ours(self) -> bool:
        """Whether there are results here, and they are of the same source."""
        return bool(self._owner and self._origin.is_source_of(self._owner, self.base.parent))

    def check(self) -> None:
        """Refuse to go on over the results of another source."""
        if self._owner and not self.is_ours and not self._force:
            other = os.path.normpath(self.base.parent.resolve() / self._owner["origin"]["path"])
            raise OutputError(
                f"{_record_path(self.base)} is the result of {other}: "
                "choose another folder with -o, or replace it with --force"
            )

    def stage(self, suffixes: Iterable[str]) -> list[Path]:
        """Hidden paths to write the files `NAME.suffix` to. `commit` gives them their names."""
        names = [f"{self.base.name}.{suffix}" for suffix in (*suffixes, "json")]
        for name in sorted({*names, *self._owned}):
            path = self.base.with_name(name)
            if self._inputs and os.path.realpath(path) in self._inputs:
                raise OutputError(f"{path} is an input: choose another folder with -o")
            if name not in self._owned and not self._force and os.path.lexists(path):
                raise OutputError(f"{path} exists and is not its result: replace it with --force")
        self._staged = names
        entry = {"origin": vars(self._origin), "files": sorted({*names, *self._owned})}
        # The list only grows, and JSON ignores the blanks that cover what is left of the old entry.
        self._journal.write(json.dumps(entry).encode().ljust(self._journal_size()))
        return [self._draft(name) for name in names[:-1]]

    def commit(self, record: Record) -> Record:
        """Put the staged files in place of the old ones, and write the record last."""
        head = {"format": FORMAT, **record, "files": self._staged, "origin": vars(self._origin)}
        with self._draft(self._staged[-1]).open("w") as file:
            file.writelines(_in_pieces(head))
        self._swap()
        return head

    def retire(self) -> None:
        """Remove the result."""
        self.stage([])
        self._staged = []
        self._swap()

    def _swap(self) -> None:
        self.is_unsettled = True
        _record_path(self.base).unlink(missing_ok=True)
        for name in self._owned.difference(self._staged):
            self.base.with_name(name).unlink(missing_ok=True)
            self._draft(name).unlink(missing_ok=True)
        for name in self._staged:
            self._draft(name).replace(self.base.with_name(name))
        self._staged, self.is_unsettled = [], False

    def discard(self) -> None:
        """Remove whatever was staged and not committed."""
        for name in self._staged:
            with suppress(OSError):
                self._draft(name).unlink()

    def _journal_size(self) -> int:
        return os.fstat(self._journal.fileno()).st_size

    def _draft(self, name: str) -> Path:
        return self.base.with_name(f".{name}.part")


@contextmanager
def claim(base: Path, origin: Origin, inputs: frozenset[str], *, force: bool) -> Iterator[Claim]:
    """Wait until no other thread or process works on the result `base`.

    `inputs` are real paths that must never be written; `force` allows all else to be replaced.
    """
    with writing(_record_path(base)), locked(_journal_path(base)) as journal:
        held = Claim(base, origin, journal, inputs, force)
        try:
            yield held
        finally:
            held.discard()
            if not held.is_unsettled:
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
