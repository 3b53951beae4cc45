"""The reports' pages. They have no script, and load nothing but the pictures beside them."""

from collections.abc import Iterable, Iterator, Sequence
from html import escape
from importlib.resources import files
from pathlib import Path

from deploy.evaluation.metrics.base import Accuracy
from deploy.evaluation.report.error_analysis import ErrorAnalysis, Mistake
from deploy.evaluation.report.tables import (
    MOST_PICTURED_CLASSES,
    MOST_PICTURES,
    THRESHOLDS_FILE,
    ClassFigures,
    Table,
    Tables,
)
from deploy.support.wording import counted
from deploy.tasks.base.predictor import runner_of

_MOST_CONFUSED, _MOST_CURVES = 24, 100


def page(
    model: str,
    accuracy: Accuracy,
    analysis: ErrorAnalysis,
    tables: Tables,
    shown: dict[str, Mistake],
) -> Iterator[str]:
    predictor = analysis.predictor
    yield from _start(f"Where {Path(model).name} is wrong")
    pictures = counted(accuracy.pictures, "picture")
    yield f"<p>{pictures}, on {predictor.device} in {predictor.precision}."
    overall = accuracy.shown(accuracy.overall)
    yield from _table([[*overall], [*overall.values()]], has_names=False)

    yield from _chooser(tables)
    yield _heading("Each class", "classes")
    by_class = " and those by class" * bool(runner_of(predictor).selection().by_class)
    at = f" at the threshold {predictor.threshold:g}{by_class}" * runner_of(predictor).gives_objects
    yield f"<p>These are {analysis.unit}{at}. {analysis.rule}"
    yield "Precision is the share of predictions that are right, and recall that of labels found."
    yield from _table(tables.by_class(), class_ids=[x.class_id for x in tables.classes])
    yield from _curves(analysis, tables)
    yield from _confusion(tables)

    yield _heading("The worst pictures", "mistakes")
    count = len(tables.mistakes)
    yield f"<p>{counted(count, 'picture has', 'pictures have')} mistakes."
    yield f"The labels are on the left, and the prediction on the right. {analysis.marks}"
    pictured = {i for mistake in shown.values() for i in mistake.by_class}
    for x in (x for x in tables.classes if x.class_id not in pictured):
        words = (
            f"is not among the {MOST_PICTURED_CLASSES} classes with the most"
            if x.wrong
            else "has no"
        )
        yield f"<p{_of([x.class_id])} hidden>{escape(x.name)} {words} mistakes.</p>"
    for place, (name, mistake) in enumerate(shown.items()):
        caption = escape(f"{mistake.picture}: {mistake.words}")
        yield f"<figure{_of(mistake.by_class)}{' hidden' * (place >= MOST_PICTURES)}>"
        yield f'<figcaption>{caption}</figcaption><a href="{name}">'
        yield f'<img src="{name}" alt="Labels and prediction" loading="lazy"></a></figure>'


def comparison_page(
    models: list[str], verdict: str, tables: dict[str, Table], shown: dict[str, str]
) -> Iterator[str]:
    """`models` are the old and the new. `shown` has a caption for each picture's file."""
    yield from _start("From {} to {}".format(*models))
    yield f"<p>{escape(verdict)}"
    for name, (heading, *rows, overall) in tables.items():
        yield _heading(name, name)
        yield from _table([heading, overall, *rows])
    yield "<h2>The pictures that differ most</h2>"
    sides = "The old model is on the left, and the new one on the right."
    yield f"<p>{sides if shown else 'The models give the same on every picture.'}"
    for name, caption in shown.items():
        yield f'<figure><figcaption>{escape(caption)}</figcaption><a href="{name}">'
        yield f'<img src="{name}" alt="Old and new" loading="lazy"></a></figure>'


def _start(title: str) -> Iterator[str]:
    yield '<!doctype html><html lang="en"><meta charset="utf-8">'
    yield '<meta name="viewport" content="width=device-width, initial-scale=1">'
    yield f'<title>{escape(title)}</title><link rel="icon" href="data:,">'
    yield f"<style>{files(__package__).joinpath('page.css').read_text('utf-8')}</style>"
    yield f"<h1>{escape(title)}</h1>"


def _chooser(tables: Tables) -> Iterator[str]:
    """Styles do the narrowing, so that it works where scripts are barred."""
    yield '<label class="chooser">Show <select><option>all classes'
    for x in sorted(tables.classes, key=lambda x: x.name.casefold()):
        yield f'<option value="{x.class_id}">{escape(x.name)}'
    yield "</select></label><style>"
    for i in (x.class_id for x in tables.classes):
        yield f'body:has([value="{i}"]:checked) [data-of~="{i}"] {{ display: revert !important; }}'
    yield "</style>"


def _of(class_ids: Iterable[int]) -> str:
    return f' data-of="{" ".join(map(str, class_ids))}"'


def _heading(words: str, table: str) -> str:
    return f'<h2>{words} <a href="{table}.csv">CSV</a></h2>'


def _text(cell: object) -> str:
    return "–" if cell is None else f"{cell:.3f}" if isinstance(cell, float) else escape(str(cell))


def _table(rows: Table, has_names: bool = True, class_ids: Sequence[int] = ()) -> Iterator[str]:
    yield f'<div class="wide"><table class="{"named" * has_names}"><tr>'
    yield "".join(f"<th>{_text(cell).replace('_', ' ')}" for cell in rows[0])
    for i, row in enumerate(rows[1:]):
        yield f"<tr{_of([class_ids[i]]) if class_ids else ''}>"
        yield "".join(f"<td>{_text(cell)}" for cell in row)
    yield "</table></div>"


def _curves(analysis: ErrorAnalysis, tables: Tables) -> Iterator[str]:
    yield _heading("Precision and recall", "curves")
    if not (scored := [x for x in tables.classes if x.curve]):
        yield "<p>These results have no scores, and so no curves and no thresholds."
        return
    yield "<p>These thresholds are suggested for the highest F1 on pictures like these."
    if analysis.takes_thresholds_by_class:
        yield "A class has its own only where chance does not explain the gain."
    yield f"<pre>{escape(tables.config())}</pre>"
    yield f'<p>This puts them into the model, from <a href="{THRESHOLDS_FILE}">that file</a>:'
    yield f"<pre>deploy export MODEL.onnx --config {THRESHOLDS_FILE} -o OUT.onnx</pre>"
    yield from _table(tables.comparison())
    yield "<p>Recall runs to the right, and precision upwards, from 0 to 1."
    yield "The dot is the suggested threshold."
    yield '<div class="curves">'
    yield from map(_curve, sorted(scored, key=lambda x: -x.labelled)[:_MOST_CURVES])
    yield "</div>"


def _curve(figures: ClassFigures) -> str:
    points = " ".join(f"{100 * x:.1f},{100 - 100 * y:.1f}" for _, y, x in figures.points)
    start = f"0,{100 - 100 * figures.points[0, 1]:.1f}"
    _, precision, recall, _ = figures.at_suggested or [None] * 4
    dot = ""
    if precision is not None and recall is not None:
        dot = f'<circle cx="{100 * recall:.1f}" cy="{100 - 100 * precision:.1f}" r="3"/>'
    return (
        f'<figure{_of([figures.class_id])}><svg viewBox="-4 -4 108 108" role="img">'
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
