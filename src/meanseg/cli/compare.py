"""`meanseg compare`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from meanseg.cli import console, options
from meanseg.cli.console import flag
from meanseg.cli.picture_loop import PageName, PictureLoop
from meanseg.errors import UsageError
from meanseg.io.options import ReadOptions
from meanseg.methods import METHODS, check_one_h, check_taken, method_class
from meanseg.options import Method

if TYPE_CHECKING:
    from rich.table import Table

    from meanseg.image import ArrayImage
    from meanseg.parallel import Executor

EXAMPLES = options.examples(
    "meanseg compare",
    "meanseg compare photo.jpg --classes 5 --figure comparison.png",
    "meanseg compare photos/ --space rgb --bandwidth 30 --algo alpha",
)
_ALWAYS = ("gms", "zfms", "pams")
_SUFFIXES = (".png", ".jpg", ".tif")
_PERCENT = "{:.1f}%".format
_COLUMNS: dict[str, tuple[str, Callable[[float], str]]] = {
    "bandwidth": ("Bandwidth", "{:.4g}".format),
    "classes": ("Classes", lambda count: f"{count:,.1f}".removesuffix(".0")),
    "seconds": ("Time", console.duration),
    "speedup": ("Speed-up", "{:,.1f}x".format),
    "amr": ("AMR", _PERCENT),
    "max": ("Max", _PERCENT),
    "min": ("Min", _PERCENT),
    "pixels": ("Pixels", _PERCENT),
}
_KEY = (
    "AMR, Max, Min: the average, largest and smallest share of a gms class that is\n"
    "mislabelled. Pixels: the share of all pixels."
)
_METHOD = {
    name: option
    for name, option in options.METHOD.items()
    if name not in ("k", "min_share", "components", "connected", "min_size")
}

Rows = dict[str, dict[str, Any]]
"""Each method's record."""
Inputs = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="[INPUT...]", help="Pictures or folders. Default: a sample photo.", readable=False
    ),
]
Algos = Annotated[
    list[str] | None,
    typer.Option(
        "--algo",
        metavar="NAME",
        help="Add a row for another method. Repeat it for several.",
        autocompletion=options.choices(METHODS),
    ),
]
Classes = Annotated[
    int | None,
    typer.Option(min=1, metavar="K", help="Give each method the bandwidth nearest to K classes."),
]
Figure = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Save the renders, with maps of the mislabelled pixels."),
]


@options.command(method=_METHOD, reading=options.READING)
def compare(
    inputs: Inputs = None,
    *,
    algos: Algos = None,
    classes: Classes = None,
    figure: Figure = None,
    force: options.Force = False,
    as_json: options.Json = False,
    jobs: options.Jobs = None,
    method: dict[str, Any],
    reading: dict[str, Any],
) -> None:
    """Compare zfms and pams with the exact gms: time, classes and mislabelling.

    Colour pictures are compared in uv, as in the PAMS paper, unless --space says otherwise.
    """
    for name in ("bandwidth", "h", "detail"):
        if classes and name in method:
            raise UsageError(f"give --classes or {flag(name)}, not both")
    methods = _checked([*_ALWAYS, *(algos or [])], method)
    loop = PictureLoop(inputs or [_sample()], ReadOptions(**reading), figure, _SUFFIXES, force)
    from meanseg.evaluation import comparison

    if figure:
        from meanseg.evaluation import comparison_figure

    tables: list[Rows] = []
    panels = []

    def measure(source: PageName, picture: ArrayImage, executor: Executor) -> None:
        space = method.get("space", "uv" if picture.channels == 3 else "rgb")
        chosen = [replace(s, space=space) if "space" in s.options() else s for s in methods]
        entries = comparison.compare(picture, chosen, classes, executor)
        rows = {entry.algo: entry.record() for entry in entries}
        tables.append(rows)
        title = f"{source if inputs else 'Sample photo'}, in {space}"
        if loop.is_drawing:
            panels.append(comparison_figure.panel(title, entries))
        if as_json:
            console.show_json(source.record() | {"space": space, "methods": rows})
        else:
            console.show(title, _table(rows), "")

    loop.run("Comparing", measure, jobs, as_json)
    if tables and not as_json:
        if len(tables) > 1:
            console.show(f"Average of {len(tables):,} images", _table(_average(tables)), "")
        console.show(_KEY)
    if figure and panels:
        comparison_figure.save(figure, panels)
    raise typer.Exit(loop.failed)


def _checked(algos: list[str], given: dict[str, Any]) -> list[Method]:
    """The settings of each method, once. An option goes to the methods that take it."""
    rows = {algo: method_class(algo) for algo in algos}
    check_taken(given, rows)
    if "h" in given:
        check_one_h(rows)
    return [
        row.checked(**{name: given[name] for name in given if name in row.options()})
        for row in rows.values()
    ]


def _sample() -> Path:
    """Rachel Michetti's cup of coffee (CC0), which is installed with scikit-image."""
    from importlib.resources import files

    return Path(str(files("skimage") / "data" / "coffee.png"))


def _average(tables: list[Rows]) -> Rows:
    """The mean of each column, but the speed-up is that of the mean times."""
    means = {
        algo: {
            name: sum(rows[algo][name] for rows in tables) / len(tables)
            for name in _COLUMNS
            if first[name] is not None
        }
        for algo, first in tables[0].items()
    }
    for row in means.values():
        row["speedup"] = means["gms"]["seconds"] / row["seconds"]
    return means


def _table(rows: Rows) -> Table:
    from rich.table import Table

    table = Table("Method", box=None, pad_edge=False)
    for heading, _ in _COLUMNS.values():
        table.add_column(heading, justify="right", overflow="fold")
    for algo, row in rows.items():
        cells = ["" if row.get(n) is None else show(row[n]) for n, (_, show) in _COLUMNS.items()]
        table.add_row(algo, *cells)
    return table
