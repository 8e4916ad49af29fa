import json
import math
import sys

import numpy as np
import pytest
import scipy.stats
from commands import app
from PIL import Image
from typer.testing import CliRunner


def entropy(*arguments, charset="utf-8"):
    return CliRunner(charset).invoke(app, ["entropy", *map(str, arguments)])


@pytest.fixture
def folder(tmp_path):
    ramp = np.arange(256, dtype=np.uint8).reshape(16, 16)
    Image.fromarray(np.dstack([ramp] * 3)).save(tmp_path / "ramp.png")
    Image.fromarray(np.uint8([[0, 255]])).save(tmp_path / "two $x^$.png")
    return tmp_path


def test_json_gives_entropy_and_advice(folder):
    ramp, two = map(json.loads, entropy(folder, "--json").stdout.splitlines())
    assert ramp["entropy"] == pytest.approx([math.log(256)] * 3)
    assert (ramp["wide_flat"], ramp["kappa"]) == (True, 0.5)
    assert two["entropy"] == pytest.approx([math.log(2)])
    assert (two["wide_flat"], two["kappa"]) == (False, 1)


def test_entropy_is_that_of_scipy(samples, photo):
    record = json.loads(entropy(samples / "photo.jpg", "--json").stdout)
    expected = [scipy.stats.entropy(np.bincount(channel.ravel())) for channel in photo.T]
    assert record["entropy"] == pytest.approx(expected)


def test_the_picture_of_parks_figure_8(data):
    record = json.loads(entropy(data / "bsds500/images/train/189003.jpg", "--json").stdout)
    assert np.round(record["entropy"], 2).tolist() == [5.29, 5.33, 5.35]
    assert not record["wide_flat"]


@pytest.mark.parametrize(("charset", "full"), [("utf-8", "█"), ("ascii", "@")])
def test_text_shows_histograms_and_counts_a_folder(folder, charset, full):
    lines = entropy(folder, charset=charset).stdout.splitlines()
    assert lines[0].endswith("ramp.png: wide and flat, advised kappa 0.5")
    assert lines[1] == f"  red    5.55  |{full * 32}|"
    assert lines[-2] == f"  grey  0.69  |{full}{' ' * 30}{full}|"
    assert lines[-1] == "Wide and flat: 1 of 2 images"


def test_the_figure_plots_every_channel(folder):
    figure = folder / "plot.svg"
    assert entropy(folder, "--figure", figure).exit_code == 0
    drawing = figure.read_text()
    assert all(label in drawing for label in ("red: 5.55", "blue: 5.55", "grey: 0.69"))


def test_the_figure_names_the_missing_extra(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    result = entropy(folder, "--figure", folder / "plot.png")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "[plot]" in result.stderr
