"""The decoders. A file's first bytes choose one; each is imported when it is first needed."""

from __future__ import annotations

import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from meanseg.errors import InputError
from meanseg.io.formats.frame import Page
from meanseg.io.formats.guard import decoding
from meanseg.io.reading import SIGNATURE_BYTES, StrPath, format_of


@contextmanager
def open_file(path: StrPath) -> Iterator[tuple[BinaryIO, str | None]]:
    """The open file, and the name of its format if its first bytes tell."""
    file = Path(path)
    with ExitStack() as stack:
        with decoding():
            mode = file.stat().st_mode
            if not stat.S_ISREG(mode):
                raise InputError("is a folder" if stat.S_ISDIR(mode) else "is not a regular file")
            stream = stack.enter_context(file.open("rb"))
            start = stream.read(SIGNATURE_BYTES)
            stream.seek(0)
        if not start:
            raise InputError("the file is empty")
        yield stream, format_of(start)


@contextmanager
def open_pages(path: StrPath) -> Iterator[Sequence[Page]]:
    """The pages of a file, from its header. Decode them inside this context and `decoding`."""
    with open_file(path) as (stream, kind):
        with decoding():
            pages = _pages(stream, kind)
        yield pages


def _pages(stream: BinaryIO, kind: str | None) -> Sequence[Page]:
    if kind == "JPEG":
        from meanseg.io.formats import jpeg

        return jpeg.pages(stream)
    if kind == "TIFF":
        from meanseg.io.formats import tiff

        return tiff.pages(stream)
    if kind == "HEIF":
        from meanseg.io.formats import heif

        return heif.pages(stream)
    from meanseg.io.formats import pillow

    return pillow.pages(stream, kind)
