"""`meanseg segment`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from meanseg.cli import console, options
from meanseg.cli.summary import Summary
from meanseg.errors import InputError, UsageError
from meanseg.io.files import check_target
from meanseg.io.options import ReadOptions
from meanseg.parallel import Executor
from meanseg.settings import Settings

if TYPE_CHECKING:
    from meanseg.batch.request import Request

KINDS = ("labels", "mean", "overlay", "masks", "npy", "geojson")

EXAMPLES = options.examples(
    "meanseg segment photo.jpg --algo alpha --h 6 --r 5",
    "meanseg segment photo.jpg --algo regions --save labels,overlay",
    "meanseg segment photos/ -o results --csv segments.csv --skip-existing",
    "meanseg segment scans/ --shared --k 6 --background auto",
)

Output = Annotated[
    Path | None,
    typer.Option(
        "--output", "-o", metavar="DIR", help="Where the results go. Default: meanseg-out."
    ),
]
Save = Annotated[
    list[str] | None,
    typer.Option(
        "--save",
        metavar="KINDS",
        help=f"Any of {', '.join(KINDS)}, with commas between. Default: labels,mean.",
        autocompletion=options.choices(KINDS),
    ),
]
BATCH = options.group(
    "Batch",
    csv=(Path, "FILE", "Write a row for each segment of the batch."),
    truth=(
        Path,
        "PATH",
        "Score against ground truth: a file, or a folder that mirrors the inputs.",
    ),
    skip_existing=(bool, None, "Do only what is missing or out of date."),
    force=(bool, None, "Replace the results of other sources."),
    shared=(bool, None, "Find one set of classes for all inputs, and save palette.json."),
    palette=(Path, "FILE", "Label the inputs with a saved palette's classes."),
    stream=(bool, None, "Stream TIFFs of any size; large ones are streamed anyway."),
    scheduler=(str, "ADDRESS", "Work on a Dask cluster that shares the storage."),
)


@options.command(method=options.METHOD, reading=options.READING, batch=BATCH)
def segment(
    inputs: options.Inputs,
    *,
    output: Output = None,
    save: Save = None,
    as_json: options.Json = False,
    jobs: options.Jobs = None,
    algo: options.Algo = "alpha",
    method: dict[str, Any],
    reading: dict[str, Any],
    batch: dict[str, Any],
) -> None:
    """Segment pictures into label PNGs, mean-colour renders and JSON."""
    request = _request(
        Settings.checked(algo, **method), ReadOptions(**reading), _kinds(save), batch
    )
    if "palette" in batch:
        request = _with_palette(request, batch["palette"], algo, {**method, **batch})
    if request.stream and request.obstacle:
        raise UsageError(f"{request.obstacle}: leave out --stream")
    if output and output.exists() and not output.is_dir():
        raise UsageError(f"-o takes a folder, and {output} is a file")

    from meanseg.batch.inputs import find_inputs
    from meanseg.batch.run import Batch

    found, table = find_inputs(inputs), None
    if "csv" in batch:
        from meanseg.batch.segment_table import SegmentTable

        others = [request.reading.mask, request.truth, batch.get("palette")]
        check_target("--csv", batch["csv"], [*(item.path for item in found), *filter(None, others)])
        table = SegmentTable(batch["csv"])

    summary = Summary(as_json)
    with console.Bar("Segmenting") as bar:
        executor, is_shared = Executor.of(jobs, bar), "shared" in batch
        work = Batch(
            found, request, output, executor, is_shared, batch.get("scheduler"), console.complain
        )
        for report in work:
            summary.add(report)
            if table and report.record:
                table.add(report.source, report.record)
    if table:
        table.write()
    summary.finish(work.out, [work.palette_path if is_shared else None, batch.get("csv")])
    raise typer.Exit(1 if summary.failed else 0)


def _kinds(given: list[str] | None) -> tuple[str, ...]:
    asked = {kind.strip() for text in given or ["labels,mean"] for kind in text.split(",")}
    if unknown := asked.difference(KINDS):
        raise UsageError(f"--save cannot write {min(unknown)!r}: choose among {', '.join(KINDS)}")
    if "geojson" in asked:
        from meanseg.io.geojson import require_rasterio

        require_rasterio()
    return tuple(kind for kind in KINDS if kind in asked)


def _request(
    settings: Settings, reading: ReadOptions, save: tuple[str, ...], batch: dict[str, Any]
) -> "Request":
    from meanseg.batch.inputs import check_exists
    from meanseg.batch.request import Request

    check_exists("--mask", reading.mask)
    check_exists("--truth", batch.get("truth"))
    if "shared" in batch:
        settings.check_shareable()
    passed = ("truth", "stream", "force", "skip_existing")
    return Request(
        settings, reading, save, **{name: batch[name] for name in passed if name in batch}
    )


def _with_palette(request: "Request", path: Path, algo: str, given: dict[str, Any]) -> "Request":
    from meanseg.batch.shared import using
    from meanseg.io.palette_file import load_palette, reading_for

    if "shared" in given:
        raise UsageError("give --shared to make a palette or --palette to apply one, not both")
    try:
        palette = load_palette(path)
    except InputError as error:
        raise UsageError(str(error)) from None
    method = {name: value for name, value in given.items() if name in options.METHOD}
    palette = palette.with_options(algo, **method)
    reading, protected = reading_for(palette, request.reading), frozenset({str(path.resolve())})
    return using(replace(request, reading=reading, protected=protected), palette)
