"""`meanseg bench --points`."""

from meanseg.cli import console
from meanseg.cli.bench.output import Output
from meanseg.evaluation.bench import points
from meanseg.evaluation.bench.report import points_page, write_page
from meanseg.io.csv_file import write_csv


def run_points(output: Output, limit: int = points.SETS, seed: int = 0) -> None:
    """Run both experiments on `limit` sets of each kind."""
    output.check(points.PointsResult._fields)
    with console.Bar("Clustering") as bar:
        steps = points.steps_on_uniform_points(limit, seed)
        by_modes = points.time_by_modes(limit, seed, bar)
    tables, results = [points.steps_table(steps), points.modes_table(by_modes)], steps + by_modes
    output.show(tables, (result._asdict() for result in results))
    if output.csv:
        write_csv(output.csv, points.PointsResult._fields, results)
    if output.report:
        write_page(output.report, points_page(tables, by_modes))
