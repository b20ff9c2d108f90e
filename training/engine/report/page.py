"""Writes a run's report as one self-contained HTML file."""

import warnings
from importlib import resources
from pathlib import Path
from typing import NamedTuple

import jinja2
import numpy as np

from curvelens.models.bundle.folder import Bundle
from curvelens.models.images.decode import decode
from curvelens.models.images.encode import data_url
from curvelens.models.images.sources import readable
from curvelens.training.engine.predictions import Predictions
from curvelens.training.engine.report import charts
from curvelens.training.engine.run import Run

_MOST_MISTAKES, _MOST_CLASSES, _THUMBNAIL = 24, 20, 160
_TEMPLATE: jinja2.Template = jinja2.Template(
    (resources.files(__package__) / "report.html").read_text(encoding="utf-8"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)


class Mistake(NamedTuple):
    picture: str
    file: str
    truth: str
    answer: str


def write_report(run: Run, bundle: Bundle) -> Path:
    """Write the report next to the bundle. It shows some of the user's images, so it stays out of the bundle."""
    curves, held_out = run.load_best(), run.pipeline.held_out()
    shown, matrix = _confusion(held_out)
    with warnings.catch_warnings(action="ignore"):  # A class's name may have letters that the charts' font lacks.
        page = _TEMPLATE.render(
            name=bundle.name,
            manifest=bundle.manifest,
            notes=run.pipeline.notes,
            curves={phase: charts.data_url(charts.curves(epochs)) for phase, epochs in curves.items()},
            held_out=held_out,
            classes=[held_out.names[index] for index in shown],
            matrix=matrix,
            wrong=int(np.sum(held_out.answers != held_out.truth)),
            mistakes=_worst_mistakes(held_out),
            embedding=charts.data_url(charts.embedding({"Held-out images": held_out})),
        )
    path = bundle.folder.with_name(f"{bundle.name}.report.html")
    path.write_text(page, encoding="utf-8", errors="replace")
    return path


def _confusion(held_out: Predictions) -> tuple[list[int], list[list[int]]]:
    """Return the classes with the most errors, and their confusion matrix, whose last column sums the rest."""
    truth, answers, count = held_out.truth, held_out.answers, len(held_out.names)
    wrong = answers != truth
    involved = np.bincount(np.r_[truth[wrong], answers[wrong]], minlength=count)
    shown = np.sort(np.argsort(-involved, kind="stable")[:_MOST_CLASSES])
    rows = [np.bincount(answers[truth == each], minlength=count) for each in shown]
    return shown.tolist(), [[*row[shown].tolist(), int(row.sum() - row[shown].sum())] for row in rows]


def _worst_mistakes(held_out: Predictions) -> list[Mistake]:
    """Return the misclassified images, the most confident first."""

    def mistake(index: int) -> Mistake:
        image = decode(held_out.paths[index].read_bytes(), shorter_side=_THUMBNAIL).image
        image.thumbnail((_THUMBNAIL, _THUMBNAIL))
        truth, answer = (held_out.names[each[index]] for each in (held_out.truth, held_out.answers))
        return Mistake(data_url(image), readable(Path(held_out.paths[index].name)), truth, answer)

    wrong = np.flatnonzero(held_out.answers != held_out.truth) if held_out.paths else np.array([], int)
    return list(map(mistake, wrong[np.argsort(-held_out.confidence[wrong])][:_MOST_MISTAKES]))
