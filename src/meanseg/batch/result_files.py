"""Replacing the files of a result so that nothing is lost, to a kill or to another run."""

from __future__ import annotations

import json
import os
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from meanseg.batch.lock import locked
from meanseg.batch.manifest import (
    RESULT_FILE,
    Origin,
    journal_path,
    origin_field,
    parse_manifest,
    read_manifest,
    record_path,
)
from meanseg.errors import OutputError
from meanseg.io.files import writing
from meanseg.io.outputs import Writer
from meanseg.io.record import FORMAT, record_parts
from meanseg.measure.table import SegmentTable

_RECORD_START = f'{{"format": {FORMAT}, "source": '.encode()


class InputFiles:
    """The files that a run reads, and so must never write, however their names are spelt."""

    def __init__(self, paths: Iterable[Path] = ()) -> None:
        self._by_name: dict[str, list[Path]] = {}
        for given in paths:
            target = [given.resolve()] if os.path.islink(given) and given.exists() else []  # noqa: PTH114
            for path in (given, *target):
                if RESULT_FILE.fullmatch(name := fold_case(path.name)) and os.path.exists(path):  # noqa: PTH110
                    self._by_name.setdefault(name, []).append(path.absolute())

    def __contains__(self, path: Path) -> bool:
        namesakes = self._by_name.get(fold_case(path.name))
        return bool(namesakes and path.exists() and any(map(path.samefile, namesakes)))


def fold_case(name: str) -> str:
    """The same for names that some file systems take for one."""
    return unicodedata.normalize("NFD", name).casefold()


def _is_cut_short(record: Path) -> bool:
    """Whether a file is the start of a record, or the zeros that a power cut leaves of one."""
    text = record.read_bytes().rstrip(b"\0")
    if not _RECORD_START.startswith(text[: len(_RECORD_START)]):
        return False
    try:
        json.loads(text)
    except ValueError:
        return True
    return False


class ResultFiles:
    """The files of the result `base`, while its lock is held."""

    def __init__(
        self, base: Path, origin: Origin, journal: IO[bytes], inputs: InputFiles, force: bool
    ) -> None:
        self.base, self._origin, self._journal, self._inputs = base, origin, journal, inputs
        record = record_path(base)
        whole, unfinished = read_manifest(record), parse_manifest(journal.read())
        self.owner = whole or unfinished
        listed = (name for each in (whole, unfinished) if each for name in each.files)
        own = (name for name in listed if name.startswith(f"{base.name}."))
        self._owned = set(filter(RESULT_FILE.fullmatch, own))
        self._force = force or (not self.owner and record.is_file() and _is_cut_short(record))
        self.is_unsettled = unfinished is not None
        """Whether files are on disk that only the journal accounts for."""

    def replace(
        self, outputs: dict[str, Writer], fields: dict[str, Any], segments: SegmentTable
    ) -> dict[str, Any]:
        """Write `NAME.suffix` for each output, and the record last. Returns its fields."""
        names = [f"{self.base.name}.{suffix}" for suffix in (*outputs, "json")]
        record = {"format": FORMAT, **fields, "files": names}

        def write_record(path: Path) -> None:
            sizes = [self._draft(name).stat().st_size for name in names[:-1]]
            record["origin"] = origin_field(self._origin, sizes, record, segments)
            with path.open("w", encoding="utf-8", newline="") as file:
                file.writelines(record_parts(record, segments))
                file.write("\n")

        self._swap(dict(zip(names, [*outputs.values(), write_record], strict=True)))
        return record

    def remove_own(self) -> None:
        """Remove the result if it is of the same source."""
        if self.owner and self._origin.follows(self.owner.origin, self.base.parent):
            self._swap({})

    def _swap(self, files: dict[str, Writer]) -> None:
        """Write drafts of all files, and only then put them in the place of the old ones."""
        paths = {name: self.base.with_name(name) for name in sorted({*files, *self._owned})}
        self._announce(paths)
        drafts = {name: self._draft(name) for name in paths}
        try:
            for name, write in files.items():
                with writing(paths[name]):
                    write(drafts[name])
            self.is_unsettled = True
            record_path(self.base).unlink(missing_ok=True)
            for name in self._owned.difference(files):
                paths[name].unlink(missing_ok=True)
            for name in files:
                drafts[name].replace(paths[name])
                del drafts[name]
            self.is_unsettled = False
        finally:
            for draft in drafts.values():
                draft.unlink(missing_ok=True)

    def _announce(self, paths: dict[str, Path]) -> None:
        """Enter in the journal the files that are about to change, if they may."""
        for path in filter(os.path.lexists, paths.values()):
            if path in self._inputs:
                raise OutputError(f"{path} is an input: choose another folder with `output`")
            is_blank = path.is_file() and not path.stat().st_size
            if not (path.name in self._owned or is_blank or self._force):
                raise OutputError(f"{path} exists and is not its result: replace it with `force`")
        entry = json.dumps({"origin": self._origin._asdict(), "files": [*paths]}).encode()
        # The list only grows, and JSON ignores the blanks that cover what is left of the old entry.
        entry = entry.ljust(self._journal.seek(0, os.SEEK_END))
        self._journal.seek(0)
        self._journal.write(entry)

    def _draft(self, name: str) -> Path:
        return self.base.with_name(f".{name}.part")


@contextmanager
def lock_result(
    base: Path, origin: Origin, inputs: InputFiles, *, force: bool
) -> Iterator[ResultFiles]:
    """Wait until no other thread or process works on the result `base`.

    `force` allows any file to be replaced but `inputs`.
    """
    with writing(record_path(base)), locked(journal_path(base)) as journal:
        files = ResultFiles(base, origin, journal, inputs, force)
        try:
            yield files
        finally:
            if not files.is_unsettled:
                journal.truncate(0)
