import logging
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from curvelens.app.cli import output
from curvelens.app.cli.backend import Backend, choose_model, connect
from curvelens.app.cli.options import AsCsv, AsJson, DeviceName, Home, ModelName, Url
from curvelens.models.errors import InputError
from curvelens.models.images.sources import ImageSource
from curvelens.serving.csv_export import Table

if TYPE_CHECKING:
    from curvelens.serving.inference.results import ModelInfo
    from curvelens.training.evaluation.classification import Evaluation
    from curvelens.training.evaluation.embedding import Embed
    from curvelens.training.evaluation.people import PeopleEvaluation

logger = logging.getLogger(__name__)


def evaluate(
    model: ModelName,
    data: Annotated[Path, Option(help="A folder per class, marked fields beside their cells.csv, or crops of people.")],
    split: Annotated[
        Literal["train", "val", "test"], Option(help="The part to score, if the data has parts.")
    ] = "test",
    splits: Annotated[Path | None, Option(help="A table of each group's part, or a folder of class lists.")] = None,
    group_pattern: Annotated[
        str | None, Option(help="Finds the patient in a file's name. [default: the model's]")
    ] = None,
    record: Annotated[str | None, Option(help="Also put the figures on the bundle's card, under this title.")] = None,
    shots: Annotated[
        int | None, Option(min=1, help="Score episodes of so many examples. [few-shot default: 5]")
    ] = None,
    episodes: Annotated[int, Option(min=2, help="For few-shot: how many 5-way episodes.")] = 1000,
    per_class: Annotated[int | None, Option(min=2, help="For few-shot: use at most so many images of a class.")] = None,
    rerank: Annotated[bool, Option("--rerank", help="For people: re-rank by k-reciprocal neighbours.")] = False,
    picture: Annotated[Path | None, Option(help="For people: draw some ranked results in this PNG file.")] = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    url: Url = None,
    home: Home = None,
    device: DeviceName = None,
) -> None:
    """Measure a model through the serving path, with 95% intervals."""
    from curvelens.models.bundle.folder import record_figures
    from curvelens.serving.service import Service
    from curvelens.training.data.folders import passed_over
    from curvelens.training.evaluation.classification import evaluate_classes
    from curvelens.training.evaluation.few_shot import FewShotSet, evaluate_few_shot, evaluate_zero_shot
    from curvelens.training.evaluation.selection import examples_to_score, marked_fields
    from curvelens.training.reid.people import with_caveat

    if record and url:
        raise InputError("--record writes to the bundle, so it cannot be used with --url.")
    with connect(url, home, device) as backend:
        info = backend.describe(model := choose_model(backend, model))
        embed = partial(output.with_progress, lambda images: backend.embed(model, images).results)
        few_shot = shots is not None or info.recipe.get("task") == "fewshot"
        if (info.labels or info.attributes or few_shot) and (rerank or picture):
            raise InputError("--rerank and --picture are for models that find people.")
        caveat, notes = None, list[str]()
        if few_shot:
            classes = FewShotSet(data, splits, split, per_class)
            evaluation = evaluate_few_shot(info, classes, embed, shots=shots or 5, count=episodes)
        elif info.attributes:
            evaluation = evaluate_zero_shot(info, data, splits, embed, partial(backend.embed_attributes, model))
        elif not info.labels:
            evaluation = people = _evaluate_people(info, embed, data, rerank=rerank, picture=picture)
            caveat, notes = people.caveat, people.notes
        elif fields := marked_fields(data, split):
            evaluation = _evaluate_fields(backend, model, fields)
        else:
            examples = examples_to_score(data, info, split, splits=splits, group_pattern=group_pattern)
            images = [ImageSource.from_path(example.path) for example in examples]
            results = output.with_progress(partial(backend.classify, model), images)
            evaluation = evaluate_classes(info.labels, examples, results)
            notes = passed_over(data)
        if record and isinstance(backend, Service):
            record_figures(backend.named(model).bundle.folder, with_caveat(record, caveat), evaluation.figures)
    table = output.figure_table(evaluation.figures)
    if caveat:
        table = Table((*table.header, "note"), [(*row, caveat) for row in table.rows])
    output.show(evaluation, table, as_json=as_json, as_csv=as_csv)
    if not (as_json or as_csv):
        _print_counts(evaluation)
    for note in notes:
        logger.warning(output.printable(note))


def _evaluate_fields(backend: Backend, model: str, folder: Path) -> Evaluation:
    from curvelens.serving.malaria.results import SmearOptions
    from curvelens.training.evaluation.smears import evaluate_fields
    from curvelens.training.smears.marks import read_marks

    marks, options = read_marks(folder), SmearOptions(model=model)
    photos = [ImageSource.from_path(path) for path in marks]
    results = output.with_progress(lambda some: backend.diagnose(some, options).results, photos)
    return evaluate_fields(list(marks.values()), results)


def _evaluate_people(
    info: ModelInfo, embed: Embed, data: Path, *, rerank: bool, picture: Path | None
) -> PeopleEvaluation:
    from curvelens.training.evaluation.people import PeopleTrial

    trial = PeopleTrial(data, info.build_kernel(), embed, rerank=rerank)
    if picture:
        trial.picture().save(picture, "PNG")
    return trial.evaluation()


def _print_counts(evaluation: Evaluation) -> None:
    intervals = f" The intervals resample {evaluation.groups:,} groups." * bool(evaluation.groups)
    print(f"\n{evaluation.images:,} images.{intervals}\n")
    if answers := next(iter(evaluation.confusion.values()), None):
        rows = [[truth, *map(str, counts.values())] for truth, counts in evaluation.confusion.items()]
        output.print_table(Table(("truth \\ answer", *answers), rows))
    for failure in evaluation.unread:
        print(output.printable(f"Could not use {failure.name}: {failure.error.message}"))
