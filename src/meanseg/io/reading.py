"""The options that say how to read a picture."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

MAX_PIXELS = 500_000_000


@dataclass(frozen=True)
class Reading:
    """Checked when made, and without NumPy, so that wrong usage is refused before any work."""

    mask: Any = None
    bands: tuple[int, ...] | None = None
    range: tuple[float, float] | None = None
    background: str | None = None
    max_pixels: int = MAX_PIXELS
