"""Running the command in tests, and reading what it leaves."""

import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from typer.testing import CliRunner

from meanseg.cli.app import create_app

app = create_app()
MEANSEG = str(Path(sys.executable).with_name("meanseg"))


def run(*arguments, code=0, stdin=None):
    """Run the command in this process, and check its exit code."""
    result = CliRunner().invoke(app, [*map(str, arguments)], input=stdin, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def records(*arguments, **options):
    """The JSON lines of `meanseg segment`."""
    result = run("segment", "--json", *arguments, **options)
    return [json.loads(line) for line in result.stdout.splitlines()]


def files_in(folder):
    """Every file below a folder, hidden ones too."""
    paths = Path(folder).rglob("*")
    return sorted(path.relative_to(folder).as_posix() for path in paths if path.is_file())


def results_of(*names):
    """The files that the default `--save` leaves for these names."""
    return sorted(f"{name}.{end}" for name in names for end in ("json", "labels.png", "mean.png"))


def pixels_of(path):
    with Image.open(path) as image:
        return np.asarray(image)
