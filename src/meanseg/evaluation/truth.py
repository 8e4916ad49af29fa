"""Ground truth: label pictures, and BSDS500's `.mat` files with several truths each."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from meanseg.errors import InputError
from meanseg.io.formats.guard import decoding
from meanseg.io.masks import check_same_size
from meanseg.io.options import StrPath
from meanseg.io.read import read_labels


class Truth(NamedTuple):
    """One person's segmentation of a picture."""

    labels: NDArray[Any]
    """H x W integers."""
    valid: NDArray[np.bool_] | None = None
    """H x W, false where the truth is void. None if it is nowhere."""


def read_truths(path: StrPath, shape: tuple[int, int]) -> list[Truth]:
    """The truths in a file, for a picture of this height and width. Errors name the file."""
    try:
        is_matlab = Path(path).suffix.lower() == ".mat"
        truths = _read_matlab(path) if is_matlab else [Truth(*read_labels(path))]
        for truth in truths:
            check_same_size("truth", truth.labels.shape, shape)
    except InputError as error:
        raise InputError(f"truth {path}: {error}") from error
    return truths


def _read_matlab(path: StrPath) -> list[Truth]:
    from scipy.io import loadmat

    with decoding(), Path(path).open("rb") as file:
        content = loadmat(file, variable_names=["groundTruth"])
    try:
        layers = [np.asarray(cell["Segmentation"][0, 0]) for cell in content["groundTruth"].flat]
    except (KeyError, IndexError, TypeError, ValueError):
        layers = []
    if not layers or any(layer.ndim != 2 or layer.dtype.kind not in "uif" for layer in layers):
        raise InputError("it is not laid out as in BSDS500, with groundTruth{i}.Segmentation")
    return [Truth(np.ascontiguousarray(layer, _whole_type(layer))) for layer in layers]


def _whole_type(labels: NDArray[Any]) -> np.dtype[Any]:
    """MATLAB keeps whole numbers as doubles unless told otherwise."""
    return np.dtype(np.int64) if labels.dtype.kind == "f" else labels.dtype
