"""Score a model on whole labs, through a server: from photos to flags, verdicts, stages and a lab's fit.

    python -m benchmarks.labs.score DATA MODEL LAB... [--parts test]

DATA comes from `benchmarks.labs.layout`, and MODEL is a name or a bundle's folder.
"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Sequence
from itertools import batched, groupby
from pathlib import Path

import numpy as np
from scipy.special import expit

from benchmarks.harness import server
from benchmarks.labs.layout import PARTS
from curvelens.app.client import Client, Failure
from curvelens.models.bundle.catalogue import Catalogue
from curvelens.serving.malaria.evidence import NEW_LAB_TESTS
from curvelens.serving.malaria.fields.cascade import STAGES
from curvelens.serving.malaria.results import SlideDetails, SmearOptions
from curvelens.serving.malaria.slides.results import Slide
from curvelens.training.tasks.malaria.data.marks import DIFFICULT, HEALTHY, Marks, read_marks
from curvelens.training.tasks.malaria.evaluation import ScoredField, stage_confusion

FIELDS_PER_SLIDE, DECISIONS = 15, 200

type Read = list[tuple[Slide, list[Marks]]]


def as_slides(photos: Sequence[Path]) -> list[Sequence[Path]]:
    """Group the photos by the slide in their names, as Abbas has it, or else in runs."""
    if "_Image" in photos[0].name:
        return [list(own) for _, own in groupby(photos, lambda photo: photo.name.partition("_Image")[0])]
    return list(batched(photos, FIELDS_PER_SLIDE, strict=False))


def scored(slides: Read) -> list[ScoredField]:
    return [ScoredField.of(*pair) for slide, marks in slides for pair in zip(marks, slide.results, strict=True)]


def describe(fields: Sequence[ScoredField]) -> str:
    infected, flagged, labels, probabilities = (
        np.concatenate([getattr(field, name) for field in fields])
        for name in ("infected", "flagged", "labels", "probabilities")
    )
    healthy, total = labels == HEALTHY, infected.sum() + sum(field.missed for field in fields)
    confident = probabilities >= expit(NEW_LAB_TESTS[-1].margin)
    if not total:
        return f"{flagged.mean():.2%} of all {len(flagged):,} finds flagged, {confident.sum()} confidently"
    above_98, above_99 = (
        np.sum(probabilities[infected] > each) for each in np.quantile(probabilities[healthy], (0.98, 0.99))
    )
    return (
        f"of {total} infected, {infected.sum() / total:.1%} found, {above_98 / total:.1%} above 98% of healthy cells, "
        f"{above_99 / total:.1%} above 99%, and {flagged[infected].sum() / total:.1%} flagged; "
        f"{flagged[healthy].mean():.2%} of {healthy.sum():,} healthy cells flagged; "
        f"confident: {confident[infected & flagged].mean():.0%} of flagged parasites, "
        f"{confident[healthy].sum()} of {flagged[healthy].sum()} false alarms"
    )


def print_verdicts(slides: Read) -> None:
    verdicts = Counter[tuple[str, str]]()
    for slide, marks in slides:
        share = sum(each.infected.sum() for each in marks) / max(1, slide.cells_counted)
        verdicts["3% or more" if share >= 0.03 else "under 3%" if share else "no parasite", slide.verdict] += 1
    print(
        "  slides:", ", ".join(f"{count} with {kind} {verdict}" for (kind, verdict), count in sorted(verdicts.items()))
    )


def print_fit(client: Client, lab: str, slides: Read) -> None:
    """Decide the most suspicious cells of every second slide by their marks, and score the other slides."""
    taught, others = slides[::2], slides[1::2]
    cells = [
        (cell.probability, slide.id, result.id, place, "infected" if field.infected[place] else "healthy")
        for slide, marks in taught
        for result, field in zip(slide.results, scored([(slide, marks)]), strict=True)
        if not isinstance(result, Failure)
        for place, cell in enumerate(result.cells)
        if cell.counted and field.labels[place] not in ("", DIFFICULT)
    ]
    for _, *decision in sorted(cells, reverse=True)[:DECISIONS]:
        client.slides.decide(*decision)
    print(f"  fit: {client.labs.fit(lab, [slide.id for slide, _ in taught]).validation}")
    fitted = [(client.slides.update(slide.id, SlideDetails(lab=lab)), marks) for slide, marks in others]
    print(f"  other slides, before: {describe(scored(others))}\n  and after: {describe(scored(fitted))}")


def main(data: Path, model: str, labs: Sequence[str], parts: Sequence[str], *, fit: bool) -> None:
    stages = np.zeros((len(STAGES),) * 2, int)
    with tempfile.TemporaryDirectory() as home:
        name = Catalogue(Path(home, "models")).add(Path(model)).name if Path(model).is_dir() else model
        with server(Path(home)) as running:
            for lab in labs:
                marks = {
                    photo: own for part in parts for photo, own in read_marks(data / "fields" / lab / part).items()
                }
                slides = [
                    (running.client.slides.create(photos, SmearOptions(model=name)), [marks[each] for each in photos])
                    for photos in as_slides(sorted(marks, key=lambda photo: photo.name))
                ]
                refused = sum(isinstance(each, Failure) for slide, _ in slides for each in slide.results)
                print(f"{lab}, {len(marks)} fields, {refused} refused: {describe(fields := scored(slides))}")
                print_verdicts(slides)
                stages += stage_confusion(fields)
                if fit and any(each.infected.any() for each in marks.values()):
                    print_fit(running.client, lab, slides)
    if (marked := stages.sum(axis=1)).any():
        balanced = np.mean(stages.diagonal()[marked > 0] / marked[marked > 0])
        print(f"Stages of flagged cells, marked by suggested {STAGES}: balanced accuracy {balanced:.1%}\n{stages}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("model")
    parser.add_argument("labs", nargs="+")
    parser.add_argument("--parts", nargs="+", default=PARTS)
    parser.add_argument("--fit", action="store_true")
    main(**vars(parser.parse_args()))
