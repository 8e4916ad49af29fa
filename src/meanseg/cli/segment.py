"""`meanseg segment`."""

from typing import Any

import typer

from meanseg.cli import console, options
from meanseg.crew import Crew
from meanseg.errors import InputError, printable
from meanseg.io.reading import Reading
from meanseg.settings import Settings

EXAMPLES = options.examples("meanseg segment photo.jpg")


@options.command(method=options.METHOD, reading=options.READING)
def segment(
    inputs: options.Inputs,
    *,
    algo: options.Algo = "alpha",
    as_json: options.Json = False,
    jobs: options.Jobs = None,
    method: dict[str, Any],
    reading: dict[str, Any],
) -> None:
    """Segment pictures."""
    settings, how, failed = Settings.checked(algo, **method), Reading(**reading), False
    from meanseg.batch.inputs import find_inputs
    from meanseg.core.engine import segment_picture
    from meanseg.io.read import read_pages

    with console.Bar("Segmenting") as bar:
        for item in find_inputs(inputs):
            try:
                for picture in read_pages(item.path, item.reading(how)):
                    count = len(segment_picture(picture, settings, Crew.of(jobs, bar)).segments)
                    console.show(
                        f"{printable(str(item.path))}: {console.counted(count, 'segment')}"
                    )
            except InputError as error:
                failed = True
                console.show_failure(str(item.path), str(error), as_json=as_json)
    raise typer.Exit(failed)
