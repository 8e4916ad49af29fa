"""Which files in a folder are pictures, and finding their masks and truths by name."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from meanseg.io.options import StrPath

_SUFFIXES = (
    "apng avif avifs bmp dib gif heic heics heif hif j2k jfif jp2 jpe jpeg jpg mpo "
    "pbm pfm pgm png pnm ppm qoi tga tif tiff btf webp dds ico pcx psd sgi"
)
IMAGE_SUFFIXES = frozenset(f".{suffix}" for suffix in _SUFFIXES.split())
# Camera raws and the sidecars of GDAL start like a TIFF, and usually lie beside the real picture.
# A VRT reads other files, so it has to be named.
_PASSED_OVER = frozenset(
    f".{suffix}"
    for suffix in ("3fr", "arw", "cr2", "dng", "nef", "nrw", "pef", "srw", "msk", "ovr", "vrt")
)


def looks_like_image(path: StrPath) -> bool:
    """Whether a folder walk should take this file: by its suffix, or else by its header."""
    suffix = Path(path).suffix.lower()
    if suffix in IMAGE_SUFFIXES or suffix in _PASSED_OVER:
        return suffix in IMAGE_SUFFIXES
    from meanseg.io.formats import is_image

    return is_image(path)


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
