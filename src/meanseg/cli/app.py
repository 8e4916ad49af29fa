"""The commands, gathered."""

from typing import Annotated

import typer

import meanseg
from meanseg.cli import bench, compare, entropy, segment
from meanseg.cli.options import examples

app = typer.Typer(
    help="Segment images by mean shift.",
    epilog=examples(
        "meanseg segment photo.jpg --algo alpha --h 6 --r 5",
        "meanseg segment photo.jpg --algo regions --save labels,overlay",
        "meanseg compare",
        "meanseg segment --help",
    ),
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"meanseg {meanseg.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    pass


app.command(epilog=segment.EXAMPLES)(segment.segment)
app.command(epilog=compare.EXAMPLES)(compare.compare)
app.command(epilog=entropy.EXAMPLES)(entropy.entropy)
app.command(epilog=bench.EXAMPLES)(bench.bench)
