"""Generated pictures whose truth is known: shaded, noisy ellipses on a backdrop."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import numpy as np

from meanseg.evaluation.datasets import Case
from meanseg.evaluation.truth import Truth
from meanseg.io.read import read_image

SCENES = 8

_COLOURS = np.array(list(product((48, 128, 208), repeat=3)))


@dataclass(frozen=True)
class Scene:
    """Each number and seed gives one scene. Higher numbers have more noise and shading."""

    number: int
    seed: int = 0
    shape: tuple[int, int] = (180, 240)

    @property
    def name(self) -> str:
        return f"scene {self.number}"

    def load(self) -> Case:
        rng = np.random.default_rng((self.seed, self.number))
        y, x = np.indices(self.shape) / np.reshape(self.shape, (2, 1, 1))
        objects = rng.integers(3, 8)
        labels = np.zeros(self.shape, np.uint8)
        for label in range(1, objects + 1):
            (down, across), (tall, wide) = rng.uniform(0.1, 0.9, 2), rng.uniform(0.1, 0.3, 2)
            lean = rng.uniform(-0.5, 0.5) * (x - across)
            labels[np.hypot((y - down + lean) / tall, (x - across) / wide) < 1] = label
        colours = rng.permutation(_COLOURS)[: objects + 1] + rng.uniform(-15, 15, (objects + 1, 3))
        slopes = rng.normal(0, 8 * self.number, (objects + 1, 2))[labels]
        shade = slopes[..., 0] * (y - 0.5) + slopes[..., 1] * (x - 0.5)
        noise = rng.normal(0, 2 + 2 * self.number, (*self.shape, 3))
        pixels = (colours[labels] + shade[..., None] + noise).round().clip(0, 255)
        return Case(read_image(pixels.astype(np.uint8)), [Truth(labels)])
