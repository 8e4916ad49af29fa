"""Keeps what the decoding libraries raise, warn and log away from the user."""

from __future__ import annotations

import logging
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from meanseg.errors import InputError, MeansegError
from meanseg.io.formats.frame import TRUNCATED

# A logger with no handler prints to the terminal. A program that sets up logging still hears them.
for _library in ("imagecodecs", "tifffile"):
    logging.getLogger(_library).addHandler(logging.NullHandler())

_UNSUPPORTED = re.compile(
    "(?i)unsupported|not (yet )?(supported|implemented)|cannot handle|missing codec"
)
_this_thread = threading.local()


class _MatchesWhenSilent(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return getattr(_this_thread, "silent", False)


class _SilencedWarning(Warning, metaclass=_MatchesWhenSilent):
    """As a filter, matches any warning of a thread in `silence`, and none of another thread.

    `warnings.catch_warnings` cannot serve: it swaps the filters of the whole process.
    """


@contextmanager
def silence() -> Iterator[None]:
    """Drop the warnings of this thread."""
    if not warnings.filters or warnings.filters[0][2] is not _SilencedWarning:
        warnings.simplefilter("ignore", _SilencedWarning)
    outer = getattr(_this_thread, "silent", False)
    _this_thread.silent = True
    try:
        yield
    finally:
        _this_thread.silent = outer


@contextmanager
def decoding() -> Iterator[None]:
    """Drop the warnings of this thread, and turn any failure into an `InputError`."""
    try:
        with silence():
            yield
    except MeansegError:
        raise
    except Exception as error:  # On a damaged file, decoders raise almost anything.
        raise InputError(_cause(error)) from error


def _cause(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "there is not enough memory to read the picture"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    detail = " ".join(str(error).split())[:120] or type(error).__name__
    if isinstance(error, NotImplementedError) or _UNSUPPORTED.search(detail):
        return f"this variant of its format is not supported ({detail})"
    return TRUNCATED if "truncated" in detail.lower() else f"{TRUNCATED} or damaged ({detail})"
