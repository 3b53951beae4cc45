"""The report's page. It has no script, and loads nothing but the pictures beside it."""

from collections.abc import Iterator
from html import escape
from importlib.resources import files
from pathlib import Path

from deploy.tasks.base.metric import Accuracy
from deploy.tasks.base.review import Mistake, Review
from deploy.tools.report.tables import ClassFigures, Rows, Tables

_MOST_CONFUSED, _MOST_CURVES = 24, 100


def page(
    model: str, accuracy: Accuracy, review: Review, tables: Tables, shown: dict[str, Mistake]
) -> Iterator[str]:
    title, predictor = escape(f"Where {Path(model).name} is wrong"), review.predictor
    yield '<!doctype html><html lang="en"><meta charset="utf-8">'
    yield '<meta name="viewport" content="width=device-width, initial-scale=1">'
    yield f'<title>{title}</title><link rel="icon" href="data:,">'
    yield f"<style>{files(__package__).joinpath('page.css').read_text('utf-8')}</style>"
    yield f"<h1>{title}</h1>"
    yield f"<p>{accuracy.pictures} pictures, on {predictor.device} in {predictor.precision}."
    overall = accuracy.shown(accuracy.overall)
    yield from _table([[*overall], [*overall.values()]], has_names=False)

    yield _heading("Each class", "classes")
    by_class = " and those by class" * bool(predictor.selection().by_class)
    at = f" at the threshold {predictor.threshold:g}{by_class}" * predictor.gives_objects
    yield f"<p>These are {review.unit}{at}. {review.rule}"
    yield "Precision is the share of predictions that are right, and recall that of labels found."
    yield from _table(tables.by_class())
    yield from _curves(review, tables)
    yield from _confusion(tables)

    yield _heading("The worst pictures", "mistakes")
    yield f"<p>{len(tables.mistakes)} have mistakes."
    yield "The labels are on the left, and the prediction on the right."
    for name, mistake in shown.items():
        caption = escape(f"{mistake.picture}: {mistake.words}")
        yield f'<figure><figcaption>{caption}</figcaption><a href="{name}">'
        yield f'<img src="{name}" alt="Labels and prediction" loading="lazy"></a></figure>'


def _heading(words: str, table: str) -> str:
    return f'<h2>{words} <a href="{table}.csv">CSV</a></h2>'


def _text(cell: object) -> str:
    return "–" if cell is None else f"{cell:.3f}" if isinstance(cell, float) else escape(str(cell))


def _table(rows: Rows, has_names: bool = True) -> Iterator[str]:
    yield f'<div class="wide"><table class="{"named" * has_names}"><tr>'
    yield "".join(f"<th>{_text(cell).replace('_', ' ')}" for cell in rows[0])
    yield from ("<tr>" + "".join(f"<td>{_text(cell)}" for cell in row) for row in rows[1:])
    yield "</table></div>"


def _curves(review: Review, tables: Tables) -> Iterator[str]:
    yield _heading("Precision and recall", "curves")
    if not (scored := [x for x in tables.classes if x.curve]):
        yield "<p>These results have no scores, and so no curves and no thresholds."
        return
    yield "<p>These thresholds are suggested for the highest F1 on pictures like these."
    if review.takes_thresholds_by_class:
        yield "A class has its own only where chance does not explain the gain."
    yield f"<pre>{escape(tables.flags())}</pre>"
    yield from _table(tables.comparison())
    yield "<p>Recall runs to the right, and precision upwards, from 0 to 1."
    yield "The dot is the suggested threshold."
    yield '<div class="curves">'
    yield from map(_curve, sorted(scored, key=lambda x: -x.labelled)[:_MOST_CURVES])
    yield "</div>"


def _curve(figures: ClassFigures) -> str:
    points = " ".join(f"{100 * x:.1f},{100 - 100 * y:.1f}" for _, y, x in figures.points)
    start = f"0,{100 - 100 * figures.points[0, 1]:.1f}"
    _, precision, recall, _ = figures.there or [None] * 4
    dot = ""
    if precision is not None and recall is not None:
        dot = f'<circle cx="{100 * recall:.1f}" cy="{100 - 100 * precision:.1f}" r="3"/>'
    return (
        '<figure><svg viewBox="-4 -4 108 108" role="img">'
        '<path d="M0 0h100v100H0zM50 0v100M0 50h100"/>'
        f'<polyline points="{start} {points}"/>{dot}</svg>'
        f"<figcaption>{escape(figures.name)} ({figures.labelled})</figcaption></figure>"
    )


def _confusion(tables: Tables) -> Iterator[str]:
    worst = sorted(tables.classes, key=lambda x: -x.wrong)[:_MOST_CONFUSED]
    heading, *rows = tables.confusion(sorted(worst, key=lambda x: x.class_id))
    yield _heading("What is taken for what", "confusion")
    yield "<p>A row is a label, and a column a prediction."
    if len(worst) < len(tables.classes):
        yield f"These are the {len(worst)} classes with the most mistakes."
    yield '<div class="wide"><table class="named matrix"><tr><th>'
    yield "".join(f"<th><span>{_text(name)}</span>" for name in heading[1:])
    for i, (name, *cells) in enumerate(rows):
        counts = [int(str(cell)) for cell in cells]
        yield f"<tr><td>{_text(name)}"
        for j, count in enumerate(counts):
            share, kind = count / max(sum(counts), 1), "right" if i == j else "wrong"
            shade = f"rgb(var(--{kind}) / {0.1 + share / 2:.2f})"
            yield f'<td style="background: {shade}">{count}' if count else "<td>"
    yield "</table></div>"
