"""Where the results of each input go."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path, PurePath

from meanseg.batch import ledger
from meanseg.batch.inputs import Input

DEFAULT_FOLDER = Path("meanseg-out")
PALETTE = "palette"


def page_base(base: Path, page: int | None) -> Path:
    """The base name for one page of a stack or animation."""
    return base if page is None else base.with_name(f"{base.name}.page{page:03}")


def bases(inputs: Sequence[Input], folder: Path | None, reserved: Sequence[str] = ()) -> list[Path]:
    """For each input, the path of its results without their endings. No two are the same.

    An input keeps the name under which it has results already. The others take the shortest that
    tells them apart: the stem, then the whole file name, then with more and more of its folders.
    """
    out, here = folder or DEFAULT_FOLDER, Path.cwd()
    options = [_names(item, None if folder else here) for item in inputs]
    chosen = _earlier_names(inputs, options, out)
    taken = {name.casefold() for name in (*chosen.values(), *reserved)}
    waiting = [i for i, item in enumerate(inputs) if i not in chosen and not item.problem]
    for rank in range(max(map(len, options))):
        wishes = {
            i: options[i][rank] for i in waiting if i not in chosen and rank < len(options[i])
        }
        demand = Counter(name.casefold() for name in wishes.values())
        for i, name in wishes.items():
            if demand[name.casefold()] == 1 and name.casefold() not in taken:
                chosen[i] = name
                taken.add(name.casefold())
    # Whatever is left differs from another input only in case, so the file system tells them apart.
    return [out / chosen.get(i, names[0]) for i, names in enumerate(options)]


def _names(item: Input, here: Path | None) -> list[str]:
    path = Path(os.path.abspath(item.path))  # noqa: PTH100 - Links keep their own names.
    depth = len(item.within.parts) or 1
    if here and path.is_relative_to(here):
        depth = len(path.parts) - len(here.parts) or 1
    folders, stem = path.parts[1:-1], PurePath(path.name).stem
    starts = range(len(folders) - depth + 1, -1, -1)
    return ["/".join((*folders[start:], name)) for start in starts for name in (stem, path.name)]


def _earlier_names(inputs: Sequence[Input], options: list[list[str]], out: Path) -> dict[int, str]:
    @cache
    def listing(below: str) -> frozenset[str]:
        try:
            return frozenset(os.listdir(out / below))  # noqa: PTH208
        except OSError:
            return frozenset()

    def is_its(item: Input, name: str) -> bool:
        below = name.rpartition("/")[0]
        if not listing(below):
            return False
        for base in (out / name, page_base(out / name, 1)):
            owner = listing(below) & ledger.marks(base) and ledger.owner_of(base)
            if owner and owner["origin"]["path"] == ledger.locate(item.path, base.parent):
                return True
        return False

    found = (
        next((n for n in names if is_its(item, n)), None)
        for item, names in zip(inputs, options, strict=True)
    )
    return {i: name for i, name in enumerate(found) if name}
