"""`meanseg segment`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from meanseg.cli import console, options
from meanseg.cli.summary import Summary
from meanseg.io.options import SAVE_KINDS
from meanseg.parallel import Executor

EXAMPLES = options.examples(
    "meanseg segment photo.jpg --k 5",
    "meanseg segment photo.jpg --algo alpha --h 6 --r 5",
    "meanseg segment photo.jpg --algo regions --save labels,overlay",
    "meanseg segment photo.jpg --box 120,40,480,390 --save cutout",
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
        help=f"Any of {', '.join(SAVE_KINDS)}, with commas between. Default: labels,mean.",
        autocompletion=options.choices(SAVE_KINDS),
    ),
]
MEASURING = options.group(
    "Measuring",
    measure=(bool, None, "Add std by band, perimeter, and the ellipse's axes and orientation."),
    pixel_size=(str, "SIZE", "For real areas, if the file lacks it: 30m, 0.325um or 0.5x0.5x2um."),
    volume=(bool, None, "Take a stack as one picture in three dimensions."),
)
BATCH = options.group(
    "Batch",
    csv=(Path, "FILE", "Write a table with a row for each segment of all inputs."),
    truth=(
        Path,
        "PATH",
        "Score against ground truth: a file, or a folder that mirrors the inputs.",
    ),
    skip_existing=(bool, None, "Do only what is missing or out of date."),
    force=(bool, None, "Replace other sources' results, and files that are not results."),
    shared=(bool, None, "Find one set of classes for all inputs, and save palette.json."),
    palette=(Path, "FILE|COLOURS", "Label by a saved palette, or by '#000000,#e07010,...'."),
    stream=(bool, None, "Stream TIFFs of any size; large ones are streamed anyway."),
    scheduler=(str, "ADDRESS", "Work on a Dask cluster that shares the storage."),
)
_MOST_USED = ("inputs", "k", "algo", "subject", "shared", "output", "save", "csv")


@options.command(
    _MOST_USED, method=options.METHOD, reading=options.READING, batch=BATCH | MEASURING
)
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
    from meanseg.batch.request import Request
    from meanseg.batch.run import Batch

    request = Request.checked(algo, output=output, save=save or None, **method, **reading, **batch)
    summary = Summary(as_json)
    with console.Bar("Segmenting") as bar:
        reports = Batch(inputs, request, Executor.of(jobs, bar), console.complain)
        for report in reports:
            summary.add(report)
    others = [request.palette_path if request.shared else None, request.csv]
    summary.finish(request.folder, others, len(reports.passed_over))
    raise typer.Exit(1 if summary.failed else 0)
