"""A lock between threads and processes that leaves no file behind."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

if sys.platform == "win32":
    from filelock import lock_descriptor as _lock
else:  # Importing filelock for this one call would add a fifteenth to a small photo's command.
    import fcntl

    def _lock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX)


@contextmanager
def locked(path: Path) -> Iterator[IO[bytes]]:
    """Hold the file `path`, and delete it afterwards if it is empty. A kill releases it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    while True:
        with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o666), "r+b", buffering=0) as file:
            _lock(file.fileno())
            if not _is_at(path, file):  # The last holder deleted it while we waited.
                continue
            try:
                yield file
            finally:
                if not file.seek(0, os.SEEK_END):
                    if os.name == "nt":  # Windows deletes only a file that nobody has open.
                        file.close()
                    with suppress(PermissionError, FileNotFoundError):
                        path.unlink()
            return


def _is_at(path: Path, file: IO[bytes]) -> bool:
    """FileLock asks for the number of links instead, which NFS keeps at 1 for a deleted file."""
    try:
        return os.path.samestat(path.stat(), os.fstat(file.fileno()))
    except FileNotFoundError:
        return False
