"""Makes the pictures in docs/pictures from the samples."""

from pathlib import Path

import imageio.v3 as imageio
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from skimage.segmentation import find_boundaries

import meanseg

ROOT = Path(__file__).parent.parent
WIDTH, CAPTION, GAP = 400, 30, 6


def panel(pixels, caption):
    height = round(WIDTH * pixels.shape[0] / pixels.shape[1])
    sheet = Image.new("RGB", (WIDTH + GAP, height + CAPTION), "white")
    sheet.paste(Image.fromarray(pixels).resize((WIDTH, height), Image.Resampling.LANCZOS))
    font = ImageFont.load_default(16)
    ImageDraw.Draw(sheet).text((WIDTH / 2, height + 5), caption, "black", font, anchor="ma")
    return np.asarray(sheet)


def row(name, *runs):
    """A sample beside its results: regions are outlined, and let the photo show through."""
    photo = imageio.imread(ROOT / "sample_images" / name)
    panels = [panel(photo, name)]
    for options in runs:
        result = meanseg.segment(photo, **options)
        flags = " ".join(f"--{key.replace('_', '-')} {value}" for key, value in options.items())
        pixels, noun = result.render(), "classes"
        if result.segments[0].bbox:
            pixels, noun = (pixels * 0.6 + photo * 0.4).astype(np.uint8), "regions"
            pixels[find_boundaries(result.labels)] = 255
        panels.append(panel(pixels, f"{flags or 'defaults'}: {len(result.segments)} {noun}"))
    return np.hstack(panels)[:, :-GAP]


def selection(name, **hints):
    """A sample with its hints drawn on it, beside its cut-out on a chequered ground."""
    photo = Image.open(ROOT / "sample_images" / name)
    cutout = Image.fromarray(meanseg.segment(photo, subject=True, **hints).cutout())
    squares = (np.indices(photo.size[::-1]) // 16).sum(axis=0) % 2
    ground = Image.fromarray((215 + 30 * squares).astype(np.uint8)).convert("RGB")
    ground.paste(cutout, mask=cutout)
    pen = ImageDraw.Draw(photo)
    if "box" in hints:
        pen.rectangle(hints["box"], outline="yellow", width=3)
    for kind, colour in (("keep", "lime"), ("drop", "red")):
        for point in hints.get(kind, ()):
            pen.circle(point, 7, colour, "black")
    flags = " ".join(f"--{kind}" for kind in hints) or "--subject"
    return np.hstack(
        [panel(np.asarray(photo), f"{name} {flags}"), panel(np.asarray(ground), "--save cutout")]
    )


SELECTIONS = [
    ("photo.jpg", {"box": (60, 8, 495, 398)}),
    ("chelsea.jpg", {"keep": [(170, 115), (318, 135)], "drop": [(245, 130)]}),
]
FIGURES = {
    "overview": [
        ("photo.jpg", {}, {"algo": "regions"}),
        ("astronaut.jpg", {}, {"algo": "regions"}),
    ],
    "classes": [
        ("chelsea.jpg", {"bandwidth": 12}, {"k": 4}),
        ("rocket.jpg", {"space": "uv"}, {"space": "lab"}),
    ],
    "regions": [
        ("photo.jpg", {"algo": "regions", "detail": 0.3}, {"algo": "regions", "detail": 0.75}),
        ("rocket.jpg", {"algo": "regions", "k": 5}, {"algo": "joint"}),
    ],
}

if __name__ == "__main__":
    sheets = {figure: [row(*runs) for runs in rows] for figure, rows in FIGURES.items()}
    sheets["subject"] = [selection(name, **hints) for name, hints in SELECTIONS]
    for figure, rows in sheets.items():
        path = ROOT / f"docs/pictures/{figure}.jpg"
        imageio.imwrite(path, np.vstack(rows), quality=88, subsampling=0)
