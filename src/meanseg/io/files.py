"""Writing a file whole or not at all."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from meanseg.errors import OutputError, UsageError
from meanseg.io.options import looks_like_image

_FIGURE_MARK = "meanseg figure"
_DATA_SUFFIXES = (".json", ".geojson", ".npy", ".mat")
"""Those of results, palettes and truths."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the system's errors into ones that name `path`."""
    try:
        yield
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror or error}") from error


@contextmanager
def replacing(path: Path, draft: Path | None = None) -> Iterator[Path]:
    """Give a hidden path, of the same suffix, that becomes `path` if the block succeeds."""
    draft = draft or path.with_name(f".meanseg-{os.urandom(6).hex()}{path.suffix}")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def figure_exif() -> bytes:
    """The tag by which a figure is known, so that a later one may replace it."""
    from PIL import ExifTags, Image

    exif = Image.Exif()
    exif[ExifTags.Base.Software] = _FIGURE_MARK
    return exif.tobytes()


def check_target(option: str, path: Path, inputs: Iterable[Path]) -> None:
    """Refuse, before any work, a file to be written that cannot be, or that must be kept.

    In `--csv *.jpg`, where the name was forgotten, the shell supplies that of a photo.
    """
    nearest = next(place for place in (path, *path.absolute().parents) if place.exists())
    if not (nearest.is_file() if nearest == path else nearest.is_dir()):
        raise UsageError(f"`{option}` takes the name of a plain file, which {path} cannot be")
    if path.suffix.lower() in _DATA_SUFFIXES:
        raise UsageError(f"`{option}` does not write {path.suffix} files: choose another name")
    if nearest != path or not path.stat().st_size:
        return
    if any(source.exists() and path.samefile(source) for source in inputs):
        raise UsageError(f"`{option}` would overwrite the input {path}: choose another name")
    if looks_like_image(path) and _FIGURE_MARK.encode() not in path.read_bytes():
        raise UsageError(f"`{option}` would overwrite the picture {path}: choose another name")
