"""The decoders. A file's first bytes choose one; each is imported when it is first needed."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import BinaryIO

from meanseg.errors import InputError
from meanseg.io.formats.frame import Page
from meanseg.io.formats.guard import decoding
from meanseg.io.options import SIGNATURE_BYTES, StrPath, format_of


def open_file(path: StrPath) -> BinaryIO:
    """Open a file that could hold a picture. Call it inside `decoding`."""
    status = os.stat(path)  # noqa: PTH116 - pathlib would take a tenth of the time of a header.
    if not stat.S_ISREG(status.st_mode):
        raise InputError("is a folder" if stat.S_ISDIR(status.st_mode) else "is not a regular file")
    if not status.st_size:
        raise InputError("the file is empty")
    return open(path, "rb")  # noqa: PTH123


def sniff(stream: BinaryIO) -> str | None:
    """The name of a file's format, if its first bytes tell."""
    start = stream.read(SIGNATURE_BYTES)
    stream.seek(0)
    return format_of(start)


@contextmanager
def open_pages(path: StrPath) -> Iterator[Sequence[Page]]:
    """The pages of a file, from its header. Decode them inside this context and `decoding`."""
    with decoding():
        stream = open_file(path)
    with stream:
        with decoding():
            pages = _pages(stream, sniff(stream))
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
