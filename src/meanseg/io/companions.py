"""Masks and truths, which are matched to their pictures by name."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from meanseg.io.options import looks_like_image


def files_by_stem(
    folder: Path, pattern: str = "*", endings: Sequence[str] = ()
) -> defaultdict[str, list[Path]]:
    """The pictures and `.mat` files in a folder, by relative path without suffix and ending."""
    files = defaultdict(list)
    for path in sorted(folder.glob(pattern)):
        if path.suffix.lower() == ".mat" or looks_like_image(path):
            stem = path.relative_to(folder).with_suffix("").as_posix()
            for ending in endings:
                stem = stem.removesuffix(ending)
            files[stem].append(path)
    return files
