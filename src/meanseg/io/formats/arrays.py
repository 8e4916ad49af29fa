"""Arrays passed in Python, which have no header to say what their channels are."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from meanseg.errors import InputError
from meanseg.io.formats.frame import Bands, Frame

# An array of 3 or 4 rows with more channels than this has its channels first.
_PLAUSIBLE_CHANNELS = 32


def frame_of(source: Any, bands: Bands = None) -> Frame:
    """The samples of an H x W or H x W x C array, or of anything NumPy makes one from."""
    try:
        samples = np.asarray(source)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"the picture is not an array of numbers ({error})") from error
    _check(samples, bands)
    frame = Frame(samples if samples.ndim == 3 else samples[..., None])
    if type(source) is not np.ndarray and isinstance(source, np.ma.MaskedArray):
        hidden = np.atleast_3d(np.ma.getmaskarray(source))
        used = [band - 1 for band in bands or () if band <= hidden.shape[2]]
        frame.valid = ~np.any(hidden[..., used] if used else hidden, axis=2)
    if frame.samples.shape[2] == 4 and _may_end_with_alpha(frame):
        frame.alpha, frame.alpha_in_doubt = 3, True
    return frame


def _check(samples: NDArray[Any], bands: Bands) -> None:
    if samples.dtype.kind not in "buif":
        raise InputError(f"a picture is a path or an array of real numbers, not of {samples.dtype}")
    shape = samples.shape
    if len(shape) not in (2, 3):
        remedy = ": for Z x H x W x C, pass volume=True" if len(shape) == 4 else ""
        raise InputError(f"a picture is H x W or H x W x C, not of shape {shape}{remedy}")
    if len(shape) == 3 and shape[0] in (3, 4) and shape[2] > _PLAUSIBLE_CHANNELS and not bands:
        raise InputError(
            f"an array of shape {shape} seems to have its channels first: "
            "pass np.moveaxis(array, 0, -1), or volume=True for slices, or else name its bands"
        )
    if len(shape) == 3 and _is_stack(*shape) and not bands:
        raise InputError(
            f"an array of shape {shape} seems to be a stack of slices: pass volume=True, "
            f"or bands=range(1, {shape[2] + 1}) if its last axis holds bands"
        )


def _is_stack(first: int, second: int, last: int) -> bool:
    """Whether the last two sides make a likelier picture than the first two, by a good margin."""
    if second == last:
        return last > _PLAUSIBLE_CHANNELS // 2
    shorter, longer = sorted((second, last))
    return shorter > _PLAUSIBLE_CHANNELS and first < shorter and longer * first < second * shorter


def _may_end_with_alpha(frame: Frame) -> bool:
    """Four bytes are often RGBA. Deeper data must at least have an opaque pixel."""
    last = frame.samples[..., 3]
    if last.dtype.kind == "b" or last.size == 0:
        return False
    return bool(last.dtype == np.uint8 or last.max() == frame.full)
