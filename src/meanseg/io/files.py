"""Writing a file whole or not at all, and never over one that must be kept."""

from __future__ import annotations

import mmap
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from meanseg.errors import OutputError, UsageError

FIGURE_MARK = "meanseg figure"
"""The metadata by which a figure is known, so that a later one may replace it."""

_DATA_SUFFIXES = (".json", ".geojson", ".npy", ".mat")
"""Those of results, palettes and truths."""
_STDOUT = 1


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the system's errors into ones that name `path`."""
    try:
        yield
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror or error}") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a draft, of the same suffix, whose content goes to `path` if the block succeeds.

    A link is followed, and a pipe or terminal is written to.
    """
    write = _sending if _is_stream(path) else _renaming
    with writing(path), write(path) as draft:
        yield draft


@contextmanager
def _renaming(path: Path) -> Iterator[Path]:
    real = Path(os.path.realpath(path))
    real.parent.mkdir(parents=True, exist_ok=True)
    draft = real.with_name(f".meanseg-{os.urandom(6).hex()}{path.suffix}")
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file)  # Else a power cut could leave neither the old content nor the new.
        if real.exists():
            draft.chmod(real.stat().st_mode)
        draft.replace(real)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _sending(path: Path) -> Iterator[Path]:
    import shutil
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, f"draft{path.suffix}")
        yield draft
        # Opened anew, a stdout that the shell sent to a file would be emptied.
        stream = os.fdopen(os.dup(_STDOUT), "wb") if is_stdout(path) else path.open("wb")
        with stream, draft.open("rb") as content:
            shutil.copyfileobj(content, stream)


def is_stdout(path: Path) -> bool:
    """Whether `path` leads to where this process prints, as /dev/stdout does."""
    try:
        return os.path.samestat(path.stat(), os.fstat(_STDOUT))
    except OSError:
        return False


def _is_stream(path: Path) -> bool:
    return path.is_fifo() or path.is_char_device() or is_stdout(path)


def figure_exif() -> bytes:
    """`FIGURE_MARK` as a picture's tag."""
    from PIL import ExifTags, Image

    exif = Image.Exif()
    exif[ExifTags.Base.Software] = FIGURE_MARK
    return exif.tobytes()


def check_target(
    option: str, path: Path, mark: str, inputs: Iterable[Path], *, force: bool
) -> None:
    """Refuse, before any work, a file to be written that cannot be, or that must be kept.

    In `--csv IMG_1.*`, where the name was forgotten, the shell supplies that of a photo. So only
    an empty file may go without `force`, or an earlier output, in which the pattern `mark` occurs.
    """
    with writing(path):
        if _is_stream(path):
            return
        nearest = next(place for place in (path, *path.absolute().parents) if place.exists())
        if not (nearest.is_file() if nearest == path else nearest.is_dir()):
            raise UsageError(f"`{option}` takes the name of a plain file or a pipe, not {path}")
        if path.suffix.lower() in _DATA_SUFFIXES:
            raise UsageError(f"`{option}` does not write {path.suffix} files: choose another name")
        if nearest != path or not path.stat().st_size:
            return
        if any(os.path.exists(each) and path.samefile(each) for each in inputs):  # noqa: PTH110
            raise UsageError(f"`{option}` would overwrite the input {path}: choose another name")
        if not (force or _contains(path, mark)):
            raise UsageError(
                f"`{option}` would overwrite {path}, which is not an earlier output of its kind: "
                "choose another name, or replace it with `force`"
            )


def _contains(path: Path, pattern: str) -> bool:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return bool(re.search(pattern.encode(), content))
