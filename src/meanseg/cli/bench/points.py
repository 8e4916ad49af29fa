"""`meanseg bench --points`."""

from meanseg.cli import console
from meanseg.cli.bench.output import Output
from meanseg.evaluation.bench import points
from meanseg.evaluation.bench.report import points_page, write_page
from meanseg.io.table import write_csv


def run_points(output: Output, limit: int = points.SETS, seed: int = 0) -> None:
    """Run both experiments on `limit` sets of each kind."""
    output.check()
    with console.Bar("Clustering") as bar:
        steps = points.steps_on_uniform_points(limit, seed)
        by_modes = points.time_by_modes(limit, seed, bar)
    sheets, outcomes = [points.steps_sheet(steps), points.modes_sheet(by_modes)], steps + by_modes
    output.show(sheets, (outcome._asdict() for outcome in outcomes))
    if output.csv:
        write_csv(output.csv, points.Outcome._fields, outcomes)
    if output.report:
        write_page(output.report, points_page(sheets, by_modes))
