"""Compiled loops: arrays in, arrays out, with the GIL released.

These are Python files that Cython compiles when the package is built. Interpreted, their integer
arithmetic would overflow silently, so the package refuses to load unless all are compiled.
"""

from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path


def _require_compiled(folder: Path) -> None:
    names = {path.name for path in folder.iterdir()}
    for name in names:
        stem = name.removesuffix(".py")
        is_kernel = stem != name and name[0].isalpha()
        if is_kernel and not any(stem + suffix in names for suffix in EXTENSION_SUFFIXES):
            raise ImportError(
                f"meanseg's kernel {stem!r} is not compiled: "
                "run `pip install .` or `scripts/test` in the checkout"
            )


for _folder in ("", "clustering", "spatial"):
    _require_compiled(Path(__file__).parent / _folder)
