"""`meanseg bench`: its options, and the checks that need no data."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from meanseg.cli import options
from meanseg.cli.console import flag
from meanseg.errors import UsageError
from meanseg.evaluation.bench.methods import NAMES, PRESETS, SWEEPS, parse_methods

EXAMPLES = options.examples(
    "meanseg bench",
    "meanseg bench bsds500 --split val --report bench.html",
    "meanseg bench leeds --algo alpha --algo alpha:h=6,r=5 --algo slic",
    "meanseg bench bsds500 --algo regions --sweep detail",
    "meanseg bench bsds500 leeds --preset park --sweep r --limit 200 --seed 0",
    "meanseg bench leeds --subjects",
    "meanseg bench --points",
)

_LONGEST_SIDE = 8192
_MOST_SETS = 100_000


def _sides(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,9}) ?[xX×] ?(\d{1,9})", text)
    if not match or not all(1 <= int(side) <= _LONGEST_SIDE for side in match.groups()):
        raise typer.BadParameter(f"give two sides from 1 to {_LONGEST_SIDE}, such as 320x240")
    return int(match[1]), int(match[2])


_DATA = options.group(
    "Data",
    split=(("train", "val", "test"), "NAME", "Take one split, such as val. Default: all."),
    limit=(int, "N", "At most N images: the first, or with --seed a random draw."),
    seed=(int, "N", "Seed of the draw, and of generated scenes and points."),
    resize=(_sides, "320x240", "Resize each image and truth; turned for upright images."),
)
_EXPERIMENT = options.group(
    "Experiment",
    preset=(PRESETS, "NAME", "park: b = 30, η = 20, Leeds at 320x240, scikit-image's defaults."),
    best_by=(str, "MEASURES", "What ranks swept values and images. Default: ari,ami,fmi."),
)
_FILES = options.group(
    "Output",
    csv=(Path, "FILE", "Write a line for each image and method."),
    report=(Path, "FILE.html", "Write a page with the table, charts and pictures."),
    force=(bool, None, "Let them replace files that are not their earlier outputs."),
)
# Here --seed draws the images; PAMS gets its own as in --algo pams:seed=1.
_METHOD = options.only(options.METHOD, *(name for name in options.METHOD if name != "seed"))

Datasets = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="[DATASET...]",
        help="BSDS500, PASCAL VOC, Leeds Butterfly, or a folder with images/ and masks/. "
        "Default: generated scenes.",
        readable=False,
    ),
]
Algos = Annotated[
    list[str] | None,
    typer.Option(
        "--algo",
        metavar="NAME",
        help=f"Repeat to compare: {', '.join(NAMES)}. "
        "A method can carry its own settings, as in alpha:h=6,r=5.",
        autocompletion=options.choices(NAMES),
        rich_help_panel="Method",
    ),
]
Sweeps = Annotated[
    list[str] | None,
    typer.Option(
        "--sweep",
        metavar="OPTION",
        help=f"A row for each value, as in r=1,2,5. {', '.join(SWEEPS)} need no values. "
        "Repeat for all combinations.",
        autocompletion=options.choices(SWEEPS),
        rich_help_panel="Experiment",
    ),
]
Points = Annotated[
    bool,
    typer.Option(
        "--points",
        help="Run the papers' experiments on 2-D points instead; --limit counts the sets.",
        rich_help_panel="Experiment",
    ),
]
Subjects = Annotated[
    bool,
    typer.Option(
        "--subjects",
        help="Score --subject, --box and --keep instead, on masks of one object each.",
        rich_help_panel="Experiment",
    ),
]
Jobs = Annotated[
    int,
    typer.Option("--jobs", "-j", min=1, metavar="N", help="Threads. The baselines use only one."),
]


@options.command(data=_DATA, experiment=_EXPERIMENT, files=_FILES, method=_METHOD)
def bench(
    datasets: Datasets = None,
    *,
    algos: Algos = None,
    sweeps: Sweeps = None,
    points: Points = False,
    subjects: Subjects = False,
    as_json: options.Json = False,
    jobs: Jobs = 1,
    data: dict[str, Any],
    experiment: dict[str, Any],
    files: dict[str, Any],
    method: dict[str, Any],
) -> None:
    """Score methods against ground truth, and redo the papers' experiments."""
    for name, least in (("limit", 1), ("seed", 0)):
        if data.get(name, least) < least:
            raise UsageError(f"{flag(name)} must be {least} or more, not {data[name]}")
    from meanseg.cli.bench.output import Output

    output = Output(as_json, **files)
    if subjects:
        if not datasets:
            raise UsageError("--subjects needs a DATASET, such as a folder with images/ and masks/")
        if any((points, algos, sweeps, experiment, method, "resize" in data, output.report)):
            raise UsageError("--subjects takes only --split, --limit, --seed, --json and --csv")
        from meanseg.cli.bench.subjects import run_subjects

        raise typer.Exit(0 if run_subjects(datasets, output, **data) else 1)
    if points:
        others = [*(data.keys() - {"limit", "seed"}), *experiment, *method]
        if datasets or algos or sweeps or others:
            raise UsageError("--points has its own data and methods: give only --limit or --seed")
        if data.get("limit", 0) > _MOST_SETS:
            raise UsageError(f"--limit must be at most {_MOST_SETS:,} with --points")
        from meanseg.cli.bench.points import run_points

        run_points(output, **data)
        return
    preset = experiment.get("preset")
    methods = parse_methods(algos or [], method, sweeps or [], preset)
    from meanseg.cli.bench.pictures import Selection, measures_in, run_pictures

    best_by = measures_in(experiment.get("best_by", "ari,ami,fmi"))
    selection = Selection(datasets or [], preset, **data)
    raise typer.Exit(0 if run_pictures(selection, methods, best_by, jobs, output) else 1)
