"""Writing a file whole or not at all."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from meanseg.errors import OutputError, UsageError


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the system's errors into ones that name `path`."""
    try:
        yield
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror or error}") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a hidden path, of the same suffix, that becomes `path` if the block succeeds."""
    draft = path.with_name(f".meanseg-{os.urandom(6).hex()}{path.suffix}")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def check_target(option: str, path: Path, inputs: Iterable[Path]) -> None:
    """Refuse, before any work, a file to be written that is an input or not a plain file."""
    if not path.exists():
        return
    if not path.is_file():
        raise UsageError(f"{option} takes the name of a plain file, which {path} is not")
    if any(source.exists() and path.samefile(source) for source in inputs):
        raise UsageError(f"{option} would overwrite the input {path}: choose another name")
