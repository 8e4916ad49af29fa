"""Data sets on disk: which layout a folder has, and its pictures paired with their truths."""

from __future__ import annotations

import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from meanseg.errors import InputError, UsageError
from meanseg.evaluation.truth import Truth, read_truths
from meanseg.image import ArrayImage
from meanseg.io.folders import files_by_stem
from meanseg.io.read import read_image


class Layout(NamedTuple):
    """The folders by which a kind of data set is known."""

    title: str
    images: str
    truths: str
    endings: tuple[str, ...] = ()
    """What a truth's name may add to its picture's."""
    lists: str | None = None
    """The folder of files that list each split. Otherwise splits are subfolders."""


LEEDS = Layout("Leeds Butterfly", "images", "segmentations", ("_seg0", "_mask"))
LAYOUTS = (
    Layout("BSDS500", "images", "groundTruth"),
    Layout("PASCAL VOC", "JPEGImages", "SegmentationClass", lists="ImageSets/Segmentation"),
    LEEDS,
    Layout("plain", "images", "masks"),
)
# Where the published archives keep their data, below the folder that they unpack to.
_ROOTS = (".", "data", "BSDS500/data", "VOC2012")


class Case(NamedTuple):
    """A picture with its truths, in memory."""

    picture: ArrayImage
    truths: list[Truth]


@dataclass(frozen=True)
class Sample:
    """One entry of a data set. It is whole if it has one image file and one truth file."""

    name: str
    layout: Layout
    index: int
    """In its data set."""
    images: tuple[Path, ...]
    truths: tuple[Path, ...]

    def load(self) -> Case:
        """Decode both files. An `InputError` says what is missing or wrong."""
        image = _only(self.images, "picture", self.layout.images)
        truth = _only(self.truths, "truth", self.layout.truths)
        picture = read_image(image)
        truths = read_truths(truth, picture.shape)
        if self.layout == LEEDS and truth.stem.endswith("_seg0"):
            # Indices 1 and 3 are the butterfly, 0 and 2 the background.
            truths = [Truth(labels % 2, valid) for labels, valid in truths]
        return Case(picture, truths)


def find_samples(folders: Sequence[Path], split: str | None = None) -> list[Sample]:
    """The entries of the data sets, by name. One that has no splits is taken whole."""
    data_sets = list({found.root.resolve(): found for found in map(_DataSet.at, folders)}.values())
    if split is not None and not any(data_set.splits() for data_set in data_sets):
        raise UsageError(f"there is no split {split!r}: leave `split` out to take every picture")
    return [sample for data_set in data_sets for sample in data_set.samples(split)]


def choose(samples: Sequence[Sample], limit: int | None, seed: int | None) -> list[Sample]:
    """At most `limit` samples: the first of each data set in turn, or with a `seed` any."""
    indices = sorted(range(len(samples)), key=lambda i: samples[i].index)
    if seed is not None:
        random.Random(seed).shuffle(indices)
    return [samples[index] for index in sorted(indices[:limit])]


@dataclass(frozen=True)
class _DataSet:
    root: Path
    layout: Layout

    @classmethod
    def at(cls, folder: Path) -> _DataSet:
        if not folder.is_dir():
            raise UsageError(f"{folder} is not a folder")
        for root in (folder / below for below in _ROOTS):
            for layout in LAYOUTS:
                if (root / layout.images).is_dir() and (root / layout.truths).is_dir():
                    return cls(root, layout)
        known = "; ".join(f"{row.images}/ and {row.truths}/ ({row.title})" for row in LAYOUTS)
        raise UsageError(f"{folder} is not a data set. It needs one of: {known}")

    def splits(self) -> list[str]:
        if self.layout.lists:
            return sorted(path.stem for path in (self.root / self.layout.lists).glob("[!.]*.txt"))
        below = (self.root / self.layout.images).glob("[!.]*")
        return sorted(path.name for path in below if path.is_dir())

    def samples(self, split: str | None) -> list[Sample]:
        splits = self.splits()
        if split is not None and splits and split not in splits:
            raise UsageError(f"{self.root} has no split {split!r}: choose {', '.join(splits)}")
        images = files_by_stem(self.root / self.layout.images, "**/*")
        truths = files_by_stem(self.root / self.layout.truths, "**/*", self.layout.endings)
        keys = {key for key in (*images, *truths) if "/." not in f"/{key}"}
        if self.layout.lists and splits:
            # Most of VOC's pictures have no mask: the lists say which should have one.
            chosen = [split] if split else splits
            lists = [self.root / self.layout.lists / f"{name}.txt" for name in chosen]
            keys = {key for path in lists for key in path.read_text("utf-8-sig", "replace").split()}
        elif split is not None and splits:
            keys = {key for key in keys if key.startswith(f"{split}/")}
        if not keys:
            raise UsageError(f"{self.root / self.layout.images} holds no pictures")
        samples = []
        for index, key in enumerate(sorted(keys)):
            name = str((images[key] or truths[key] or [self.root / self.layout.images / key])[0])
            samples.append(Sample(name, self.layout, index, tuple(images[key]), tuple(truths[key])))
        return samples


def _only(paths: Sequence[Path], what: str, folder: str) -> Path:
    if not paths:
        raise InputError(f"it has no {what} of the same name in {folder}/")
    if len(paths) > 1:
        raise InputError(f"its {what} could be any of {', '.join(path.name for path in paths)}")
    return paths[0]
