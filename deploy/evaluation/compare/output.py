"""What a comparison shows, in the terminal, as JSON and on its page."""

from pathlib import Path
from typing import Any

from deploy.evaluation.compare.models import ModelChange
from deploy.evaluation.compare.significance import Difference, MetricChange
from deploy.evaluation.report import side_by_side, write_lines
from deploy.evaluation.report.page import comparison_page
from deploy.evaluation.report.tables import MOST_PICTURES, Table
from deploy.media.pictures.decoding import save
from deploy.support.spreadsheets import csv_line
from deploy.tasks.base.predictor import Predictor, runner_of


def tables_of(change: ModelChange) -> dict[str, Table]:
    """By metric. The classes that lose the most come first, and all together last."""
    return {name: _table(name, each) for name, each in change.metrics.items()}


def _table(name: str, change: MetricChange) -> Table:
    ranked = sorted(change.by_class.items(), key=lambda pair: pair[1].change or 0)
    rows = [_row(*pair) for pair in [*ranked, ("all classes", change.overall)]]
    return [["class", f"old {name}", f"new {name}", "change", "95% interval"], *rows]


def _row(title: str, x: Difference) -> list[object]:
    sides = [None if value is None else f"{value:.4f}" for value in (x.old, x.new)]
    interval = x.interval and "{:+.4f} to {:+.4f}".format(*x.interval)
    return [title, *sides, None if x.change is None else f"{x.change:+.4f}", interval]


def as_data(change: ModelChange) -> dict[str, Any]:
    metrics = {
        name: x.overall._asdict()
        | {"p_worse": x.p_worse, "classes": {k: own._asdict() for k, own in x.by_class.items()}}
        for name, x in change.metrics.items()
    }
    return {"pictures": len(change.pictures), "agreement": change.agreement, "metrics": metrics}


def write_report(
    folder: Path, change: ModelChange, verdict: str, models: list[tuple[str, Predictor[Any]]]
) -> Path:
    """`models` are the old and the new, each with its title."""
    shown = {}
    for number, (picture, agreement) in enumerate(change.most_different(MOST_PICTURES), 1):
        pixels = runner_of(models[0][1]).decode(picture)
        drawings = (predictor.predict(pixels).draw(pixels) for _, predictor in models)
        save(folder / (name := f"difference-{number:02}.jpg"), side_by_side(*drawings))
        shown[name] = f"{picture}: they agree by {agreement:.3f}"
    for earlier in folder.glob("difference-[0-9][0-9].jpg"):
        if earlier.name not in shown:
            earlier.unlink()
    tables = tables_of(change)
    for name, metric in change.metrics.items():
        rows: Table = [
            [title, *x[:3], *(x.interval or (None, None))] for title, x in metric.by_class.items()
        ]
        heading: list[object] = ["class", "old", "new", "change", "low", "high"]
        write_lines(folder / f"{name}.csv", map(csv_line, [heading, *rows]), "utf-8-sig")
    page = comparison_page([title for title, _ in models], verdict, tables, shown)
    write_lines(path := folder / "index.html", page, "utf-8")
    return path
