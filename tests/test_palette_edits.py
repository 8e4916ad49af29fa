"""Palettes that people give as colours, or correct in a text editor."""

import csv
import json
import random
from pathlib import Path

import numpy as np
import pytest
from commands import pixels_of, records, run
from skimage.color import rgb2lab

import meanseg

RED, GREEN, BLUE = (200, 0, 0), (0, 200, 0), (0, 0, 200)
PALETTE = Path("out/palette.json")


@pytest.fixture
def edit(save):
    """Makes a palette of red, green and blue, and applies a function to its classes."""
    save("in/a.png", np.uint8([[RED] * 3 + [GREEN] * 2 + [BLUE]]))
    save("in/b.png", np.uint8([[RED]]))
    run("segment", "in", "-o", "out", "--shared", "--h", 20)

    def apply(change, encoding="utf-8"):
        stored = json.loads(PALETTE.read_text())
        change(stored["classes"])
        PALETTE.write_text(json.dumps(stored, ensure_ascii=False), encoding)
        return PALETTE

    return apply


@pytest.mark.parametrize(("space", "convert"), [(None, np.float64), ("lab", rgb2lab)])
def test_given_colours_take_their_nearest_pixels(photo, space, convert):
    colours = np.uint8([[0, 0, 0], [224, 112, 16], [255, 255, 255], [0, 128, 128]])
    image = photo[::8, ::8]
    distances = np.linalg.norm(convert(image)[:, :, None] - convert(colours), axis=3)
    for given in (
        "#000000, #E07010,#fff,teal",
        colours,
        ["black", "#e07010", "white", (0, 128, 128)],
    ):
        result = meanseg.segment(image, palette=given, space=space)
        assert (result.labels == distances.argmin(axis=2) + 1).all()
        assert (result.render() == colours[result.labels - 1]).all()


def test_plain_integers_count_as_levels():
    assert meanseg.segment([[10, 240]], palette="white,black").labels.tolist() == [[2, 1]]
    with pytest.raises(meanseg.InputError, match="other units"):
        meanseg.segment([[10, 4000]], palette="white,black")


def test_python_never_overwrites_the_palette_that_it_applies(edit, save):
    before, picture = PALETTE.read_bytes(), save("palette.png")
    (report,) = meanseg.segment_files(picture, output="out", palette=str(PALETTE), force=True)
    assert "is an input" in report.error
    assert PALETTE.read_bytes() == before


def test_given_colours_on_the_command_line(save):
    save("a.png", np.uint16([[0, 60_000, 65_535]]))
    (record,) = records("a.png", "--palette", "#ffffff,#ff0000,#000000", "-o", "out")
    assert pixels_of("out/a.labels.png").tolist() == [[3, 1, 1]]
    assert [row["color"] for row in record["segments"]] == ["#ffffff", "#000000"]


@pytest.mark.parametrize(
    "given", ["#12", "#000000,", "#000,#000000", "#00000080", [], [(1, 2, 300)]]
)
def test_wrong_colours_are_refused(given):
    with pytest.raises(meanseg.UsageError, match="colour"):
        meanseg.segment([[0]], palette=given)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_names_reach_every_output_as_text(edit, encoding):
    path = edit(lambda rows: rows[0].update(name="=grün\x1b[2J"), encoding)
    line = "in/a.png", "--palette", path, "-o", "new"
    assert "=grün\\x1b[2J" in run("segment", *line, "--csv", "t.csv").stdout
    assert [row["name"] for row in records(*line)[0]["segments"]] == ["=grün\x1b[2J", None, None]
    with Path("t.csv").open(newline="", encoding="utf-8") as file:
        assert [row["name"] for row in csv.DictReader(file)] == ["'=grün\x1b[2J", "", ""]


@pytest.mark.parametrize("options", [{}, {"min_size": 1}])
def test_labels_merge_and_renumber_in_any_order_and_survive_saving(edit, options):
    def change(rows):
        rows[0].update(label=300, color="#FFFFFF")
        rows[1].update(label=7, name="cool")
        rows[2].update(label=7)
        rows.reverse()

    meanseg.save_palette(meanseg.load_palette(edit(change)), "again.json")
    for path in (PALETTE, "again.json"):
        result = meanseg.segment("in/a.png", palette=path, **options)
        assert result.labels.tolist() == [[300, 300, 300, 7, 7, 7]]
        rows = [(s.label, s.name, s.pixels, s.color) for s in result.segments]
        assert rows == [(7, "cool", 3, "#008543"), (300, None, 3, "#ffffff")]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.pop(), "same label"),
        (lambda rows: rows[0].update(centre=[1, 2, 3]), "only a class's"),
        (lambda rows: rows[0].update(Name="x"), "only a class's"),
        (lambda rows: rows[0].update(label=0), "whole number"),
        (lambda rows: rows[0].update(label="2"), "whole number"),
        (lambda rows: rows[0].update(color="red"), "must be like"),
        (lambda rows: rows[0].update(name=3), "text"),
        (lambda rows: [row.update(label=1, name=row["color"]) for row in rows], "named both"),
    ],
)
def test_other_edits_are_refused(edit, change, message):
    assert message in run("segment", "in", "--palette", edit(change), code=2).stderr


def test_a_syntax_error_is_located(edit):
    PALETTE.write_text(PALETTE.read_text().replace("null", "wing", 1))
    assert "at line" in run("segment", "in", "--palette", PALETTE, code=2).stderr


def test_shared_keeps_an_edited_palette(edit):
    before = edit(lambda rows: rows[0].update(color="#123456")).read_bytes()
    assert "edited" in run("segment", "in", "-o", "out", "--shared", "--h", 20, code=1).stderr
    assert PALETTE.read_bytes() == before


def test_any_damage_to_a_palette_without_checksums_is_refused_or_harmless(here):
    text = (Path(__file__).parent / "stored/palette-format-1.json").read_text()
    junk = [None, -1, 0, 1e308, 10**30, float("nan"), "", "x", [], [[]], {}, True]
    rng = random.Random(0)
    outcomes = set()
    for _ in range(300):
        stored = holder = json.loads(text)
        while True:
            key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
            if not isinstance(holder[key], dict | list) or rng.random() < 0.2:
                break
            holder = holder[key]
        holder[key] = rng.choice(junk)
        Path("p.json").write_text(json.dumps(stored))
        try:
            outcomes.add(meanseg.segment(np.uint8([[RED]]), palette="p.json").labels.shape)
            meanseg.save_palette(meanseg.load_palette("p.json"), "again.json")
        except meanseg.MeansegError:
            outcomes.add("refused")
    assert outcomes == {(1, 1), "refused"}


@pytest.mark.parametrize("again", [[], ["--skip-existing"]])
def test_the_csv_has_every_class_of_every_picture(edit, again):
    run("segment", "in", "-o", "out", "--shared", "--h", 20, "--csv", "t.csv", *again)
    with Path("t.csv").open(newline="") as file:
        rows = [
            (r["label"], float(r["share"]), r["color"], r["mean_1"]) for r in csv.DictReader(file)
        ]
    assert rows[3:] == [
        ("1", 1, "#c80000", "200.0"),
        ("2", 0, "#00c800", ""),
        ("3", 0, "#0000c8", ""),
    ]


def test_a_stored_palette_with_checksums_and_components_still_opens():
    pixels = np.uint8([[[250, 10, 10, 90, 5], [20, 10, 240, 5, 90]]])
    path = Path(__file__).parent / "stored/palette-format-1-edited.json"
    segments = meanseg.segment(pixels, palette=path).segments
    assert [(segment.label, segment.name) for segment in segments] == [(1, None), (9, "water")]
